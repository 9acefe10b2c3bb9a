"""The DIGNN paper's constrained problem (equations 13 and 14): hold the known labels, and solve for the other nodes."""

import warnings
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from dist_dignn.distributed import Group, LocalGraph
from dist_dignn.errors import ConvergenceWarning
from dist_dignn.nn.local_solve import solved
from dist_dignn.nn.ops.edges import product
from dist_dignn.solvers.conjugate_gradient import conjugate_gradient

HELD = 100.0
FREE = 1e-4
"""The μ of a node whose label is held, and of any other. The second gives zero to a node that no label reaches."""
MAX_STEPS = 5000
TIGHT = 1e-11


class _ConstrainedSystem:
    """``diag(mass + d) − W``. On a directed graph W is ``A + Aᵀ``, so that labels spread both ways."""

    def __init__(self, graph: LocalGraph, held: Tensor) -> None:
        # The error bound divides by the small mass, and so needs float64.
        self._graph = replace(graph, weight=None if graph.weight is None else graph.weight.detach().double())
        self.sharing = Group()
        self.mu = held.double() * (HELD - FREE) + FREE
        degree = self._neighbors(torch.ones_like(self.mu)[:, None])[:, 0]
        self.mass = self.mu * torch.where(degree > 0, degree, 1)
        self._diagonal = (self.mass + degree)[:, None]

    def _neighbors(self, z: Tensor) -> Tensor:
        graph = self._graph
        return graph.multiply(z) if graph.symmetric else graph.multiply(z) + graph.multiply_transposed(z)

    def apply(self, z: Tensor) -> Tensor:
        return self._neighbors(z).neg_().addcmul_(self._diagonal, z)

    def precondition(self, x: Tensor) -> Tensor:
        return x / self._diagonal

    def dots(self, a: Tensor, b: Tensor) -> Tensor:
        return self._graph.halo.group.sum(self._graph.kernels.column_sums(a, b)[1])


@torch.no_grad()
def propagate_labels(graph: LocalGraph, targets: Tensor, held: Tensor) -> Tensor:
    """The smoothest function that is near the ``targets`` at the ``held`` nodes.

    Args:
        targets: (nodes, outputs), centered, since a node that no label reaches gets zero.
        held: (nodes,) bool.

    Returns:
        (nodes, outputs).
    """
    dtype = graph.degree.dtype
    if graph.boundary is None:
        return _on_whole_graph(graph, targets, held).to(dtype)
    mass = (held.double() * (HELD - FREE) + FREE) * torch.where(graph.degree > 0, graph.degree, 1)
    whole = partial(_on_whole_graph, graph, targets, held)
    return solved(graph.in_float64(), mass, held[:, None] * targets.double(), whole).to(dtype)


def _on_whole_graph(graph: LocalGraph, targets: Tensor, held: Tensor) -> Tensor:
    dtype = graph.degree.dtype
    system = _ConstrainedSystem(graph, held)
    rhs = (held * system.mass)[:, None] * targets.double()
    solution = conjugate_gradient(system, rhs, tol=1e-2 if dtype == torch.float32 else TIGHT, max_sweeps=MAX_STEPS)
    if solution.stats.sweeps >= MAX_STEPS:
        text = f"Label propagation stopped at a relative error of up to {solution.stats.error:.2g}."
        warnings.warn(f"{text} Nodes far from every label may be affected.", ConvergenceWarning, stacklevel=2)
    return solution.z


def influence_on(row: int, graph: LocalGraph, targets: Tensor, held: Tensor) -> tuple[Tensor, Tensor]:
    """How ``propagate_labels`` comes by its value at one node, for ``targets`` of shape (nodes,).

    Returns:
        Each label's share of that value, (nodes,); and a number that has the value's gradient in the edge weights.
    """
    system = _ConstrainedSystem(graph, held)
    shown = held * targets.double()
    rhs = torch.stack([system.mass * shown, torch.zeros_like(shown)], 1)
    rhs[row, 1] = 1
    z, adjoint = conjugate_gradient(system, rhs, tol=TIGHT, max_sweeps=MAX_STEPS).z.T
    by_degree = adjoint * (system.mu * (shown - z) - z)
    left = torch.stack([by_degree, adjoint], 1).to(targets.dtype)
    right = torch.stack([torch.ones_like(z), z], 1).to(targets.dtype)
    by_edges = (left * product(graph, right)).sum()
    if not graph.symmetric:
        by_edges = by_edges + (right * product(graph, left)).sum()
    return (adjoint * system.mass * shown).to(targets.dtype), by_edges
