"""Solvers of ``z = f(z)`` for any f. The residual is that of the whole graph, so all workers stop together."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from dist_dignn.parallel import Group
from dist_dignn.solvers.solution import Solution, SolveStats

Map = Callable[[Tensor], Tensor]
MEASURE = "residual relative to the iterate, in the 2-norm"
HISTORY = 5
RIDGE = 1e-8


@dataclass(frozen=True)
class FixedPoint:
    """``stride`` is the fraction of a full step that f takes, if it is damped. The residual is that of a full step."""

    name: str
    tol: float
    iterations: int
    stride: float = 1.0

    def __call__(self, f: Map, start: Tensor, group: Group) -> Solution:
        return {"damped": damped, "anderson": anderson}[self.name](self, f, start, group)

    def stats(self, count: int, step: Tensor, z: Tensor, group: Group) -> SolveStats:
        """Of the iterate ``z``, which ``step`` has led to."""
        squares = torch.stack([torch.linalg.vector_norm(x.detach()).double() ** 2 for x in (step, z)])
        moved, size = group.sum(squares).sqrt().tolist()
        residual = moved / self.stride / (size or 1.0)
        return SolveStats(self.name, count, residual, MEASURE, residual <= self.tol)


def _ends(stats: SolveStats, rule: FixedPoint) -> bool:
    return stats.converged or stats.sweeps >= rule.iterations or not math.isfinite(stats.error)


def damped(rule: FixedPoint, f: Map, start: Tensor, group: Group) -> Solution:
    """Iterate f, which brings its own damping."""
    z, count = start, 0
    while True:
        z, before, count = f(z), z, count + 1
        if _ends(stats := rule.stats(count, z - before, z, group), rule):
            return Solution(z, stats)


def anderson(rule: FixedPoint, f: Map, start: Tensor, group: Group) -> Solution:
    """Go on from the mixture of the last few images whose steps, mixed alike, are shortest (Anderson, 1965)."""
    images, steps = start.new_zeros(2, HISTORY, start.numel())
    products, z, count = torch.zeros(HISTORY, HISTORY, dtype=torch.float64), start, 0
    while True:
        image, slot, count = f(z), count % HISTORY, count + 1
        images[slot], steps[slot] = image.reshape(-1), (image - z).reshape(-1)
        if _ends(stats := rule.stats(count, steps[slot], image, group), rule):
            return Solution(image, stats)
        products[slot] = products[:, slot] = group.sum((steps @ steps[slot]).double()).cpu()
        known = products[:count, :count]
        # In float32 the products are too rough for a smaller ridge.
        ridge = max(RIDGE, 10 * torch.finfo(z.dtype).eps) * known.diagonal() + torch.finfo(torch.float64).tiny
        mixture = torch.linalg.solve(known + ridge.diag(), torch.ones_like(ridge))
        z = ((mixture / mixture.sum()).to(z) @ images[:count]).view(start.shape)
