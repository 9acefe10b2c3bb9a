"""The first stage of DIGNN, ``h(A, X)`` of the paper's equation 17."""

import torch
from torch import Tensor, nn

from dist_dignn.nn.batch import Batch, Features
from dist_dignn.nn.dropout import NodeDropout
from dist_dignn.nn.linear import FeatureLinear
from dist_dignn.nn.norm import GlobalBatchNorm

MIXER_DROPOUT = 0.5


class FeatureEncoder(nn.Module):
    """The features as they are. ``A X`` has no parameters, so it is computed once, as a worker loads its shard."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.width = features

    def forward(self, batch: Batch, a: Tensor | None) -> Features:
        return batch.features


class LinkxEncoder(nn.Module):
    """``relu(f([a, b])) + a/2 + b/2``, with ``a = Linear(A)`` and ``b = Linear(X)`` (Lim et al., 2021)."""

    def __init__(self, features: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.width = hidden
        self.feature_dropout = NodeDropout(dropout, "linkx features")
        self.features = FeatureLinear(features, hidden)
        self.mix = nn.Linear(2 * hidden, 2 * hidden)
        self.mix_norm = GlobalBatchNorm(2 * hidden)
        self.mix_dropout = NodeDropout(MIXER_DROPOUT, "linkx mixer")
        self.reduce = nn.Linear(2 * hidden, hidden)

    def forward(self, batch: Batch, a: Tensor) -> Tensor:
        b = self.features(self.feature_dropout(batch.features, batch), batch)
        mixed = self.mix_norm(self.mix(torch.cat([a, b], dim=1)).relu_(), batch, then=self.mix_dropout)
        return torch.add(self.reduce(mixed).relu_(), a + b, alpha=0.5)
