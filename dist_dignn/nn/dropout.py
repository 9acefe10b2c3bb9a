"""Dropout whose masks do not depend on the partition."""

from typing import Any

import torch
from torch import Tensor, nn

from dist_dignn.kernels import Kernels, counter
from dist_dignn.nn.batch import Batch, Features


class NodeDropout(nn.Module):
    """The mask is a function of ``batch.noise``, ``site``, the global node id and the channel."""

    def __init__(self, rate: float, site: str) -> None:
        super().__init__()
        self.rate, self.site = rate, site

    @property
    def active(self) -> bool:
        return self.training and self.rate > 0

    def forward(self, x: Features, batch: Batch) -> Features:
        if not self.active:
            return x
        if isinstance(x, Tensor):
            return drop(x, self.rate, self.site, batch)
        keys = mask_keys(x.csr.rows, self.site, batch)
        return x.with_values(batch.graph.kernels.sparse_dropout(x.csr, x.values, keys, self.rate))


def mask_keys(rows: int, site: str, batch: Batch) -> Tensor:
    return counter.row_keys(counter.stream(*batch.noise, site), batch.ids[:rows])


def drop(x: Tensor, rate: float, site: str, batch: Batch) -> Tensor:
    return _Dropout.apply(x, mask_keys(len(x), site, batch), rate, batch.graph.kernels)


class _Dropout(torch.autograd.Function):
    """Backward draws the mask again, which is cheaper than keeping it."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, keys: Tensor, rate: float, kernels: Kernels) -> Tensor:
        ctx.keys, ctx.rate, ctx.kernels = keys, rate, kernels
        return kernels.dropout(x, keys, rate)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        return ctx.kernels.dropout(grad, ctx.keys, ctx.rate), None, None, None
