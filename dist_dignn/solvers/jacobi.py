from torch import Tensor

from dist_dignn.solvers.solution import Solution, SolveStats, sweeps_needed
from dist_dignn.solvers.system import DiffusionSystem


def jacobi(system: DiffusionSystem, rhs: Tensor, *, tol: float, max_sweeps: int) -> Solution:
    """Iterate ``z ← (rhs + W z) / diagonal``. The error shrinks by ρ each sweep, for any μ > 0 and any direction."""
    rate = system.slowed(system.rate)
    sweeps = sweeps_needed(system.rate, rate, tol, max_sweeps)
    start = system.precondition(rhs)
    z = system.iterate(start)
    spare = system.iterate(start)
    for _ in range(sweeps):
        system.relax(z, start, out=spare)
        z, spare = spare, z
    bound = system.rate * rate**sweeps
    measure = "bound on the relative error, in the max norm (the weighted 1-norm for an adjoint)"
    return Solution(system.finish(z), SolveStats("jacobi", sweeps, bound, measure, bound <= tol))
