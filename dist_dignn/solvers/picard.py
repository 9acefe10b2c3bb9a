import math

from torch import Tensor

from dist_dignn.errors import TrainingError
from dist_dignn.solvers.solution import Solution, SolveStats
from dist_dignn.solvers.system import DiffusionSystem

BLOWN_UP = 1e6
"""A step this many times the first one is past any transient."""


def picard(system: DiffusionSystem, rhs: Tensor, *, tol: float, max_sweeps: int) -> Solution:
    """The paper's iteration, ``Z ← X̃ − ΔZ/μ``. It converges only if μ > λ_max(Δ)."""
    mass = system.mass[:, None]
    z = rhs / mass
    scale = _norm(system, z) or 1.0
    residuals: list[float] = []
    while len(residuals) < max_sweeps:
        step = (rhs - system.apply(z)) / mass
        z += step
        residuals.append(_norm(system, step) / scale)
        if not tol < residuals[-1] < BLOWN_UP * residuals[0]:
            break
    if math.isfinite(scale) and not residuals[-1] <= residuals[0]:
        raise TrainingError(
            f"The Picard iteration diverges: its relative residual went from {residuals[0]:.2g} to {residuals[-1]:.2g} "
            f"in {len(residuals)} sweeps, as it does when mu is below the Laplacian's largest eigenvalue. "
            "Raise mu, or use solver 'auto', which converges for every mu > 0."
        )
    measure = "residual relative to the input, in the 2-norm"
    return Solution(z, SolveStats("picard", len(residuals), residuals[-1], measure, residuals[-1] <= tol))


def _norm(system: DiffusionSystem, x: Tensor) -> float:
    return float(system.dots(x, x).sum().sqrt())
