"""Gaussian elimination inside each part, and then a solve across the workers of the *core* that remains.

Its cost does not grow as μ falls. The core is a diffusion system again, whose nodes have gathered the mass of those
that were taken out. Nothing is subtracted, so no digits cancel (Grassmann, Taksar and Heyman, 1985).
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from dist_dignn.distributed import LocalGraph
from dist_dignn.kernels import Csr
from dist_dignn.kernels import elimination_loops as loops
from dist_dignn.kernels.numba_backend import padded
from dist_dignn.kernels.simd import as_tiles
from dist_dignn.kernels.transfer import upload
from dist_dignn.solvers.elimination_levels import LevelFactors, Schedule
from dist_dignn.solvers.elimination_order import EliminationOrder, elimination_order
from dist_dignn.solvers.solution import Solution, SolveStats
from dist_dignn.solvers.system import DiffusionSystem

SMALL_CORE = 1024
"""Up to this many nodes in all, every worker solves the whole core as a dense matrix."""
BOUND_STEPS = 12
"""The steps of ``tighten``. Boundary nodes gather little mass, so without it the sweeps are six times too many."""
EXACT = SolveStats("elimination", 0, 0.0, "exact but for rounding", True)
Iteration = Callable[[DiffusionSystem, Tensor, float], Solution]


class _Pattern:
    """What all systems on one graph share. The host works it out, and keeps on the device what a solve reads."""

    def __init__(self, graph: LocalGraph) -> None:
        device = graph.degree.device
        group = graph.halo.group
        csr = Csr(graph.csr.offsets.cpu(), graph.csr.columns.cpu(), graph.csr.width)
        # The last levels have few pivots for a launch, so a GPU stops where a dense solve costs about one sweep.
        enough = 0 if device.type == "cpu" else min(math.isqrt(csr.entries // group.size), SMALL_CORE // group.size)
        order = elimination_order(csr, enough)
        self.order = order
        self.schedule = None if device.type == "cpu" else Schedule(order, csr.entries, device)
        self.core = order.core.to(device)
        nodes = upload(torch.from_numpy(order.core_nodes), device)
        sent = torch.searchsorted(nodes, upload(graph.halo.send_rows, device))
        self.halo = replace(graph.halo, owned=len(nodes), send_rows=sent, exchange="plain")
        sizes = group.gather(len(nodes))
        self.size = sum(sizes)
        self.numbers = sum(sizes[: group.rank]) + torch.arange(len(nodes), device=device)
        self.entry_indices = self.numbers[self.core.entry_rows()], self.halo.extend(self.numbers)[self.core.columns]


_patterns: WeakKeyDictionary[Csr, _Pattern] = WeakKeyDictionary()


class Pivots(Protocol):
    """``M = L D Lᵀ`` over the pivots.

    Attributes:
        core_weight: (core's entries,), W of the core.
        core_mass: (core's nodes,).
    """

    core_weight: Tensor
    core_mass: Tensor

    def substitute_forward(self, rhs: Tensor) -> tuple[Tensor, Tensor]:
        """Return a work matrix for ``rhs``, (owned, channels), and the core's right-hand side, (nodes, channels).

        Both may have more channels than ``rhs``, which hold zeros.
        """

    def substitute_back(self, z: Tensor, core: Tensor) -> Tensor:
        """Return the solution, (owned, channels), from that work matrix and the solution of the core."""


class _SequentialFactors:
    """The CPU's ``Pivots``, one after another."""

    def __init__(self, order: EliminationOrder, system: DiffusionSystem) -> None:
        mass = system.mass.numpy().copy()
        given = None if system.weight is None else system.weight.detach().numpy()
        weight = np.zeros(order.slots, mass.dtype)
        self._inverse = np.empty(len(order.pivots), mass.dtype)
        self._lower = order.pivots, order.offsets, order.neighbors, weight
        self._core_nodes = torch.from_numpy(order.core_nodes)
        loops.factorize(*self._lower, self._inverse, mass, order.pair_slots, order.entries, order.entry_slots, given)
        self.core_weight = torch.from_numpy(weight[order.core_slots])
        self.core_mass = torch.from_numpy(mass[order.core_nodes])

    def substitute_forward(self, rhs: Tensor) -> tuple[Tensor, Tensor]:
        z = padded(rhs).clone()
        loops.substitute_forward(*self._lower, self._inverse, as_tiles(z.numpy()))
        return z, z[self._core_nodes]

    def substitute_back(self, z: Tensor, core: Tensor) -> Tensor:
        z[self._core_nodes] = core
        loops.substitute_back(*self._lower, as_tiles(z.numpy()))
        return z


class _Factors:
    """The factors of the pivots, and the core."""

    def __init__(self, system: DiffusionSystem) -> None:
        graph = system.graph
        if graph.csr not in _patterns:
            _patterns[graph.csr] = _Pattern(graph)
        pattern = _patterns[graph.csr]
        self.pattern = pattern
        self.pivots: Pivots = (
            LevelFactors(pattern.schedule, system) if pattern.schedule else _SequentialFactors(pattern.order, system)
        )
        core_weight = self.pivots.core_weight
        core_mass = self.pivots.core_mass
        self._core: Tensor | DiffusionSystem
        if pattern.size <= SMALL_CORE:
            matrix = core_mass.new_zeros(pattern.size, pattern.size, dtype=torch.float64)
            matrix[pattern.entry_indices] = -core_weight.double()
            matrix[pattern.numbers, pattern.numbers] = core_mass - matrix[pattern.numbers].sum(1)
            self._core = torch.linalg.cholesky_ex(pattern.halo.group.sum(matrix)).L
        else:
            degree = graph.kernels.row_sums(pattern.core, core_weight)
            core = replace(graph, csr=pattern.core, weight=core_weight, degree=degree, halo=pattern.halo, layout=None)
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
    z, core_rhs = factors.pivots.substitute_forward(rhs)
    core = factors.solve_core(core_rhs, tol, iterate)
    z = factors.pivots.substitute_back(z, core.z.to(z.dtype))
    return Solution(z[:, : rhs.shape[1]].contiguous(), core.stats)
