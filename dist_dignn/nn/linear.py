"""Linear maps of sparse inputs: of the features, and of the adjacency matrix itself."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from dist_dignn.kernels import counter
from dist_dignn.nn.batch import Batch, Features, SparseRows
from dist_dignn.parallel import Halo, LocalGraph


class FeatureLinear(nn.Module):
    """``x W + b`` for dense or sparse ``x``. W is (inputs, outputs), so that a feature's weights are one row."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = 1 / math.sqrt(inputs)
        self.weight = nn.Parameter(torch.empty(inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(outputs).uniform_(-bound, bound))

    def forward(self, x: Features, batch: Batch) -> Tensor:
        if not isinstance(x, SparseRows):
            return torch.addmm(self.bias, x, self.weight)
        # Sparse features are a bipartite graph from features to nodes, which no worker shares.
        links = LocalGraph(x.csr, x.values, x.values[:0], False, Halo.empty(x.csr.width), batch.graph.kernels)
        return _Product.apply(self.weight, links).add_(self.bias)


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
            return _Product.apply(self.table, batch.graph).add_(self.bias)
        # A sparse gradient names the sampled rows, and the optimizer touches no others.
        return _Product.apply(F.embedding(batch.table_rows, self.table, sparse=True), batch.links).add_(self.bias)


class _Product(torch.autograd.Function):
    """``A x``, differentiable in ``x``."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, graph: LocalGraph) -> Tensor:
        ctx.graph = graph
        return graph.multiply(x)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.graph.multiply_transposed(grad), None
