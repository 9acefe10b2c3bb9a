"""One hop of message passing, as GCN, GraphSAGE and GAT weight it. Each gives as many rows as the graph has."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from dist_dignn.distributed import LocalGraph
from dist_dignn.distributed.functions import extended
from dist_dignn.kernels.indexing import add_rows, take_rows
from dist_dignn.nn.ops.edges import product, weighted_sum

ATTENTION_SLOPE = 0.2


def first_rows(graph: LocalGraph, x: Tensor) -> Tensor:
    """Those that the graph has. Taking all of them is no slice, whose backward pass would copy."""
    return x if len(x) == graph.csr.rows else x[: graph.csr.rows]


def propagate(graph: LocalGraph, x: Tensor) -> Tensor:
    """``Â x``, with ``Â = (D + I)^-½ (A + I) (D + I)^-½``. Its spectral radius is at most 1."""
    scale = torch.rsqrt(graph.degree + 1)[:, None]
    x = scale * x
    return first_rows(graph, scale) * product(graph, x).add_(first_rows(graph, x))


def average(graph: LocalGraph, x: Tensor) -> Tensor:
    """``D⁻¹ A x``; zero for a node without neighbors."""
    degree = first_rows(graph, graph.degree)
    return product(graph, x) / torch.where(degree > 0, degree, 1)[:, None]


def attend(graph: LocalGraph, scores: Tensor) -> Callable[[Tensor], Tensor]:
    """The mean over each node i and its neighbors j, weighted by ``A_ij exp(leaky_relu(scores_i0 + scores_j1))``."""
    targets, sources = scores.unbind(1)
    sides: list[tuple[LocalGraph, Callable[[Tensor], Tensor]]] = [(graph, partial(extended, graph.halo))]
    sides += [(graph.boundary, graph.boundary.extend)] if graph.boundary else []
    own = F.leaky_relu(first_rows(graph, targets + sources), ATTENTION_SLOPE)
    largest = own.detach()
    logits = []
    for side, extend in sides:
        rows = side.csr.entry_rows()
        sent = take_rows(extend(sources[:, None])[:, 0], side.csr.columns)
        far = F.leaky_relu(take_rows(targets, rows) + sent, ATTENTION_SLOPE)
        largest = largest.scatter_reduce(0, rows, far.detach(), "amax")
        logits.append((rows, far))
    own = (own - largest).exp()
    total = own
    weights = []
    for (side, _), (rows, far) in zip(sides, logits, strict=True):
        far = (far - largest.index_select(0, rows)).exp()
        weights.append(far if side.weight is None else far * side.weight)
        total = add_rows(total.clone(), rows, weights[-1])

    def mix(x: Tensor) -> Tensor:
        sums = own[:, None] * first_rows(graph, x)
        for (side, extend), weight in zip(sides, weights, strict=True):
            sums += weighted_sum(side, weight, extend(x))
        return sums / total[:, None]

    return mix
