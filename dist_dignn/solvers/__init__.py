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
"""Up to that mean degree, the reductions cost several sweeps, and the limit is this."""
ROAD_LIKE = 3.5
ELIMINATION_SWEEPS = 24
"""Up to that mean degree, elimination leaves little of a graph, and costs about so many sweeps."""


@dataclass(frozen=True)
class Solver:
    """A method and when it stops."""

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
        if self.name in SYMMETRIC_ONLY and not symmetric:
            raise InputError(
                f"The {self.name} solver can diverge on a directed graph, and this graph's adjacency is not symmetric "
                "(weights included). Use solver 'auto' or 'jacobi', or make the graph undirected."
            )

    def __call__(self, system: DiffusionSystem, rhs: Tensor) -> Solution:
        self.check_graph(system.symmetric)
        if math.isnan(system.rate):
            return Solution(torch.full_like(rhs, math.nan), SolveStats(self.name, 0, math.nan, "NaN weights", False))
        if self._eliminates(system):
            return eliminate(system, rhs, tol=self.tol, iterate=self._iterate)
        return self._iterate(system, rhs, self.tol)

    def _eliminates(self, system: DiffusionSystem) -> bool:
        """Elimination is sequential, so a GPU iterates instead."""
        if self.name == "auto" and system.symmetric and system.graph.mean_degree <= ROAD_LIKE:
            return system.mass.is_cpu and chebyshev_sweeps(system, self.tol, self.max_sweeps) > ELIMINATION_SWEEPS
        return system.mass.is_cpu and self.name == "elimination"

    def _iterate(self, system: DiffusionSystem, rhs: Tensor, tol: float) -> Solution:
        name = self.name if self.name in SOLVERS else _best_iteration(system, tol)
        solve = partial(SOLVERS[name], tol=tol, max_sweeps=self.max_sweeps)
        layout = system.graph.layout
        if name == "picard" or not (layout and layout.serves(rhs.shape[1], self._sweeps(system, tol), system.weight)):
            return solve(system, rhs)
        solution = solve(system.gather(), layout.to_columns(rhs))
        return Solution(layout.to_rows(solution.z, rhs.shape[1]), solution.stats)

    def _sweeps(self, system: DiffusionSystem, tol: float) -> int:
        """Chebyshev's count also stands for that of conjugate gradients, which is not known before."""
        if system.symmetric and self.name != "jacobi":
            return chebyshev_sweeps(system, tol, self.max_sweeps)
        return sweeps_needed(system.rate, system.rate, tol, self.max_sweeps)


def _best_iteration(system: DiffusionSystem, tol: float) -> str:
    if not system.symmetric:
        return "jacobi"
    limit = SPARSE_CHEBYSHEV_LIMIT if system.graph.mean_degree <= FEW_NEIGHBORS else CHEBYSHEV_LIMIT
    return "chebyshev" if chebyshev_sweeps(system, tol, limit + 1) <= limit else "cg"


__all__ = ["DiffusionSystem", "Solution", "SolveStats", "Solver", "spectral_gaps"]
