"""Gaussian elimination inside each part, and then a solve across the workers of the *core* that remains.

Its cost does not grow as μ falls. The core is a diffusion system again, whose nodes have gathered the mass of those
that were taken out. Nothing is subtracted, so no digits cancel (Grassmann, Taksar and Heyman, 1985).
"""

from collections.abc import Callable
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from dist_dignn.distributed import LocalGraph
from dist_dignn.kernels import Csr
from dist_dignn.kernels import elimination_loops as loops
from dist_dignn.kernels.numba_backend import padded
from dist_dignn.kernels.simd import as_tiles
from dist_dignn.solvers.elimination_order import elimination_order
from dist_dignn.solvers.solution import Solution, SolveStats
from dist_dignn.solvers.system import DiffusionSystem

SMALL_CORE = 1024
"""Up to this many nodes in all, every worker solves the whole core as a dense matrix."""
BOUND_STEPS = 12
"""The steps of ``tighten``. Boundary nodes gather little mass, so without it the sweeps are six times too many."""
EXACT = SolveStats("elimination", 0, 0.0, "exact but for rounding", True)
Iteration = Callable[[DiffusionSystem, Tensor, float], Solution]


class _Pattern:
    """What all systems on one graph share."""

    def __init__(self, graph: LocalGraph) -> None:
        order = elimination_order(graph.csr)
        self.order = order
        self.nodes = torch.from_numpy(order.core_nodes)
        group = graph.halo.group
        sent = torch.searchsorted(self.nodes, graph.halo.send_rows)
        self.halo = replace(graph.halo, owned=len(self.nodes), send_rows=sent, exchange="plain")
        sizes = group.gather(len(self.nodes))
        self.size = sum(sizes)
        self.numbers = sum(sizes[: group.rank]) + torch.arange(len(self.nodes))
        self.entry_indices = self.numbers[order.core.entry_rows()], self.halo.extend(self.numbers)[order.core.columns]


_patterns: WeakKeyDictionary[Csr, _Pattern] = WeakKeyDictionary()


class _Factors:
    """``M = L D Lᵀ`` over the pivots, and the core."""

    def __init__(self, system: DiffusionSystem) -> None:
        graph = system.graph
        mass = system.mass.numpy().copy()
        if graph.csr not in _patterns:
            _patterns[graph.csr] = _Pattern(graph)
        pattern = _patterns[graph.csr]
        self.pattern = pattern
        order = pattern.order
        given = None if system.weight is None else system.weight.detach().numpy()
        weight = np.zeros(order.slots, mass.dtype)
        self.inverse = np.empty(len(order.pivots), mass.dtype)
        self.lower = order.pivots, order.offsets, order.neighbors, weight
        loops.factorize(*self.lower, self.inverse, mass, order.pair_slots, order.entries, order.entry_slots, given)
        core_weight = torch.from_numpy(weight[order.core_slots])
        core_mass = torch.from_numpy(mass[order.core_nodes])
        self._core: Tensor | DiffusionSystem
        if pattern.size <= SMALL_CORE:
            matrix = torch.zeros(pattern.size, pattern.size, dtype=torch.float64)
            matrix[pattern.entry_indices] = -core_weight.double()
            matrix[pattern.numbers, pattern.numbers] = core_mass - matrix[pattern.numbers].sum(1)
            self._core = torch.linalg.cholesky_ex(pattern.halo.group.sum(matrix)).L
        else:
            degree = graph.kernels.row_sums(order.core, core_weight)
            core = replace(graph, csr=order.core, weight=core_weight, degree=degree, halo=pattern.halo, layout=None)
            self._core = DiffusionSystem(core, core_weight, core_mass)
            self._core.tighten(BOUND_STEPS)

    def solve_core(self, rhs: Tensor, tol: float, iterate: Iteration) -> Solution:
        """Solve the core to near rounding error, so that the result does not depend on the partition."""
        pattern = self.pattern
        if isinstance(self._core, Tensor):
            whole = self._core.new_zeros(pattern.size, rhs.shape[1]).index_copy_(0, pattern.numbers, rhs.double())
            return Solution(torch.cholesky_solve(pattern.halo.group.sum(whole), self._core)[pattern.numbers], EXACT)
        tight = min(tol, torch.finfo(rhs.dtype).eps ** 0.75)
        core = self._core.precise_to(tight)
        found = iterate(core, rhs.to(core.mass.dtype), tight)
        return Solution(found.z, replace(found.stats, solver="elimination", converged=found.stats.error <= tol))


def eliminate(system: DiffusionSystem, rhs: Tensor, *, tol: float, iterate: Iteration) -> Solution:
    factors = system.factors or _Factors(system)
    system.factors = factors
    z = padded(rhs).clone()
    nodes = factors.pattern.nodes
    loops.substitute_forward(*factors.lower, factors.inverse, as_tiles(z.numpy()))
    core = factors.solve_core(z[nodes], tol, iterate)
    z[nodes] = core.z.to(z.dtype)
    loops.substitute_back(*factors.lower, as_tiles(z.numpy()))
    return Solution(z[:, : rhs.shape[1]].contiguous(), core.stats)
