"""The layer from operations that autograd can differentiate any number of times.

A backward pass with ``create_graph`` comes here. Unlike the usual one, it makes tensors of edges × channels.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from dist_dignn.distributed import LocalGraph
from dist_dignn.distributed.first_order import second_order_refusal
from dist_dignn.distributed.graph import Boundary
from dist_dignn.kernels.csr import DISTANCE_EPSILON

Solve = Callable[[Tensor, bool], Tensor]
"""It returns ``M⁻¹ b``, or ``M⁻ᵀ b`` if the flag is set."""


def gradients_through(
    function: Callable[..., Tensor], inputs: Sequence[Tensor | None], grad: Tensor, graph: LocalGraph
) -> list[Tensor | None]:
    """Return the partial gradient for each input, even if one input has been computed from another."""
    if graph.halo.group.size > 1 or graph.boundary or isinstance(graph, Boundary):
        raise second_order_refusal()
    aliases = [None if given is None else given.view_as(given) for given in inputs]
    wanted = [alias for alias in aliases if alias is not None and alias.requires_grad]
    found = iter(torch.autograd.grad(function(*aliases), wanted, grad, create_graph=True))
    return [next(found) if alias is not None and alias.requires_grad else None for alias in aliases]


def plain_scores(graph: LocalGraph, p: Tensor, q: Tensor) -> Tensor:
    i = graph.csr.entry_rows()
    j = graph.csr.columns.long()
    squares = (q[i] - q[j]).square().sum(1)
    near = (1 / (torch.where(squares > 0, squares, 1).sqrt() + DISTANCE_EPSILON)).tanh()
    return (p[i] * p[j]).sum(1).abs().tanh() * torch.where(squares > 0, near, 1)


def plain_equilibrium(
    graph: LocalGraph, solve: Solve, held_mass: Tensor, x: Tensor, weight: Tensor | None, mass: Tensor
) -> Tensor:
    """Solve ``M z = mass ⊙ x``. ``held_mass`` is the mass inside ``solve``, which is 1 in a row without an equation."""
    if weight is not None and graph.tied:  # What made the weights expects one gradient for both directions.
        weight = (weight + weight[graph.csr.transpose[1]]) / 2
    mass = torch.where(mass == held_mass, mass, held_mass)
    return _Solve.apply(mass[:, None] * x, weight, mass, graph, solve, False)


class _Solve(torch.autograd.Function):
    """With ``z = M⁻¹ b`` and ``u = M⁻ᵀ g``, the gradient of M is ``−u zᵀ``."""

    @staticmethod
    def forward(
        ctx: Any, b: Tensor, weight: Tensor | None, mass: Tensor, graph: LocalGraph, solve: Solve, transposed: bool
    ) -> Tensor:
        z = solve(b.contiguous(), transposed).clone()
        ctx.save_for_backward(z, weight, mass)
        ctx.graph = graph
        ctx.solve = solve
        ctx.transposed = transposed
        return z

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        z, weight, mass = ctx.saved_tensors
        u = _Solve.apply(grad, weight, mass, ctx.graph, ctx.solve, not ctx.transposed)
        left, right = (z, u) if ctx.transposed else (u, z)
        i = ctx.graph.csr.entry_rows()
        j = ctx.graph.csr.columns.long()
        of_weight = (left[i] * (right[j] - right[i])).sum(1) if ctx.needs_input_grad[1] else None
        return u, of_weight, -(u * z).sum(1), None, None, None
