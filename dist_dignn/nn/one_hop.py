"""The parts of encoders that multiply by A. Each has a message, and an update from the sum of messages."""

import math

import torch
from torch import Tensor, nn

from dist_dignn.kernels import counter_rng
from dist_dignn.kernels.indexing import take_rows
from dist_dignn.kernels.transfer import upload
from dist_dignn.loaders.batch import Batch
from dist_dignn.nn.dropout import NodeDropout
from dist_dignn.nn.labels import LabelLinear
from dist_dignn.nn.linear import FeatureLinear

TABLE_BOUND = 0.1 * math.sqrt(3)
"""The rows of the ``table`` encoder start with a standard deviation of 0.1."""
OWN_ROW_DROPOUT = 0.2


class ShardedEmbedding(nn.Module):
    """Node embeddings, sharded like the graph: ``table`` is (this worker's nodes, outputs)."""

    def __init__(self, ids: Tensor, outputs: int, bound: float) -> None:
        """It draws for a node what any other worker would."""
        super().__init__()
        name = counter_rng.stream(int(torch.randint(2**62, ())), "table")
        table = torch.empty(len(ids), outputs)
        for rows, some_ids in zip(table.split(2**16), ids.cpu().split(2**16), strict=True):
            rows.copy_(
                (2 * counter_rng.uniform(counter_rng.row_keys(name, some_ids), outputs, table.dtype) - 1) * bound
            )
        self.table = nn.Parameter(table)
        self.sampled: tuple[Tensor, Tensor] | None = None
        """The rows that a sampled batch has read, and their copy, which gets the gradient. Only they are updated."""

    def _read(self, batch: Batch, *, own: bool = False) -> Tensor:
        """The rows of the nodes that the batch links to, or those of its ``own``."""
        if batch.table is None:
            return self.table if batch.rows is None else self.table[batch.rows]
        if self.sampled is None or self.sampled[0] is not batch.table.rows:
            read = upload(self.table.detach().index_select(0, batch.table.rows), batch.table.linked.device)
            self.sampled = batch.table.rows, read.requires_grad_()
        return take_rows(self.sampled[1], batch.table.own if own else batch.table.linked)

    def sampled_rows(self) -> tuple[Tensor, Tensor]:
        assert self.sampled is not None
        return self.sampled


class AdjacencyLinear(ShardedEmbedding):
    """LINKX's ``Linear(A)``. Its weight is an embedding for each node."""

    def __init__(self, ids: Tensor, nodes: int, outputs: int) -> None:
        bound = 1 / math.sqrt(nodes)
        bias = torch.empty(outputs).uniform_(-bound, bound)
        super().__init__(ids, outputs, bound)
        self.bias = nn.Parameter(bias)

    def message(self, batch: Batch) -> Tensor:
        return self._read(batch)

    def update(self, received: Tensor, batch: Batch) -> Tensor:
        return received + self.bias


class NeighborLinear(nn.Module):
    """``D^-½ A (X W + b)``. The root keeps the noise of a sum of neighbors at that of one, whatever the degree."""

    def __init__(self, inputs: int, outputs: int, dropout: float, labels: LabelLinear | None) -> None:
        super().__init__()
        self.dropout = NodeDropout(dropout, "neighbor features")
        self.linear = FeatureLinear(inputs, outputs)
        self.labels = labels

    def message(self, batch: Batch) -> Tensor:
        source = batch.linked or batch
        sent = self.linear(self.dropout(source.features, source), source)
        return sent if self.labels is None else sent + self.labels(source)

    def from_sums(self, sums: Tensor, batch: Batch) -> Tensor:
        """The result of ``update``, from ``A X``. That is the mean of what dropout on each neighbor would give."""
        return self.linear.summed(sums, batch.graph.degree, batch.neighbor_scale)

    def update(self, received: Tensor, batch: Batch) -> Tensor:
        return received * batch.neighbor_scale[:, None]


class TableLinear(ShardedEmbedding):
    """``D^-½ (A + I) T``, for node embeddings T.

    With its own row, a node is told the classes of its neighbors, and not only those of their neighbors. A node that is
    new on another graph has a row of zeros, so training hides a node's own row as often as ``OWN_ROW_DROPOUT`` says.
    """

    def __init__(self, ids: Tensor, outputs: int, labels: LabelLinear | None) -> None:
        super().__init__(ids, outputs, TABLE_BOUND)
        self.own_dropout = NodeDropout(OWN_ROW_DROPOUT, "own embedding")
        self.labels = labels

    def message(self, batch: Batch) -> Tensor:
        return self._read(batch) if self.labels is None else self._read(batch) + self.labels(batch.linked or batch)

    def update(self, received: Tensor, batch: Batch) -> Tensor:
        own = self._read(batch, own=True)
        scale = self.own_dropout(batch.self_loop_scale[:, None], batch)
        return (received * batch.neighbor_scale[:, None]).addcmul_(own, scale)


def sharded_embeddings(model: nn.Module) -> dict[str, ShardedEmbedding]:
    """By the names of their parameters in ``model``."""
    return {f"{name}.table": part for name, part in model.named_modules() if isinstance(part, ShardedEmbedding)}


OneHop = AdjacencyLinear | NeighborLinear | TableLinear
