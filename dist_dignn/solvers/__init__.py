"""Solvers of ``M z = rhs``, one a file. They know nothing of layers, nor that the system may be distributed."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from dist_dignn.errors import InputError, suggest
from dist_dignn.solvers.chebyshev import chebyshev, chebyshev_sweeps
from dist_dignn.solvers.conjugate_gradient import conjugate_gradient
from dist_dignn.solvers.jacobi import jacobi
from dist_dignn.solvers.picard import picard
from dist_dignn.solvers.solution import Solution, SolveStats
from dist_dignn.solvers.system import DiffusionSystem

SOLVERS = {"jacobi": jacobi, "chebyshev": chebyshev, "cg": conjugate_gradient, "picard": picard}
SYMMETRIC_ONLY = ("chebyshev", "cg")
CHEBYSHEV_LIMIT = 64
"""Past this many sweeps, the reductions in a step of conjugate gradients pay for themselves."""


@dataclass(frozen=True)
class Solver:
    """A method and when it stops."""

    name: str
    tol: float
    max_sweeps: int

    def __post_init__(self) -> None:
        if self.name not in ("auto", *SOLVERS):
            raise InputError(f"Unknown solver {self.name!r}. {suggest(self.name, ('auto', *SOLVERS))}")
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
        return SOLVERS[self._choose(system)](system, rhs, tol=self.tol, max_sweeps=self.max_sweeps)

    def _choose(self, system: DiffusionSystem) -> str:
        if self.name != "auto":
            return self.name
        if not system.symmetric:
            return "jacobi"
        return "chebyshev" if chebyshev_sweeps(system, self.tol, CHEBYSHEV_LIMIT + 1) <= CHEBYSHEV_LIMIT else "cg"


__all__ = ["DiffusionSystem", "Solution", "SolveStats", "Solver"]
