import math

from torch import Tensor

from dist_dignn.solvers.solution import Solution, SolveStats, sweeps_needed
from dist_dignn.solvers.system import DiffusionSystem


def rate_at(gap: float) -> float:
    """Return Chebyshev's convergence rate ``r = ρ / (1 + √(1 − ρ²))``, where ``ρ = 1 − gap``."""
    return (1 - gap) / (1 + math.sqrt(gap * (2 - gap)))


def accelerated_rate(system: DiffusionSystem) -> float:
    return system.slowed(rate_at(system.gap))


def chebyshev_sweeps(system: DiffusionSystem, tol: float, max_sweeps: int) -> int:
    return sweeps_needed(2 * system.rate, accelerated_rate(system), tol, max_sweeps)


def chebyshev(system: DiffusionSystem, rhs: Tensor, *, tol: float, max_sweeps: int) -> Solution:
    """Run Jacobi sweeps with Chebyshev acceleration. W must be symmetric.

    Each sweep is extrapolated from the iterate before last. After k sweeps, the error is at most ``2ρ rᵏ``.
    """
    sweeps = chebyshev_sweeps(system, tol, max_sweeps)
    start = system.precondition(rhs)
    z = system.iterate(start)
    previous = system.iterate(start)
    omega = 1.0
    for sweep in range(sweeps):
        system.relax(z, start, out=previous, omega=omega)
        z, previous = previous, z
        omega = 1 / (1 - system.rate**2 * (omega / 4 if sweep else 1 / 2))
    bound = 2 * system.rate * accelerated_rate(system) ** sweeps
    measure = "bound on the relative error, in the 2-norm weighted by μχ + d"
    return Solution(system.finish(z), SolveStats("chebyshev", sweeps, bound, measure, bound <= tol))
