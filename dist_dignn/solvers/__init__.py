"""Solvers of ``M z = rhs``, one a file. They know nothing of layers, nor that the system may be distributed."""

import math
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from dist_dignn.errors import InputError, suggest
from dist_dignn.solvers.chebyshev import chebyshev, chebyshev_sweeps
from dist_dignn.solvers.conjugate_gradient import conjugate_gradient
from dist_dignn.solvers.elimination import eliminate
from dist_dignn.solvers.jacobi import jacobi
from dist_dignn.solvers.picard import picard
from dist_dignn.solvers.solution import Solution, SolveStats, sweeps_needed
from dist_dignn.solvers.system import DiffusionSystem, spectral_gaps

SOLVERS = {"jacobi": jacobi, "chebyshev": chebyshev, "cg": conjugate_gradient, "picard": picard}
SYMMETRIC_ONLY = ("chebyshev", "cg", "elimination")
NAMES = ("auto", *SOLVERS, "elimination")
CHEBYSHEV_LIMIT = 64
"""Past this many sweeps, the reductions in a step of conjugate gradients pay for themselves."""
FEW_NEIGHBORS = 10
SPARSE_CHEBYSHEV_LIMIT = 1024
"""Up to a mean degree of ``FEW_NEIGHBORS``, the reductions cost several sweeps, so this limit applies instead."""
ROAD_LIKE = 3.5
ELIMINATION_SWEEPS = 24
"""Up to a mean degree of ``ROAD_LIKE``, elimination leaves a small core, and costs about this many sweeps."""


@dataclass(frozen=True)
class Solver:
    """A method for ``M z = rhs``, and the rule by which it stops.

    Attributes:
        name: One of ``NAMES``. ``"auto"`` chooses by the graph's symmetry, its mean degree and the spectral gap.
        tol: The relative error at which a solve stops.
        max_sweeps: The cap on the products with W.
    """

    name: str
    tol: float
    max_sweeps: int

    def __post_init__(self) -> None:
        if self.name not in NAMES:
            raise InputError(f"Unknown solver {self.name!r}. {suggest(self.name, NAMES)}")
        if not 0 < self.tol < 1:
            raise InputError(f"tol must lie between 0 and 1, but it is {self.tol}.")
        if self.max_sweeps < 1:
            raise InputError(f"max_sweeps must be at least 1, but it is {self.max_sweeps}.")

    def check_graph(self, symmetric: bool) -> None:
        """Raise an ``InputError`` if the method needs a symmetric graph and this one is not."""
        if self.name in SYMMETRIC_ONLY and not symmetric:
            raise InputError(
                f"The {self.name} solver can diverge on a directed graph, and this graph's adjacency is not symmetric "
                "(weights included). Use solver 'auto' or 'jacobi', or make the graph undirected."
            )

    def __call__(self, system: DiffusionSystem, rhs: Tensor) -> Solution:
        """Solve ``M z = rhs``. Every worker must make the call.

        Args:
            system: The matrix M.
            rhs: (owned, channels), this worker's rows of the right-hand side.

        Returns:
            z, (owned, channels), and the statistics of the solve, which say whether it reached ``tol``.
        """
        self.check_graph(system.symmetric)
        if math.isnan(system.rate):
            return Solution(torch.full_like(rhs, math.nan), SolveStats(self.name, 0, math.nan, "NaN weights", False))
        if self._eliminates(system):
            return eliminate(system, rhs, tol=self.tol, iterate=self._iterate)
        return self._iterate(system, rhs, self.tol)

    def _eliminates(self, system: DiffusionSystem) -> bool:
        """Tell whether to solve by elimination. The host finds the order, for which a GPU does not wait every call."""
        graph = system.graph
        if self.name == "auto" and system.symmetric and graph.mean_degree <= ROAD_LIKE:
            order_pays = system.mass.is_cpu or not graph.single_use
            return order_pays and chebyshev_sweeps(system, self.tol, self.max_sweeps) > ELIMINATION_SWEEPS
        return self.name == "elimination"

    def _iterate(self, system: DiffusionSystem, rhs: Tensor, tol: float) -> Solution:
        name = self.name if self.name in SOLVERS else _best_iteration(system, tol)
        solve = partial(SOLVERS[name], tol=tol, max_sweeps=self.max_sweeps)
        layout = system.graph.layout
        if name == "picard" or not (layout and layout.serves(rhs.shape[1], self._sweeps(system, tol), system.weight)):
            return solve(system, rhs)
        solution = solve(system.gather(), layout.to_columns(rhs))
        return Solution(layout.to_rows(solution.z, rhs.shape[1]), solution.stats)

    def _sweeps(self, system: DiffusionSystem, tol: float) -> int:
        """Estimate the sweeps. Chebyshev's count stands in for that of conjugate gradients, which is not known."""
        if system.symmetric and self.name != "jacobi":
            return chebyshev_sweeps(system, tol, self.max_sweeps)
        return sweeps_needed(system.rate, system.rate, tol, self.max_sweeps)


def _best_iteration(system: DiffusionSystem, tol: float) -> str:
    if not system.symmetric:
        return "jacobi"
    limit = SPARSE_CHEBYSHEV_LIMIT if system.graph.mean_degree <= FEW_NEIGHBORS else CHEBYSHEV_LIMIT
    return "chebyshev" if chebyshev_sweeps(system, tol, limit + 1) <= limit else "cg"


__all__ = ["DiffusionSystem", "Solution", "SolveStats", "Solver", "spectral_gaps"]
