"""The DIGNN paper's constrained problem (equations 13 and 14): hold the known labels, and solve for the other nodes."""

import warnings
from dataclasses import replace

import torch
from torch import Tensor

from dist_dignn.distributed import Group, LocalGraph
from dist_dignn.errors import ConvergenceWarning
from dist_dignn.solvers.conjugate_gradient import conjugate_gradient

HELD = 100.0
FREE = 1e-4
"""The μ of a node whose label is held, and of any other. The second gives zero to a node that no label reaches."""
MAX_STEPS = 5000


class _ConstrainedSystem:
    """``diag(mass + d) − W``. On a directed graph W is ``A + Aᵀ``, so that labels spread both ways."""

    def __init__(self, graph: LocalGraph, mu: Tensor) -> None:
        self._graph = graph
        self.sharing = Group()
        degree = self._neighbors(torch.ones_like(mu)[:, None])[:, 0]
        self.mass = mu * torch.where(degree > 0, degree, 1)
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
    # The error bound divides by the small mass, and so needs float64.
    graph = replace(graph, weight=None if graph.weight is None else graph.weight.double())
    system = _ConstrainedSystem(graph, held.double() * (HELD - FREE) + FREE)
    rhs = (held * system.mass)[:, None] * targets.double()
    solution = conjugate_gradient(system, rhs, tol=1e-2 if dtype == torch.float32 else 1e-11, max_sweeps=MAX_STEPS)
    if solution.stats.sweeps >= MAX_STEPS:
        text = f"Label propagation stopped at a relative error of up to {solution.stats.error:.2g}."
        warnings.warn(f"{text} Nodes far from every label may be affected.", ConvergenceWarning, stacklevel=2)
    return solution.z.to(dtype)
