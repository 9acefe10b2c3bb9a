"""The fixed point of a nonlinear layer, and its gradient."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from dist_dignn.nn.equilibrium import SolveLog
from dist_dignn.parallel import Group
from dist_dignn.solvers.fixed_point import FixedPoint, Map

REMEDY = "The layer is then not at a fixed point. If that matters, raise iterations, or set fixed_point=anderson."


def fixed_point(f: Map, start: Tensor, rule: FixedPoint, unrolled: int | None, group: Group, log: SolveLog) -> Tensor:
    """The gradient is implicit, which is exact at a fixed point; or *phantom*, through the last ``unrolled`` steps."""
    unrolled = unrolled and min(unrolled, rule.iterations)
    z, count = start, 0
    if first := rule.iterations - (unrolled or 0):
        with torch.no_grad():
            solution = replace(rule, iterations=first)(f, start, group)
        z, count, stats = solution.z, solution.stats.sweeps, solution.stats
    if unrolled:
        for _ in range(unrolled):
            z, before = f(z), z
        stats = rule.stats(count + unrolled, z.detach() - before.detach(), z, group)
    elif torch.is_grad_enabled():
        point = z.detach().requires_grad_()
        image = f(point)
        z = _Implicit.apply(image, (point, image), rule, group, log)
    log.forward = log.note(stats, rule.tol, REMEDY)
    return z


class _Implicit(torch.autograd.Function):
    """Passes ``f(z)`` on. Backward turns ``g`` into the solution of ``u = g + Jᵀ u``, with J the Jacobian of f at z."""

    @staticmethod
    def forward(
        ctx: Any, image: Tensor, step: tuple[Tensor, Tensor], rule: FixedPoint, group: Group, log: SolveLog
    ) -> Tensor:
        ctx.step, ctx.rule, ctx.group, ctx.log = step, rule, group, log
        return image.clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        point, image = ctx.step

        def adjoint(u: Tensor) -> Tensor:
            return grad + torch.autograd.grad(image, point, u, retain_graph=True)[0]

        solution = ctx.rule(adjoint, grad.contiguous(), ctx.group)
        ctx.log.backward = ctx.log.note(solution.stats, ctx.rule.tol, REMEDY)
        return solution.z, None, None, None, None
