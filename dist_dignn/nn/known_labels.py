"""What the known labels around a node say of it, with its own left out."""

from dataclasses import replace

import torch
from torch import Tensor

from dist_dignn.kernels import counter_rng
from dist_dignn.loaders.batch import Batch
from dist_dignn.nn.ops.edges import product

FOLDS = 16
COUNTS = 6
CHANNELS_AT_ONCE = 32
DENSE = 4
"""The gain on count² / degree, which tells a ring from a hub."""
MAX_CLASSES = 16
"""Only so many, the largest, are counted."""


def known_label_features(classes: int) -> int:
    return COUNTS * (1 if classes == 2 else min(classes, MAX_CLASSES))


def count_known_labels(batch: Batch, shares: Tensor) -> Tensor:
    """For each class: its known neighbors, and the repeated edges to them, each also against the degree; those
    neighbors' known neighbors of that class; and its share around each neighbor.

    A node that shows a label is counted for with its fold's labels hidden, so that no path leads back to its own.
    Of two classes only the rarer counts, by the ``shares`` that they had in training.
    """
    assert batch.input_labels is not None
    graph = batch.graph
    labels = batch.input_labels
    order = shares.argsort(descending=True, stable=True)
    shown = (labels[:, None] == (order[1:] if len(shares) == 2 else order[:MAX_CLASSES])).to(batch.dtype)
    shown = shown if batch.label_weights is None else shown * batch.label_weights[:, None]
    repeats = None if graph.edge_attr is None else graph.edge_attr[:, -1].exp()
    ones = shown.new_ones(len(shown), 1)
    repeated = replace(graph, weight=repeats)
    degree = graph.csr.offsets.diff()[:, None].clamp(min=1)
    rows = product(repeated, ones).clamp(min=1)
    scale = (degree / product(graph, ones).clamp(min=1e-30)).detach()  # A node's mean weight counts as 1.

    def counts(y: Tensor) -> Tensor:
        near = product(graph, y) * scale
        often = product(repeated, y)
        far = (product(graph, some) * scale for some in (near * y, near / degree))
        return torch.stack([near, DENSE * near.square() / degree, often, DENSE * often.square() / rows, *far], 1)

    own = counter_rng.row_keys(counter_rng.stream("known labels"), batch.ids) % FOLDS
    own = torch.where(labels < 0, FOLDS, own)[:, None]
    classes = shown.shape[1]
    found = shown.new_zeros(len(shown), COUNTS, classes)
    for folds in torch.arange(FOLDS + 1, device=own.device).split(max(1, CHANNELS_AT_ONCE // classes)):
        hidden = own == folds
        each = counts((shown[:, None] * ~hidden[:, :, None]).flatten(1)).unflatten(2, (len(folds), classes))
        found = found + (each * hidden[:, None, :, None]).sum(2)
    return found.flatten(1).log1p()
