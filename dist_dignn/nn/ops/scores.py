"""The learned edge scores of the neural Laplacian (the paper's equations 9 and 10)."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from dist_dignn.distributed import LocalGraph
from dist_dignn.distributed.graph import Boundary
from dist_dignn.nn.higher_order import gradients_through, plain_scores


def edge_scores(graph: LocalGraph, p: Tensor, q: Tensor, halo_p: Tensor, halo_q: Tensor) -> Tensor:
    """``tanh|p_i·p_j| · tanh(1 / (‖q_i − q_j‖ + ε))`` for each entry. The halo's gradient goes to its owners."""
    return _EdgeScores.apply(p, q, halo_p, halo_q, graph)


class _EdgeScores(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, p: Tensor, q: Tensor, halo_p: Tensor, halo_q: Tensor, graph: LocalGraph) -> Tensor:
        if len(halo_p):
            p = torch.cat([p, halo_p])
            q = torch.cat([q, halo_q])
        measures = p.new_zeros(2, graph.edges.entries)
        graph.kernels.measure_edges(graph.edges, p, q, measures)
        scores = graph.kernels.edge_scores(measures)
        ctx.graph = graph
        ctx.save_for_backward(measures, p, q)
        return graph.for_each_entry(scores)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        graph: LocalGraph = ctx.graph
        slopes, p, q = ctx.saved_tensors
        if torch.is_grad_enabled():
            return *gradients_through(partial(plain_scores, graph), [p, q], grad, graph), None, None, None
        a, b = (graph.for_each_entry(slope, grad) for slope in slopes)
        grad_p, grad_q = graph.kernels.score_gradients(graph.csr, a, b, p, q)
        if isinstance(graph, Boundary):
            return grad_p, grad_q, None, None, None
        if graph.tied:
            # Entry (j, i) has the gradient of (i, j), and would send node i the same again.
            return grad_p.mul_(2), grad_q.mul_(2), None, None, None
        csr, order = graph.csr.transpose
        far_p, far_q = graph.kernels.score_gradients(
            csr, graph.kernels.take(a, order), graph.kernels.take(b, order), p, q
        )
        return (
            grad_p + graph.halo.reduce_to_owners(far_p),
            grad_q + graph.halo.reduce_to_owners(far_q),
            None,
            None,
            None,
        )
