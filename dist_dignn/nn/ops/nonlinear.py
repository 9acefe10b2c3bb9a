"""The fixed point of a nonlinear layer, and its gradient."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from dist_dignn.distributed import Group
from dist_dignn.distributed.first_order import first_order
from dist_dignn.distributed.meter import Meter
from dist_dignn.distributed.readback import Later
from dist_dignn.nn.equilibrium import SolveLog
from dist_dignn.solvers.fixed_point import FixedPoint, Map, squares

FIRST_BUDGET = 128
REMEDY = "The layer is then not at a fixed point. If that matters, raise iterations, or set fixed_point=anderson."


class IterationLog(SolveLog):
    """On a GPU, a training step does not look at the residual after each iteration, which would make the host wait.

    It runs a *budget* of iterations, somewhat more than the last step needed, and reads how its solves ended once,
    after backward. Iterations past the end change nothing, and a step that ran out of its budget is repeated. So the
    results are those of the CPU.
    """

    def __init__(self) -> None:
        super().__init__()
        self.budgets = {"forward": FIRST_BUDGET, "backward": FIRST_BUDGET}
        self._unread: list[tuple[str, FixedPoint, Later, Meter]] = []

    def add(self, direction: str, rule: FixedPoint, outcome: Tensor, group: Group) -> None:
        self._unread.append((direction, rule, group.readback.later(outcome), group.meter))

    def read(self) -> bool:
        """Record the outcomes of the solves, and return whether all of them finished within their budget."""
        unread = self._unread
        self._unread = []
        if short := [direction for direction, _, outcome, _ in unread if outcome()[2]]:
            self.budgets |= {direction: 4 * self.budgets[direction] for direction in short}
            return False
        for direction, rule, outcome, meter in unread:
            count, residual, _ = outcome()
            self.budgets[direction] = max(int(1.25 * count) + 2, self.budgets[direction] // 2)
            stats = self.note(rule.stats(int(count), residual), rule.tol, REMEDY)
            meter.solves[direction].append(stats)
            setattr(self, direction, stats)
        return True


def fixed_point(
    f: Map,
    start: Tensor,
    rule: FixedPoint,
    unrolled: int | None,
    group: Group,
    log: IterationLog,
    compiled: Map | None = None,
) -> Tensor:
    """Solve ``z = f(z)``, with a gradient.

    The gradient is implicit, which is exact at a fixed point, or a *phantom* gradient through the last ``unrolled``
    steps. ``compiled`` is a faster f that has no gradient.
    """
    unrolled = min(unrolled or 0, rule.iterations)
    compiled = compiled or f
    budget = log.budgets["forward"] if torch.is_grad_enabled() and not start.is_cpu else None
    with torch.no_grad():
        z, outcome = replace(rule, iterations=rule.iterations - unrolled)(compiled, start, group, budget)
    if unrolled:
        for _ in range(unrolled):
            before = z
            z = f(z) if torch.is_grad_enabled() else compiled(z)
        residual = rule.residual(squares(z.detach() - before.detach(), z), group)
        outcome = torch.stack([outcome[0] + unrolled, residual, outcome[2]])
    elif torch.is_grad_enabled():
        point = z.detach().requires_grad_()
        image = f(point)
        z = _Implicit.apply(image, (point, image), rule, group, log)
    log.add("forward", rule, outcome, group)
    if budget is None:
        log.read()
    return z


class _Implicit(torch.autograd.Function):
    """Passes ``f(z)`` on. Backward turns ``g`` into the solution of ``u = g + Jᵀ u``, with J the Jacobian of f at z."""

    @staticmethod
    def forward(
        ctx: Any, image: Tensor, step: tuple[Tensor, Tensor], rule: FixedPoint, group: Group, log: IterationLog
    ) -> Tensor:
        ctx.step = step
        ctx.rule = rule
        ctx.group = group
        ctx.log = log
        return image.clone()

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        point, image = ctx.step

        def adjoint(u: Tensor) -> Tensor:
            return grad + torch.autograd.grad(image, point, u, retain_graph=True)[0]

        budget = None if grad.is_cpu else ctx.log.budgets["backward"]
        u, outcome = ctx.rule(adjoint, grad.contiguous(), ctx.group, budget)
        ctx.log.add("backward", ctx.rule, outcome, ctx.group)
        if budget is None:
            ctx.log.read()
        return u, None, None, None, None
