"""BatchNorm over the rows of all workers."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dist_dignn.distributed.first_order import first_order
from dist_dignn.kernels import batch_norm
from dist_dignn.kernels.batch_norm import EPSILON
from dist_dignn.kernels.counter_rng import Mask
from dist_dignn.loaders.batch import Batch
from dist_dignn.nn.dropout import NodeDropout, mask_keys
from dist_dignn.nn.worker_graph import WorkerGraph, batch_of

ROUNDING = 1e-5
"""The error of a stored variance, relative to the mean square."""


class BatchNorm(nn.Module):
    """Batch normalization over the nodes of all workers: ``y = weight ⊙ (x − mean) / √(variance + ε) + bias``.

    It uses the statistics of the current pass, in evaluation too, so call each instance only once in a pass. Running
    averages would lag by a hundred epochs on row-normalized features, which misleads early stopping. An evaluation pass
    is free of dropout, so it leaves its statistics in the buffers, to be stored with the model.

    Args:
        channels: The width of the input and the output.

    Attributes:
        mean: (channels,), from the latest evaluation pass.
        variance: (channels,), the biased variance of that pass.
    """

    mean: Tensor
    variance: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("variance", torch.ones(channels))
        self.frozen = False
        """Whether to use the stored statistics instead of those of the pass."""
        self.most_rows: int | None = None
        """How many rows the stored statistics can be of, if that is known."""

    def forward(self, x: Tensor, graph: WorkerGraph | Batch, *, then: NodeDropout | None = None) -> Tensor:
        """Normalize each channel.

        Args:
            x: (nodes, channels).
            graph: The graph that the trainer gave to the model.
            then: A dropout to apply to the result, fused into the same pass over x.

        Returns:
            (nodes, channels).
        """
        batch = batch_of(graph)
        x = x.to(batch.dtype)
        if self.frozen:
            x = F.batch_norm(self._within_reach(x), self.mean, self.variance, self.weight, self.bias, eps=EPSILON)
            return x if then is None else then(x, batch)
        sums = batch.group.sum(self.local_sums(x, batch))
        cut = batch.graph.boundary
        mask = Mask(mask_keys(len(x), then.site, batch), then.rate) if then is not None and then.active else None
        return self._normalize(x, cut.with_earlier(sums) if cut else sums, batch, mask, None)

    def _within_reach(self, x: Tensor) -> Tensor:
        """None of n rows lies farther than ``√(n · variance)`` from their mean, so this changes none of those.

        A channel that was nearly constant has a gain of up to ``1/√ε``. Without the limit, one new node in which it
        varies would get outputs hundreds of times too large.
        """
        if self.most_rows is None:
            return x
        reach = (self.most_rows * (self.variance + ROUNDING * (self.variance + self.mean.square()))).sqrt()
        return x.clamp(self.mean - reach, self.mean + reach)

    def of_kinds(self, table: Tensor, kinds: Tensor, batch: Batch) -> Tensor:
        """Compute ``forward`` of ``table[kinds]`` without making a row for each node.

        Args:
            table: (kinds, channels), the distinct rows.
            kinds: (nodes,), each node's index in ``table``.
            batch: The batch that the nodes belong to.

        Returns:
            The normalized distinct rows, (kinds, channels).
        """
        if self.frozen:
            return self(table, batch)
        counts = (kinds if batch.norm_rows is None else kinds[batch.norm_rows]).bincount(minlength=len(table))
        values = table.detach().double()
        sums = counts.double() @ torch.stack([values, values**2, torch.ones_like(values)])
        return self._normalize(table, batch.group.sum(sums), batch, None, counts)

    def _normalize(self, x: Tensor, sums: Tensor, batch: Batch, mask: Mask | None, counts: Tensor | None) -> Tensor:
        if not self.training:
            self.store_statistics(sums)
        return _Normalize.apply(x, self.weight, self.bias, sums, batch, mask, counts)

    def stored_map(self) -> tuple[Tensor, Tensor]:
        """Express the normalization with the stored statistics as ``y = scale ⊙ x + shift``.

        Returns:
            The scale and the shift, each (channels,).
        """
        gain = self.weight * (self.variance + EPSILON).rsqrt()
        return gain, self.bias - self.mean * gain

    def local_sums(self, x: Tensor, batch: Batch) -> Tensor:
        """Compute this worker's share of the statistics.

        Args:
            x: (nodes, channels).
            batch: The batch, whose ``norm_rows`` selects the rows that count.

        Returns:
            (3, channels), in float64: the sum, the sum of squares and the number of rows.
        """
        x = (x if batch.norm_rows is None else x[batch.norm_rows]).detach().to(batch.dtype)
        return batch.graph.kernels.moments(x)

    def store_statistics(self, sums: Tensor) -> None:
        """Fill the buffers from ``sums``, (3, channels): the ``local_sums`` added up over all workers."""
        _, mean, variance = batch_norm.statistics(sums)
        self.mean.copy_(mean)
        self.variance.copy_(variance)


class _Normalize(torch.autograd.Function):
    """``sums`` are the moments of all workers, and ``counts`` holds the number of nodes that each row stands for."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        sums: Tensor,
        batch: Batch,
        mask: Mask | None,
        counts: Tensor | None,
    ) -> Tensor:
        ctx.save_for_backward(x, weight, sums)
        ctx.batch = batch
        ctx.mask = mask
        ctx.counts = counts
        return batch.graph.kernels.normalize(x, sums, weight, bias, mask)

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, sums = ctx.saved_tensors
        kernels = ctx.batch.graph.kernels
        grad = kernels.dropout(grad, *ctx.mask) if ctx.mask else grad
        # The parameters get local sums, like every replicated weight; the input needs the global ones.
        own = kernels.column_sums(grad, x)
        total = ctx.batch.group.sum(own)
        grad_x = grad if ctx.mask else grad.new_empty(grad.shape)
        grad_weight, grad_bias = kernels.norm_gradients(grad, x, sums, weight, own, total, ctx.counts, grad_x)
        return grad_x, grad_weight, grad_bias, None, None, None, None
