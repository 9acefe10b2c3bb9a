"""Features that tell only which of a few kinds a node is: an atom's element, say, or a degree."""

import torch
from torch import Tensor

from dist_dignn.loaders.batch import Features

MAX_KINDS = 128
"""Every pair of kinds gets a score, so there must be fewer of those than a batch has edges."""


def kinds_of(features: Features) -> tuple[Tensor, Tensor] | None:
    """The distinct rows and each node's among them, if there are few. On a GPU, the host would have to wait for it."""
    values = features if isinstance(features, Tensor) else features.values
    if not values.is_cpu or values.requires_grad or not len(features):
        return None
    if not isinstance(features, Tensor) and (features.dense is not None or features.csr.width > MAX_KINDS):
        return None
    x = features if isinstance(features, Tensor) else features.to_dense()
    keys, kinds = (x @ torch.arange(1, x.shape[1] + 1, dtype=x.dtype).sin()).unique(return_inverse=True)
    if len(keys) > MAX_KINDS:
        return None
    table = x[kinds.new_empty(len(keys)).scatter_(0, kinds, torch.arange(len(x)))]
    return (table, kinds) if torch.equal(table.index_select(0, kinds), x) else None
