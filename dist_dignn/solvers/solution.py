"""What every solver returns."""

import math
from dataclasses import dataclass

from torch import Tensor

DEVICE_STRIDE = 8
"""Reading the error makes the host wait for a GPU, so there it is read once in this many steps."""


@dataclass(frozen=True)
class SolveStats:
    solver: str
    sweeps: int
    """The number of products with W."""
    error: float
    """The figure that was compared with the tolerance."""
    measure: str
    """What ``error`` is, and in which norm."""
    converged: bool


@dataclass(frozen=True)
class Solution:
    z: Tensor
    stats: SolveStats


def sweeps_needed(factor: float, rate: float, tol: float, max_sweeps: int) -> int:
    """The least ``k``, up to ``max_sweeps``, with ``factor · rate**k ≤ tol``."""
    if factor <= tol:
        return 0
    if rate >= 1:
        return max_sweeps
    return min(math.ceil(math.log(tol / factor) / math.log(rate)), max_sweeps)
