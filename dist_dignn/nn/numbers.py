"""Piecewise-linear encodings of numeric features (Gorishniy et al., 2022), from which a Linear can make thresholds."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from dist_dignn.kernels import counter_rng
from dist_dignn.loaders.batch import Batch, Features, with_columns
from dist_dignn.nn.linear import multiply, multiply_transposed, multiply_with_gradients

MAX_COLUMNS = 64
"""Of more features, so many are encoded: the numeric ones that are zero least often."""
SAMPLED_ROWS = 2**14
ROUNDING = 1e-5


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

    @torch.no_grad()
    def fit(self, batch: Batch, training: Tensor) -> None:
        """Take the quantiles of a sample of the ``training`` rows, which follows the nodes' ids and not their workers.

        An indicator gets no bins, since its copies would only slow the training.
        """
        group = batch.group
        self.selection.copy_(nn.functional.one_hot(self._chosen(batch, training), len(self.selection)).T)
        step = 1 + int(group.sum(training.sum())) // SAMPLED_ROWS
        sampled = training & (counter_rng.row_keys(counter_rng.stream("bins"), batch.ids) % step == 0)
        rows = multiply(batch.features, self.selection, batch.graph.kernels)[sampled].cpu()
        ascending = group.route(rows, [len(rows)] + [0] * (group.size - 1))[0].sort(0).values
        quantiles = torch.zeros_like(self.quantiles, device="cpu")
        if len(ascending):
            places = torch.linspace(0, len(ascending) - 1, quantiles.shape[1]).round().long()
            is_numeric = ascending.diff(dim=0).count_nonzero(0) > 1
            quantiles.copy_((ascending[places] * is_numeric).T)
        self.quantiles.copy_(group.sum(quantiles))

    def _chosen(self, batch: Batch, training: Tensor) -> Tensor:
        """The features to encode, on the host."""
        x = batch.features
        if len(self.selection) <= MAX_COLUMNS:
            return torch.arange(len(self.selection))

        def totals(values: Tensor) -> Tensor:
            mapped = values if isinstance(x, Tensor) else replace(x, values=values)
            return batch.group.sum(multiply_transposed(mapped, training[:, None].double(), batch.graph.kernels))[:, 0]

        values = (x if isinstance(x, Tensor) else x.values).double()
        nonzeros = totals((values != 0).double())
        # The two sides are equal for an indicator, whose nonzero values are all the same.
        is_numeric = nonzeros * totals(values.square()) > (1 + ROUNDING) * totals(values).square()
        return (nonzeros * is_numeric).argsort(descending=True, stable=True)[:MAX_COLUMNS].cpu()

    def forward(self, batch: Batch) -> Batch:
        linked = batch.linked and replace(batch.linked, features=self._encoded(batch.linked))
        return replace(batch, features=self._encoded(batch), linked=linked)

    def _encoded(self, batch: Batch) -> Features:
        x = multiply_with_gradients(batch.features, self.selection, batch.graph.kernels)
        widths = self.quantiles.diff()
        centers = self.quantiles[:, :-1] + widths / 2
        ramps = (x[:, :, None] - centers).div_(torch.where(widths > 0, widths, torch.inf)).clamp(-0.5, 0.5)
        return with_columns(batch.features, ramps.flatten(1))
