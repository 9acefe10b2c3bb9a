"""One hop of message passing, as GCN, GraphSAGE and GAT weight it."""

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


def propagate(graph: LocalGraph, x: Tensor) -> Tensor:
    """``Â x``, with ``Â = (D + I)^-½ (A + I) (D + I)^-½``. Its spectral radius is at most 1."""
    scale = torch.rsqrt(graph.degree + 1)[:, None]
    x = scale * x
    return scale * (product(graph, x) + x)


def average(graph: LocalGraph, x: Tensor) -> Tensor:
    """``D⁻¹ A x``; zero for a node without neighbors."""
    return product(graph, x) / torch.where(graph.degree > 0, graph.degree, 1)[:, None]


def attend(graph: LocalGraph, scores: Tensor) -> Callable[[Tensor], Tensor]:
    """The mean over each node i and its neighbors j, weighted by ``A_ij exp(leaky_relu(scores_i0 + scores_j1))``."""
    targets, sources = scores.unbind(1)
    sides: list[tuple[LocalGraph, Callable[[Tensor], Tensor]]] = [(graph, partial(extended, graph.halo))]
    sides += [(graph.boundary, graph.boundary.extend)] if graph.boundary else []
    own = F.leaky_relu(targets + sources, ATTENTION_SLOPE)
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
        sums = own[:, None] * x
        for (side, extend), weight in zip(sides, weights, strict=True):
            sums += weighted_sum(side, weight, extend(x))
        return sums / total[:, None]

    return mix
