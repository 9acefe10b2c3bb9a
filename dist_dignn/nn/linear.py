"""Linear maps of sparse inputs: of the features, and of the adjacency matrix itself."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from dist_dignn.kernels import Kernels, counter
from dist_dignn.nn.batch import Batch, Features, SparseRows
from dist_dignn.nn.dropout import NodeDropout
from dist_dignn.parallel.functions import product


class FeatureLinear(nn.Module):
    """``x W + b`` for dense or sparse ``x``. W is (inputs, outputs), so that a feature's weights are one row."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = 1 / math.sqrt(inputs)
        self.weight = nn.Parameter(torch.empty(inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(outputs).uniform_(-bound, bound))

    def forward(self, x: Features, batch: Batch, columns: slice = slice(None)) -> Tensor:
        weight, bias = self.weight[:, columns], self.bias[columns]
        if not isinstance(x, SparseRows):
            return torch.addmm(bias, x, weight)
        return _SparseProduct.apply(weight.contiguous(), x, batch.graph.kernels).add_(bias)


class _SparseProduct(torch.autograd.Function):
    """``x W`` for sparse ``x``, differentiable in W."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, x: SparseRows, kernels: Kernels) -> Tensor:
        ctx.x, ctx.kernels = x, kernels
        return kernels.aggregate(x.csr, x.values, weight)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        csr, order = ctx.x.csr.transpose
        return ctx.kernels.aggregate(csr, ctx.kernels.take(ctx.x.values, order), grad), None, None


class AdjacencyLinear(nn.Module):
    """LINKX's ``Linear(A)``. Its weight is a table with a row for each node, and a worker holds its own nodes' rows."""

    def __init__(self, ids: Tensor, nodes: int, outputs: int) -> None:
        super().__init__()
        bound = 1 / math.sqrt(nodes)
        self.bias = nn.Parameter(torch.empty(outputs).uniform_(-bound, bound))
        name = counter.stream(int(torch.randint(2**62, ())), "table")
        table = torch.empty(len(ids), outputs)
        for rows, some_ids in zip(table.split(2**16), ids.cpu().split(2**16), strict=True):
            rows.copy_((2 * counter.uniform(counter.row_keys(name, some_ids), outputs, table.dtype) - 1) * bound)
        self.table = nn.Parameter(table)

    def forward(self, batch: Batch) -> Tensor:
        if batch.table_rows is None:
            return product(batch.graph, self.table).add_(self.bias)
        # A sparse gradient names the sampled rows, and the optimizer touches no others.
        assert batch.links is not None
        return product(batch.links, F.embedding(batch.table_rows, self.table, sparse=True)).add_(self.bias)

    def band(self, batch: Batch, columns: slice) -> Tensor:
        """Some columns of the output, in evaluation."""
        return batch.graph.multiply(self.table[:, columns].contiguous()).add_(self.bias[columns])


class NeighborLinear(nn.Module):
    """``D^-½ A (X W + b)``. The root keeps the noise of a sum of neighbors at that of one, whatever the degree."""

    def __init__(self, inputs: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.dropout = NodeDropout(dropout, "neighbor features")
        self.linear = FeatureLinear(inputs, outputs)

    def forward(self, batch: Batch) -> Tensor:
        assert batch.gain is not None
        source = batch.linked or batch
        projected = self.linear(self.dropout(source.features, source), source)
        return product(batch.links or batch.graph, projected) * batch.gain[:, None]

    def band(self, batch: Batch, columns: slice) -> Tensor:
        """Some columns of the output, in evaluation."""
        assert batch.gain is not None
        return batch.graph.multiply(self.linear(batch.features, batch, columns)).mul_(batch.gain[:, None])
