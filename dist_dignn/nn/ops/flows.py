"""GIND's ``Gᵀ tanh(G h)``, where ``G h`` is the difference of h along each edge. No edge's value is ever stored."""

from typing import Any

import torch
from torch import Tensor

from dist_dignn.distributed import LocalGraph
from dist_dignn.distributed.first_order import first_order
from dist_dignn.kernels.indexing import add_rows
from dist_dignn.loaders.batch import Batch


def tanh_flow(h: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
    """With ``t = tanh(h_i − h_j)`` on the entry (i, j): each node's ``Σ_out t − Σ_in t``, and ``Σ t`` and ``Σ t²``.

    The sums are over this worker's entries, for each channel, and in a batch of graphs for each graph.
    """
    return _TanhFlow.apply(h, batch.graph, batch.graph_index, batch.graphs)


def _sum_rows(x: Tensor, members: Tensor | None, graphs: int) -> Tensor:
    return x.sum(0, keepdim=True) if members is None else add_rows(x.new_zeros(graphs, x.shape[1]), members, x)


def _transposed(graph: LocalGraph) -> tuple[Any, Tensor | None]:
    csr, order = graph.csr.transpose
    return csr, None if graph.weight is None else graph.weight[order]


class _TanhFlow(torch.autograd.Function):
    """tanh is odd, so what an entry sends to its column is what the transposed entry sends to its row."""

    @staticmethod
    def forward(ctx: Any, h: Tensor, graph: LocalGraph, members: Tensor | None, graphs: int) -> tuple[Tensor, Tensor]:
        h = graph.halo.extend(h)
        ctx.save_for_backward(h)
        ctx.graph = graph
        ctx.members = members
        flows, squares = graph.kernels.tanh_flows(graph.csr, graph.weight, h)
        squares = _sum_rows(squares, members, graphs)
        if graph.symmetric:
            return flows.mul_(2), torch.stack([torch.zeros_like(squares), squares])
        sums = torch.stack([_sum_rows(flows, members, graphs), squares])
        return flows.add_(graph.halo.reduce_to_owners(graph.kernels.tanh_flows(*_transposed(graph), h)[0])), sums

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor, grad_sums: Tensor) -> tuple[Tensor, None, None, None]:
        graph: LocalGraph = ctx.graph
        (h,) = ctx.saved_tensors
        g = graph.halo.extend(grad.contiguous())
        b, a = grad_sums if ctx.members is None else (each.index_select(0, ctx.members) for each in grad_sums)
        gradients = graph.kernels.tanh_flow_gradients
        if graph.symmetric:
            return gradients(graph.csr, graph.weight, h, g, 2 * a, torch.zeros_like(b)).mul_(2), None, None, None
        far = graph.halo.reduce_to_owners(gradients(*_transposed(graph), h, g, 2 * a, -b))
        return gradients(graph.csr, graph.weight, h, g, 2 * a, b).add_(far), None, None, None
