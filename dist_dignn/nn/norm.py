"""BatchNorm over the rows of all workers."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dist_dignn.distributed.first_order import first_order
from dist_dignn.loaders.batch import Batch
from dist_dignn.nn.dropout import NodeDropout, mask_keys
from dist_dignn.nn.worker_graph import WorkerGraph, batch_of

EPSILON = 1e-5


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
            x = F.batch_norm(x, self.mean, self.variance, self.weight, self.bias, eps=EPSILON)
            return x if then is None else then(x, batch)
        sums = batch.group.sum(self.local_sums(x, batch))
        cut = batch.graph.boundary
        rows, mean, variance = self.statistics(cut.with_earlier(sums) if cut else sums)
        mask = (mask_keys(len(x), then.site, batch), then.rate) if then is not None and then.active else None
        return _Normalize.apply(x, self.weight, self.bias, mean, (variance + EPSILON).rsqrt(), rows, batch, mask, None)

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
        rows, mean, variance = self.statistics(batch.group.sum(sums))
        return _Normalize.apply(
            table, self.weight, self.bias, mean, (variance + EPSILON).rsqrt(), rows, batch, None, counts[:, None]
        )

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
        sums = batch.graph.kernels.column_sums(x, x)
        return torch.cat([sums, torch.full_like(sums[:1], len(x))])

    def statistics(self, sums: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Turn sums into statistics. In evaluation, they are also stored in the buffers.

        Args:
            sums: (3, channels), the ``local_sums`` added up over all workers.

        Returns:
            The number of rows, the mean and the biased variance, each (channels,).
        """
        rows = sums[2].clamp(min=1)
        mean = sums[0] / rows
        variance = (sums[1] / rows - mean**2).clamp(min=0)
        if not self.training:
            self.mean.copy_(mean)
            self.variance.copy_(variance)
        return rows, mean, variance


class _Normalize(torch.autograd.Function):
    """The statistics are float64, and are folded into one scale and one shift for each channel.

    ``counts`` holds the number of nodes that each row of x stands for.
    """

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        mean: Tensor,
        inverse_std: Tensor,
        rows: Tensor,
        batch: Batch,
        mask: tuple[Tensor, float] | None,
        counts: Tensor | None,
    ) -> Tensor:
        gain = weight * inverse_std
        ctx.save_for_backward(x, gain, mean, inverse_std, rows)
        ctx.batch = batch
        ctx.mask = mask
        ctx.counts = counts
        affine = torch.stack([bias - mean * gain, gain]).to(x.dtype)
        return batch.graph.kernels.dropout(x, *mask, affine) if mask else torch.addcmul(affine[0], x, affine[1])

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, gain, mean, inverse_std, rows = ctx.saved_tensors
        grad = ctx.batch.graph.kernels.dropout(grad, *ctx.mask) if ctx.mask else grad
        # The parameters get local sums, like every replicated weight; the input needs the global ones.
        grad_bias, products = ctx.batch.graph.kernels.column_sums(grad, x)
        grad_weight = (products - mean * grad_bias) * inverse_std
        along, shift = ctx.batch.group.sum(torch.stack([grad_weight * inverse_std, grad_bias])) * gain / rows
        constant, slope, gain = torch.stack([along * mean - shift, -along, gain]).to(x.dtype)
        if ctx.counts is not None:
            constant = ctx.counts * constant
            slope = ctx.counts * slope
        grad_x = torch.addcmul(constant, grad, gain, out=grad if ctx.mask else None).addcmul_(x, slope)
        return grad_x, grad_weight.to(x.dtype), grad_bias.to(x.dtype), None, None, None, None, None, None
