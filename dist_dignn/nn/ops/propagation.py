"""One hop, as GCN, GraphSAGE and GAT weigh it."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from dist_dignn.nn.ops.edges import weighted_sum
from dist_dignn.parallel import LocalGraph
from dist_dignn.parallel.functions import extended, product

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
    rows, (targets, sources) = graph.csr.entry_rows(), scores.unbind(1)
    sent = extended(graph.halo, sources[:, None])[:, 0].index_select(0, graph.csr.columns)
    own, far = (F.leaky_relu(s, ATTENTION_SLOPE) for s in (targets + sources, targets.index_select(0, rows) + sent))
    largest = own.detach().scatter_reduce(0, rows, far.detach(), "amax")
    own, far = (own - largest).exp(), (far - largest.index_select(0, rows)).exp()
    far = far if graph.weight is None else far * graph.weight
    total = own.index_add(0, rows, far)[:, None]
    return lambda x: torch.addcmul(weighted_sum(graph, far, extended(graph.halo, x)), own[:, None], x) / total
