"""The parts of encoders that multiply by A. Each also gives bands of its columns, for evaluation in pieces."""

import math

import torch
from torch import Tensor, nn

from dist_dignn.kernels import counter
from dist_dignn.nn.batch import Batch
from dist_dignn.nn.dropout import NodeDropout
from dist_dignn.nn.labels import LabelLinear
from dist_dignn.nn.linear import FeatureLinear
from dist_dignn.parallel.functions import product

TABLE_BOUND = 0.1 * math.sqrt(3)
"""The rows of the ``table`` encoder start with a standard deviation of 0.1."""


class NodeTable(nn.Module):
    """A module whose ``table`` has a row for each node. A worker holds its own nodes' rows."""

    def __init__(self, ids: Tensor, outputs: int, bound: float) -> None:
        """It draws for a node what any other worker would."""
        super().__init__()
        name = counter.stream(int(torch.randint(2**62, ())), "table")
        table = torch.empty(len(ids), outputs)
        for rows, some_ids in zip(table.split(2**16), ids.cpu().split(2**16), strict=True):
            rows.copy_((2 * counter.uniform(counter.row_keys(name, some_ids), outputs, table.dtype) - 1) * bound)
        self.table = nn.Parameter(table)
        self.sampled: tuple[Tensor, Tensor] | None = None
        """The rows that a sampled batch has read, and their copy, which gets the gradient. Only they are updated."""

    def read(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The rows of the nodes that the batch links to, and those of its own."""
        if batch.table is None:
            return self.table, self.table
        copy = self.table.detach().index_select(0, batch.table.rows).requires_grad_()
        self.sampled = batch.table.rows, copy
        return copy.index_select(0, batch.table.linked), copy.index_select(0, batch.table.own)


def own_edge(batch: Batch) -> Tensor:
    """What an edge of mean weight from a node to itself would count: one over the root of its number of neighbors."""
    assert batch.gain is not None
    return (batch.graph.degree * batch.gain).clamp(min=1).reciprocal()


class AdjacencyLinear(NodeTable):
    """LINKX's ``Linear(A)``. Its weight is a table with a row for each node."""

    def __init__(self, ids: Tensor, nodes: int, outputs: int) -> None:
        bound = 1 / math.sqrt(nodes)
        bias = torch.empty(outputs).uniform_(-bound, bound)
        super().__init__(ids, outputs, bound)
        self.bias = nn.Parameter(bias)

    def forward(self, batch: Batch) -> Tensor:
        return product(batch.links or batch.graph, self.read(batch)[0]).add_(self.bias)

    def band(self, batch: Batch, columns: slice) -> Tensor:
        return batch.graph.multiply(self.table[:, columns].contiguous()).add_(self.bias[columns])


class NeighborLinear(nn.Module):
    """``D^-½ A (X W + b)``. The root keeps the noise of a sum of neighbors at that of one, whatever the degree."""

    def __init__(self, inputs: int, outputs: int, dropout: float, labels: LabelLinear | None) -> None:
        super().__init__()
        self.dropout = NodeDropout(dropout, "neighbor features")
        self.linear, self.labels = FeatureLinear(inputs, outputs), labels

    def forward(self, batch: Batch) -> Tensor:
        assert batch.gain is not None
        source = batch.linked or batch
        sent = self.linear(self.dropout(source.features, source), source)
        sent = sent if self.labels is None else sent + self.labels(source)
        return product(batch.links or batch.graph, sent) * batch.gain[:, None]

    def band(self, batch: Batch, columns: slice) -> Tensor:
        assert batch.gain is not None
        sent = self.linear(batch.features, batch, columns)
        sent = sent if self.labels is None else sent.add_(self.labels(batch, columns))
        return batch.graph.multiply(sent).mul_(batch.gain[:, None])


class TableLinear(NodeTable):
    """``D^-½ (A + I) T``, for a table T with a row for each node.

    With its own row, a node is told the classes of its neighbors, and not only those of their neighbors.
    """

    def __init__(self, ids: Tensor, outputs: int, labels: LabelLinear | None) -> None:
        super().__init__(ids, outputs, TABLE_BOUND)
        self.labels = labels

    def forward(self, batch: Batch) -> Tensor:
        sent, own = self.read(batch)
        sent = sent if self.labels is None else sent + self.labels(batch.linked or batch)
        return self._scaled(product(batch.links or batch.graph, sent), own, batch)

    def band(self, batch: Batch, columns: slice) -> Tensor:
        own = self.table[:, columns].contiguous()
        sent = own if self.labels is None else own + self.labels(batch, columns)
        return self._scaled(batch.graph.multiply(sent), own, batch)

    def _scaled(self, summed: Tensor, own: Tensor, batch: Batch) -> Tensor:
        assert batch.gain is not None
        return (summed * batch.gain[:, None]).addcmul_(own, own_edge(batch)[:, None])


OneHop = AdjacencyLinear | NeighborLinear | TableLinear
