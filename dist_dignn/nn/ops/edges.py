"""Products along the edges, whose weights may be learned. None keeps a tensor of edges × channels."""

from typing import Any

import torch
from torch import Tensor

from dist_dignn.distributed import LocalGraph
from dist_dignn.distributed.first_order import first_order
from dist_dignn.distributed.functions import extended, fixed_product
from dist_dignn.kernels import Csr, Kernels


def product(graph: LocalGraph, x: Tensor) -> Tensor:
    """Compute ``A x``."""
    if graph.weight is not None and graph.weight.requires_grad:
        inner = weighted_sum(graph, graph.weight, extended(graph.halo, x))
    else:
        inner = fixed_product(graph, x)
    if (cut := graph.boundary) is None:
        return inner
    assert cut.weight is not None
    return inner + weighted_sum(cut, cut.weight, cut.extend(x))


def weighted_sum(graph: LocalGraph, weight: Tensor, x: Tensor) -> Tensor:
    """Compute ``Σ_j w_ij x_j``, where x includes the halo's rows."""
    return _WeightedSum.apply(weight, x, graph)


def sum_beside_own(graph: LocalGraph, weight: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    """Compute ``weighted_sum`` and the rows of x that the graph has, whose gradient joins that of x without a copy."""
    return _SumBesideOwn.apply(weight, x, graph)


def edge_dot(graph: LocalGraph, a: Tensor, b: Tensor) -> Tensor:
    """Compute ``a_i·b_j`` for each entry, where b includes the halo's rows."""
    return _EdgeDot.apply(a, b, graph)


def entry_dots(csr: Csr, kernels: Kernels, a: Tensor, b: Tensor) -> Tensor:
    """``a_i·b_j``, without a gradient."""
    # The kernel gives a_i·(b_j − b_i), and a sampled batch may link to fewer nodes than it has.
    b = b if len(b) >= len(a) else torch.nn.functional.pad(b, (0, 0, 0, len(a) - len(b)))
    own = (a * b[: len(a)]).sum(1)
    return kernels.weight_gradients(csr, a.contiguous(), b, False).add_(own[csr.entry_rows()])


def _to_sources(graph: LocalGraph, weight: Tensor, x: Tensor) -> Tensor:
    """``Σ_i w_ij x_i``, for the halo's rows too."""
    csr, order = graph.csr.transpose
    return graph.kernels.aggregate(csr, graph.kernels.take(weight, order), x)


class _WeightedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, x: Tensor, graph: LocalGraph) -> Tensor:
        ctx.graph = graph
        ctx.save_for_backward(weight, x)
        return graph.kernels.aggregate(graph.csr, weight, x)

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        weight, x = ctx.saved_tensors
        return (
            entry_dots(ctx.graph.csr, ctx.graph.kernels, grad, x) if ctx.needs_input_grad[0] else None,
            _to_sources(ctx.graph, weight, grad) if ctx.needs_input_grad[1] else None,
            None,
        )


class _SumBesideOwn(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, x: Tensor, graph: LocalGraph) -> tuple[Tensor, Tensor]:
        return _WeightedSum.forward(ctx, weight, x, graph), x[: graph.csr.rows].clone()

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor, grad_own: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        of_weight, of_x, _ = _WeightedSum.backward(ctx, grad)
        if of_x is not None:
            of_x[: len(grad_own)] += grad_own
        return of_weight, of_x, None


class _EdgeDot(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, graph: LocalGraph) -> Tensor:
        ctx.graph = graph
        ctx.save_for_backward(a, b)
        return entry_dots(graph.csr, graph.kernels, a, b)

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        a, b = ctx.saved_tensors
        graph = ctx.graph
        return graph.kernels.aggregate(graph.csr, grad, b), _to_sources(graph, grad, a), None
