"""``known_labels``: an input stage that counts the known labels around each node."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from dist_dignn.distributed import LocalGraph
from dist_dignn.kernels import counter_rng
from dist_dignn.nn.ops.edges import product
from dist_dignn.stages.stage import View

FOLDS = 16
COUNTS = 6
CHANNELS_AT_ONCE = 32
DENSE = 4
"""The gain on count² / degree, which tells a ring from a hub."""
MAX_CLASSES = 16
"""Only so many, the largest, are counted."""


class LabelCounts(nn.Module):
    """Six counts for each class or regression target. They are out-of-fold, so a node never sees its own label.

    The six are the known neighbors of the class, and the repeated edges to them, each also against the degree; those
    neighbors' known neighbors of that class; and its share around each neighbor.

    Args:
        outputs: The classes or the regression targets.
        binary: Whether they are two classes that exclude each other. Only the rarer is then counted.
    """

    shares: Tensor

    def __init__(self, outputs: int, binary: bool) -> None:
        super().__init__()
        self._counted = slice(1, 2) if binary else slice(0, min(outputs, MAX_CLASSES))
        self.width = COUNTS * (self._counted.stop - self._counted.start)
        self.register_buffer("shares", torch.ones(outputs))

    def fit(self, view: View) -> None:
        self.shares.copy_(view.mean_targets())

    def forward(self, view: View) -> Tensor:
        """(nodes, width)."""
        assert view.batch is not None and view.labels is not None
        graph = view.batch.graph
        labels = view.labels
        columns = self.shares.argsort(descending=True, stable=True)[self._counted]
        shown = view.objective.targets(labels.values, view.dtype, columns).nan_to_num()
        if labels.weights is not None:
            shown = shown * labels.weights[:, None]
        ones = shown.new_ones(len(shown), 1)
        repeated = _with_repeats(graph)
        degree = graph.neighbor_counts()[:, None].clamp(min=1)
        rows = product(repeated, ones).clamp(min=1)
        scale = (degree / product(graph, ones).clamp(min=1e-30)).detach()  # A node's mean weight counts as 1.

        def counts(y: Tensor) -> Tensor:
            near = product(graph, y) * scale
            often = product(repeated, y)
            far = (product(graph, some) * scale for some in (near * y, near / degree))
            return torch.stack([near, DENSE * near.square() / degree, often, DENSE * often.square() / rows, *far], 1)

        own = counter_rng.row_keys(counter_rng.stream("known labels"), labels.keys) % FOLDS
        own = torch.where(labels.known, own, FOLDS)[:, None]
        found = shown.new_zeros(len(shown), COUNTS, len(columns))
        for folds in torch.arange(FOLDS + 1, device=own.device).split(max(1, CHANNELS_AT_ONCE // len(columns))):
            hidden = own == folds
            each = counts((shown[:, None] * ~hidden[:, :, None]).flatten(1)).unflatten(2, (len(folds), len(columns)))
            found = found + (each * hidden[:, None, :, None]).sum(2)
        found = found.flatten(1)
        return found.abs().log1p() * found.sign()


def _with_repeats(graph: LocalGraph) -> LocalGraph:
    """Each entry counts as often as its edge is listed."""
    if cut := graph.boundary:
        cut = replace(cut, weight=graph.degree.new_ones(cut.csr.entries) if cut.edge_attr is None else _repeats(cut))
    return replace(graph, weight=_repeats(graph), boundary=cut)


def _repeats(graph: LocalGraph) -> Tensor | None:
    return None if graph.edge_attr is None else graph.edge_attr[:, -1].exp()
