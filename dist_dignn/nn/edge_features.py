"""What a model makes of the edges' own columns: messages to their ends, and a learned factor on their weights."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from dist_dignn.distributed import LocalGraph
from dist_dignn.kernels.indexing import add_rows
from dist_dignn.loaders.batch import Batch, Features, with_columns

HIDDEN = 16
CHANNELS = 8
GAIN = 2
"""On the features of a message, so that it can soon tell a narrow range of amounts."""
POOLED = 2 * (CHANNELS + 1)
"""The features that a node gains."""
LARGEST_EXPONENT = 30
QUIET = 3.0
"""A message starts near exp(−QUIET), so that a rare kind of edge can soon stand out among many."""
OPEN = 2.0
"""The logit at which a factor starts."""
ROWS_AT_ONCE = 2**20
"""Beyond it, backward computes the rows' hidden layers again, so that no tensor of edges × channels is kept."""
Graph = TypeVar("Graph", bound=LocalGraph)


def _in_chunks(function: Callable[..., Tensor], *columns: Tensor) -> list[Tensor]:
    if len(columns[0]) <= ROWS_AT_ONCE:
        return [function(*columns)]
    chunks = zip(*(column.split(ROWS_AT_ONCE) for column in columns), strict=True)
    return [checkpoint(function, *chunk, use_reentrant=False, preserve_rng_state=False) for chunk in chunks]


class EdgeEncoder(nn.Module):
    """Each row of the edge table sends ``m = MLP(features)`` to both of its ends.

    A node pools what comes in and what goes out apart, as ``log(1 + Σ exp m)`` and ``log(1 + count)``. The
    first can count the edges of one kind, find a single odd one, or total the amounts if they are logarithms.
    An undirected edge comes in at both ends.

    With ``weighs``, each entry of A is multiplied by ``sigmoid(MLP(edge_attr))``. Degrees stay as they were.
    """

    def __init__(self, features: int, weighs: bool) -> None:
        super().__init__()
        self.direct = nn.Linear(features, CHANNELS, bias=False)
        self.message = _mlp(features, CHANNELS)
        self.factor = _mlp(features + 1, 1) if weighs else None

    def forward(self, batch: Batch) -> Batch:
        linked = batch.linked and replace(batch.linked, features=self._features(batch.linked))
        graph = self._weighed(batch.graph)
        links = batch.links and self._weighed(batch.links)
        return replace(batch, features=self._features(batch), graph=graph, links=links, linked=linked)

    def _features(self, batch: Batch) -> Features:
        x = batch.features
        edges = batch.edge_rows
        nodes = len(batch.ids)
        if edges is None:
            return x

        def pool(features: Tensor, groups: Tensor, *presence: Tensor) -> Tensor:
            m = self.direct(features) + self.message(GAIN * features) - QUIET
            terms = nn.functional.pad(m.clamp(max=LARGEST_EXPONENT), (0, 1)).exp()
            terms = terms * presence[0] if presence else terms
            return add_rows(terms.new_zeros(2 * nodes, terms.shape[1]), groups, terms)

        columns = [column for column in vars(edges).values() if column is not None]
        pooled = reduce(torch.add, _in_chunks(pool, *columns)).log1p().view(nodes, POOLED)
        return with_columns(x, pooled)

    def _weighed(self, graph: Graph) -> Graph:
        if self.factor is None or graph.edge_attr is None:
            return graph
        factors = (torch.cat(_in_chunks(self.factor, graph.edge_attr))[:, 0] + OPEN).sigmoid()
        weight = factors if graph.weight is None else graph.weight * factors
        return replace(graph, weight=weight, boundary=graph.boundary and self._weighed(graph.boundary))


def _mlp(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, outputs))
