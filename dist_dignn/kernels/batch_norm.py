"""BatchNorm's kernels in plain PyTorch, around a backend's own ``column_sums`` and ``dropout``.

The statistics are float64, and are folded into one scale and one shift for each channel. ``Kernels`` has the shapes.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from dist_dignn.kernels.counter_rng import Mask

EPSILON = 1e-5


def statistics(sums: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Turn ``moments``, (3, channels), into the number of rows, the mean and the biased variance, each (channels,)."""
    rows = sums[2].clamp(min=1)
    mean = sums[0] / rows
    return rows, mean, (sums[1] / rows - mean**2).clamp(min=0)


def moments(column_sums: Callable[[Tensor, Tensor], Tensor], x: Tensor) -> Tensor:
    sums = column_sums(x, x)
    return torch.cat([sums, torch.full_like(sums[:1], len(x))])


def normalize(
    dropout: Callable[..., Tensor], x: Tensor, sums: Tensor, weight: Tensor, bias: Tensor, mask: Mask | None
) -> Tensor:
    _, mean, variance = statistics(sums)
    gain = weight * (variance + EPSILON).rsqrt()
    affine = torch.stack([bias - mean * gain, gain]).to(x.dtype)
    return dropout(x, *mask, affine) if mask else torch.addcmul(affine[0], x, affine[1])


def norm_gradients(
    grad: Tensor,
    x: Tensor,
    sums: Tensor,
    weight: Tensor,
    own: Tensor,
    total: Tensor,
    counts: Tensor | None,
    out: Tensor,
) -> tuple[Tensor, Tensor]:
    rows, mean, variance = statistics(sums)
    inverse_std = (variance + EPSILON).rsqrt()
    gain = weight * inverse_std
    along = (total[1] - mean * total[0]) * inverse_std * inverse_std * gain / rows
    shift = total[0] * gain / rows
    constant, slope, gain = torch.stack([along * mean - shift, -along, gain]).to(x.dtype)
    if counts is not None:
        constant = counts[:, None] * constant
        slope = counts[:, None] * slope
    torch.addcmul(constant, grad, gain, out=out).addcmul_(x, slope)
    grad_weight = (own[1] - mean * own[0]) * inverse_std
    return grad_weight.to(x.dtype), own[0].to(x.dtype)
