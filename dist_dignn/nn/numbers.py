"""Piecewise-linear encodings of numeric features (Gorishniy et al., 2022), from which a Linear can make thresholds."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from dist_dignn.loaders.batch import Batch, Features, with_columns
from dist_dignn.nn.linear import multiply_with_gradients

MAX_COLUMNS = 64
"""Of more features, so many are selected: for the bins, and for boosted trees."""


class NumberEncoder(nn.Module):
    """It adds a column for each bin of each encoded feature, which rises from −½ to ½ within that bin.

    Attributes:
        selection: (features, columns), a 1 at each feature that is encoded.
        quantiles: (columns, bins + 1), the edges of the bins. A bin between two equal ones gives zero.
    """

    selection: Tensor
    quantiles: Tensor

    def __init__(self, features: int, bins: int) -> None:
        super().__init__()
        columns = min(features, MAX_COLUMNS)
        self.width = columns * bins
        self.register_buffer("selection", torch.zeros(features, columns))
        self.register_buffer("quantiles", torch.zeros(columns, bins + 1))

    def forward(self, batch: Batch) -> Batch:
        linked = batch.linked and replace(batch.linked, features=self._encoded(batch.linked))
        return replace(batch, features=self._encoded(batch), linked=linked)

    def _encoded(self, batch: Batch) -> Features:
        x = multiply_with_gradients(batch.features, self.selection, batch.graph.kernels)
        widths = self.quantiles.diff()
        centers = self.quantiles[:, :-1] + widths / 2
        ramps = (x[:, :, None] - centers).div_(torch.where(widths > 0, widths, torch.inf)).clamp(-0.5, 0.5)
        return with_columns(batch.features, ramps.flatten(1))
