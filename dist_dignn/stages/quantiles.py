"""``bins``: where the bins of a ``NumberEncoder`` lie. Only the training nodes have a say in them."""

import torch

from dist_dignn.kernels import counter_rng
from dist_dignn.nn.linear import multiply
from dist_dignn.nn.numbers import NumberEncoder
from dist_dignn.stages.projection import select_features
from dist_dignn.stages.stage import View

SAMPLED_ROWS = 2**14


def fit_bins(encoder: NumberEncoder, view: View) -> None:
    """The first worker takes the quantiles of a sample, which follows the nodes' keys and not their workers.

    An indicator gets no bins, since its copies would only slow the training.
    """
    assert view.batch is not None and view.labels is not None
    group = view.group
    kernels = view.batch.graph.kernels
    selection = select_features(view, len(encoder.selection), kernels)
    encoder.selection.zero_()[:, : selection.shape[1]] = selection

    step = 1 + int(view.sum(view.known.sum())) // SAMPLED_ROWS
    sampled = view.known & (counter_rng.row_keys(counter_rng.stream("bins"), view.labels.keys) % step == 0)
    rows = multiply(view.features, encoder.selection, kernels)[sampled].cpu()
    rows = group.route(rows, [len(rows)] + [0] * (group.size - 1))[0]
    quantiles = torch.zeros_like(encoder.quantiles, device="cpu")
    if len(rows):
        places = torch.linspace(0, len(rows) - 1, quantiles.shape[1]).round().long()
        ascending = rows.sort(0).values
        is_numeric = ascending.diff(dim=0).count_nonzero(0) > 1
        quantiles.copy_((ascending[places] * is_numeric).T)
    encoder.quantiles.copy_(group.sum(quantiles))
