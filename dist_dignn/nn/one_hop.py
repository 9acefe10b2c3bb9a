"""The parts of encoders that multiply by A. Each also gives bands of its columns, for evaluation in pieces."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dist_dignn.kernels import counter
from dist_dignn.nn.batch import Batch
from dist_dignn.nn.dropout import NodeDropout
from dist_dignn.nn.labels import LabelLinear
from dist_dignn.nn.linear import FeatureLinear
from dist_dignn.parallel.functions import product

TABLE_BOUND = 0.1 * math.sqrt(3)
"""The rows of the ``table`` encoder start with a standard deviation of 0.1."""


def _random_table(ids: Tensor, outputs: int, bound: float) -> nn.Parameter:
    """A worker holds its own nodes' rows, and draws for a node what any other worker would."""
    name = counter.stream(int(torch.randint(2**62, ())), "table")
    table = torch.empty(len(ids), outputs)
    for rows, some_ids in zip(table.split(2**16), ids.cpu().split(2**16), strict=True):
        rows.copy_((2 * counter.uniform(counter.row_keys(name, some_ids), outputs, table.dtype) - 1) * bound)
    return nn.Parameter(table)


def _rows(table: Tensor, sampled: Tensor | None) -> Tensor:
    # A sparse gradient names the sampled rows, and the optimizer touches no others.
    return table if sampled is None else F.embedding(sampled, table, sparse=True)


def own_edge(batch: Batch) -> Tensor:
    """What an edge of mean weight from a node to itself would count: one over the root of its number of neighbors."""
    assert batch.gain is not None
    return (batch.graph.degree * batch.gain).clamp(min=1).reciprocal()


class AdjacencyLinear(nn.Module):
    """LINKX's ``Linear(A)``. Its weight is a table with a row for each node."""

    def __init__(self, ids: Tensor, nodes: int, outputs: int) -> None:
        super().__init__()
        bound = 1 / math.sqrt(nodes)
        self.bias = nn.Parameter(torch.empty(outputs).uniform_(-bound, bound))
        self.table = _random_table(ids, outputs, bound)

    def forward(self, batch: Batch) -> Tensor:
        return product(batch.links or batch.graph, _rows(self.table, batch.table_rows)).add_(self.bias)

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


class TableLinear(nn.Module):
    """``D^-½ (A + I) T``, for a table T with a row for each node.

    With its own row, a node is told the classes of its neighbors, and not only those of their neighbors.
    """

    def __init__(self, ids: Tensor, outputs: int, labels: LabelLinear | None) -> None:
        super().__init__()
        self.table, self.labels = _random_table(ids, outputs, TABLE_BOUND), labels

    def forward(self, batch: Batch) -> Tensor:
        sent = _rows(self.table, batch.table_rows)
        sent = sent if self.labels is None else sent + self.labels(batch.linked or batch)
        return self._scaled(product(batch.links or batch.graph, sent), _rows(self.table, batch.own_rows), batch)

    def band(self, batch: Batch, columns: slice) -> Tensor:
        own = self.table[:, columns].contiguous()
        sent = own if self.labels is None else own + self.labels(batch, columns)
        return self._scaled(batch.graph.multiply(sent), own, batch)

    def _scaled(self, summed: Tensor, own: Tensor, batch: Batch) -> Tensor:
        assert batch.gain is not None
        return (summed * batch.gain[:, None]).addcmul_(own, own_edge(batch)[:, None])


OneHop = AdjacencyLinear | NeighborLinear | TableLinear
