"""Solvers of ``z = f(z)`` for any f. The residual is that of the whole graph, so all workers stop together."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Protocol, runtime_checkable

import torch
from torch import Tensor

from dist_dignn.distributed import Group
from dist_dignn.solvers.solution import DEVICE_STRIDE, SolveStats

Map = Callable[[Tensor], Tensor]
MEASURE = "residual relative to the iterate, in the 2-norm"
HISTORY = 5
RIDGE = 1e-8


@runtime_checkable
class MeasuredMap(Protocol):
    def measured(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """The image of z, and the ``squares`` of that step, from one pass."""


def squares(step: Tensor, z: Tensor) -> Tensor:
    """The squared lengths of a step and of the iterate that it has led to, over this worker's rows."""
    return torch.stack([torch.linalg.vector_norm(x.detach()).double() ** 2 for x in (step, z)])


@dataclass(frozen=True)
class FixedPoint:
    """``stride`` is the fraction of a full step that f takes, if it is damped. The residual is that of a full step."""

    name: str
    tol: float
    iterations: int
    stride: float = 1.0

    def __call__(self, f: Map, start: Tensor, group: Group, budget: int | None = None) -> tuple[Tensor, Tensor]:
        """Iterate f from ``start``. Given a ``budget`` of iterations, nothing is read back from the device.

        Returns:
            The last iterate, and a tensor of three numbers: the iterations, the residual, and 1 if the budget ran out.
        """
        iterates = {"damped": damped, "anderson": anderson}[self.name](f, start, group)
        z = start
        outcome = start.new_zeros(2, dtype=torch.float64)
        going = start.new_ones((), dtype=torch.bool)
        for count, (image, lengths) in enumerate(islice(iterates, min(budget or self.iterations, self.iterations)), 1):
            residual = self.residual(lengths, group)
            z = image if start.is_cpu else torch.where(going, image, z)
            outcome = torch.where(going, torch.stack([outcome[0] + 1, residual]), outcome)
            going = going & (residual > self.tol) & residual.isfinite()
            if budget is None and (start.is_cpu or count % DEVICE_STRIDE == 0) and not going:
                break
        return z, torch.cat([outcome, (going & (outcome[0] < self.iterations)).double()[None]])

    def residual(self, lengths: Tensor, group: Group) -> Tensor:
        """Compute the relative residual of the whole graph from this worker's ``squares``."""
        moved, size = group.sum(lengths).sqrt()
        return moved / self.stride / torch.where(size == 0, 1, size)

    def stats(self, count: int, residual: float) -> SolveStats:
        return SolveStats(self.name, count, residual, MEASURE, residual <= self.tol)


def damped(f: Map, z: Tensor, group: Group) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield each iterate and its ``squares``. Any damping is part of f."""
    measured = f.measured if isinstance(f, MeasuredMap) else lambda z: (image := f(z), squares(image - z, image))
    while True:
        z, lengths = measured(z)
        yield z, lengths


def anderson(f: Map, z: Tensor, group: Group) -> Iterator[tuple[Tensor, Tensor]]:
    """Anderson acceleration (1965): continue from the combination of recent images whose residual is smallest."""
    images, steps = z.new_zeros(2, HISTORY, z.numel())
    products = z.new_zeros(HISTORY, HISTORY, dtype=torch.float64)
    count = 0
    while True:
        image = f(z)
        slot = count % HISTORY
        count += 1
        images[slot] = image.reshape(-1)
        steps[slot] = (image - z).reshape(-1)
        yield image, squares(steps[slot], image)
        products[slot] = products[:, slot] = group.sum((steps @ steps[slot]).double())
        known = products[:count, :count]
        # In float32 the products are too rough for a smaller ridge.
        ridge = max(RIDGE, 10 * torch.finfo(z.dtype).eps) * known.diagonal() + torch.finfo(torch.float64).tiny
        mixture = torch.linalg.solve_ex(known + ridge.diag(), torch.ones_like(ridge)).result
        z = ((mixture / mixture.sum()).to(z) @ images[:count]).view(z.shape)
