from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from dist_dignn.distributed import Group
from dist_dignn.solvers.solution import DEVICE_STRIDE, Solution, SolveStats


class SymmetricSystem(Protocol):
    """A symmetric matrix M that is at least ``diag(mass)``. ``DiffusionSystem`` describes the methods."""

    mass: Tensor
    sharing: Group

    def apply(self, z: Tensor) -> Tensor: ...

    def precondition(self, x: Tensor) -> Tensor: ...

    def dots(self, a: Tensor, b: Tensor) -> Tensor: ...


def conjugate_gradient(system: SymmetricSystem, rhs: Tensor, *, tol: float, max_sweeps: int) -> Solution:
    """Run conjugate gradients with the Jacobi preconditioner, on each channel separately."""
    # The residual of a tiny gradient would underflow in float32, so each channel is brought to order one.
    size = system.dots(rhs, rhs).sqrt().to(rhs.dtype)
    size = torch.where(size > 0, size, 1)
    rhs = rhs / size
    mass = system.mass.clamp(min=torch.finfo(rhs.dtype).tiny)[:, None]

    def error_bound(z: Tensor, residual: Tensor) -> float:
        # M ⪰ diag(mass), so the error weighted by mass is at most the residual weighted by 1 / mass.
        return float(_ratio(system.dots(residual, residual / mass), system.dots(z, z * mass)).max().sqrt())

    z = system.precondition(rhs)
    residual = rhs - system.apply(z)
    direction = system.precondition(residual)
    energy = system.dots(residual, direction)
    sweeps = 1
    min_sweeps = 1
    stride = 1 if z.is_cpu else DEVICE_STRIDE
    while True:
        check_due = sweeps >= min_sweeps and (sweeps - 1) % stride == 0
        if sweeps + 1 >= max_sweeps or (check_due and not error_bound(z, residual) > tol / 2):
            # Workers that share the channels end where one would: at the first step that is enough for all.
            counts = system.sharing.gather(sweeps)
            min_sweeps = max(counts)
            if min(counts) == min_sweeps:
                break
            continue
        image = system.apply(direction)
        step = _ratio(energy, system.dots(direction, image)).to(z.dtype)
        z.addcmul_(step, direction)
        residual.addcmul_(step, image, value=-1)
        correction = system.precondition(residual)
        previous_energy = energy
        energy = system.dots(residual, correction)
        direction = correction.addcmul_(_ratio(energy, previous_energy).to(z.dtype), direction)
        sweeps += 1

    # The updated residual keeps falling after rounding has stopped the true one, so the true one is what is reported.
    bound = float(np.max(system.sharing.gather(error_bound(z, rhs - system.apply(z)))))
    measure = "bound on the relative error, in the 2-norm weighted by χ"
    return Solution(z * size, SolveStats("cg", sweeps + 1, bound, measure, bound <= tol))


def _ratio(numerator: Tensor, denominator: Tensor) -> Tensor:
    """Divide, with 0 / 0 = 0, so that a channel that is solved already stays as it is."""
    return torch.where(denominator == 0, 0, numerator / denominator)
