"""A linear map of features that may be sparse."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from dist_dignn.distributed.first_order import first_order
from dist_dignn.kernels import Kernels
from dist_dignn.loaders.batch import Batch, Features, SparseRows
from dist_dignn.nn.ops.edges import entry_dots
from dist_dignn.nn.worker_graph import WorkerGraph, batch_of


def multiply(x: Features, matrix: Tensor, kernels: Kernels) -> Tensor:
    return x @ matrix if isinstance(x, Tensor) else kernels.aggregate(x.csr, x.values, matrix)


def multiply_with_gradients(x: Features, matrix: Tensor, kernels: Kernels) -> Tensor:
    """``multiply``, differentiable in both, also where x is sparse."""
    return x @ matrix if isinstance(x, Tensor) else _SparseProduct.apply(matrix, x.values, x, kernels)


def multiply_transposed(x: Features, matrix: Tensor, kernels: Kernels) -> Tensor:
    if isinstance(x, Tensor):
        return x.T @ matrix
    csr, order = x.csr.transpose
    return kernels.aggregate(csr, kernels.take(x.values, order), matrix)


class FeatureLinear(nn.Module):
    """The linear layer ``y = x W + b``, for dense or sparse node features.

    Args:
        inputs: The number of features.
        outputs: The width of the output.

    Attributes:
        weight: W, (inputs, outputs). It is the transpose of ``nn.Linear``'s, so that a feature's weights are one row.
        bias: b, (outputs,).
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = 1 / math.sqrt(inputs)
        self.weight = nn.Parameter(torch.empty(inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(outputs).uniform_(-bound, bound))

    def forward(self, x: Features, graph: WorkerGraph | Batch) -> Tensor:
        """Apply the layer.

        Args:
            x: (nodes, inputs), a dense tensor or the sparse features that the model was given.
            graph: The graph that the trainer gave to the model.

        Returns:
            A dense tensor, (nodes, outputs).
        """
        if isinstance(x, Tensor):
            return torch.addmm(self.bias, x, self.weight)
        return self.without_bias(x, graph).add_(self.bias)

    def without_bias(self, x: Features, graph: WorkerGraph | Batch) -> Tensor:
        """Compute ``x W``, with the arguments and shapes of ``forward``."""
        if isinstance(x, Tensor):
            return x @ self.weight
        kernels = batch_of(graph).graph.kernels
        if x.dense is None:
            return _SparseProduct.apply(self.weight, x.values, x, kernels)
        sparse, dense = self.weight.split([x.csr.width, x.dense.shape[1]])
        return _SparseProduct.apply(sparse, x.values, x, kernels) + x.dense @ dense

    def summed(self, sums: Tensor, degree: Tensor, scale: Tensor) -> Tensor:
        """Compute ``diag(scale) A (X W + b)`` from ``sums = A X``, (nodes, inputs), and A's row sums, (nodes,)."""
        # Scaled first, since the sums of features need no backward pass.
        product = (sums * scale[:, None]) @ self.weight
        # Autocast leaves an operation in place alone.
        return product.addr_((degree * scale).to(product.dtype), self.bias.to(product.dtype))


class _SparseProduct(torch.autograd.Function):
    """``x W`` for sparse ``x``, differentiable in W and in the ``values`` of x."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, values: Tensor, x: SparseRows, kernels: Kernels) -> Tensor:
        ctx.x = x
        ctx.kernels = kernels
        ctx.save_for_backward(weight if values.requires_grad else None)
        return multiply(x, weight, kernels)

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        of_weight = multiply_transposed(ctx.x, grad, ctx.kernels) if ctx.needs_input_grad[0] else None
        (weight,) = ctx.saved_tensors
        return of_weight, None if weight is None else entry_dots(ctx.x.csr, ctx.kernels, grad, weight), None, None
