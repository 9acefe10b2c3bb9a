"""Differentiable collectives. Every worker must make the same calls, and so the same backward calls."""

from typing import Any

import torch
from torch import Tensor

from dist_dignn.distributed.first_order import first_order
from dist_dignn.distributed.graph import LocalGraph
from dist_dignn.distributed.group import Group
from dist_dignn.distributed.halo import Halo


class _Linear(torch.autograd.Function):
    """A linear map, given with its adjoint."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, apply: Any, adjoint: Any) -> Tensor:
        ctx.adjoint = adjoint
        return apply(x)

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return ctx.adjoint(grad), None, None


def fixed_product(graph: LocalGraph, x: Tensor) -> Tensor:
    """Compute ``A x``, for an A that needs no gradient."""
    return _Linear.apply(x, graph.multiply, graph.multiply_transposed)


def transposed_product(graph: LocalGraph, x: Tensor) -> Tensor:
    """Compute ``Aᵀ x``, for an A that needs no gradient."""
    return _Linear.apply(x, graph.multiply_transposed, graph.multiply)


def extended(halo: Halo, x: Tensor) -> Tensor:
    """Return the rows of ``x``, followed by those of its halo."""
    if halo.group.size == 1:
        return x
    return _Linear.apply(
        x, lambda rows: halo.fill(halo.with_room(rows)), lambda grad: halo.reduce_to_owners(grad.clone())
    )


def summed(group: Group, x: Tensor) -> Tensor:
    """Return the sum of ``x`` over all workers."""
    return x if group.size == 1 else _Linear.apply(x, group.sum, group.sum)
