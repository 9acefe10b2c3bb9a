"""The normalized adjacency of GCN, APPNP and IGNN."""

import torch
from torch import Tensor

from dist_dignn.parallel import LocalGraph
from dist_dignn.parallel.functions import product


def propagate(graph: LocalGraph, x: Tensor) -> Tensor:
    """``Â x``, with ``Â = (D + I)^-½ (A + I) (D + I)^-½``. Its spectral radius is at most 1."""
    scale = torch.rsqrt(graph.degree + 1)[:, None]
    x = scale * x
    return scale * (product(graph, x) + x)
