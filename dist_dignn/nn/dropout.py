"""Dropout whose masks do not depend on the partition."""

from typing import Any

import torch
from torch import Tensor, nn

from dist_dignn.distributed.first_order import first_order
from dist_dignn.kernels import Kernels, counter_rng
from dist_dignn.kernels.counter_rng import RowKeys
from dist_dignn.loaders.batch import Batch, Features, SparseRows


class NodeDropout(nn.Module):
    """The mask is a function of ``batch.rng_key``, ``site``, the global node id and the channel."""

    def __init__(self, rate: float, site: str) -> None:
        super().__init__()
        self.rate = rate
        self.site = site

    @property
    def active(self) -> bool:
        return self.training and self.rate > 0

    def forward(self, x: Features, batch: Batch) -> Features:
        return drop(x, self.rate, self.site, batch) if self.active else x


def mask_keys(rows: int, site: str, batch: Batch) -> RowKeys:
    return RowKeys(counter_rng.stream(*batch.rng_key, site), batch.ids[:rows])


def drop(x: Features, rate: float, site: str, batch: Batch) -> Features:
    keys = mask_keys(len(x), site, batch)
    kernels = batch.graph.kernels
    if isinstance(x, Tensor):
        return _Dropout.apply(x.to(batch.dtype), keys, rate, kernels)
    dense = (
        None if x.dense is None else _Dropout.apply(x.dense, mask_keys(len(x), f"{site}, dense", batch), rate, kernels)
    )
    return SparseRows(x.csr, kernels.sparse_dropout(x.csr, x.values, keys, rate), dense)


class _Dropout(torch.autograd.Function):
    """Backward draws the mask again, which is cheaper than keeping it."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, keys: RowKeys, rate: float, kernels: Kernels) -> Tensor:
        ctx.keys = keys
        ctx.rate = rate
        ctx.kernels = kernels
        return kernels.dropout(x, keys, rate)

    @staticmethod
    @first_order
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        return ctx.kernels.dropout(grad, ctx.keys, ctx.rate), None, None, None
