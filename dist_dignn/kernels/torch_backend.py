"""The kernels in plain PyTorch, for any device. The other backends are tested against this one."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from dist_dignn.kernels import batch_norm, counter_rng
from dist_dignn.kernels.counter_rng import RowKeys
from dist_dignn.kernels.csr import DISTANCE_EPSILON, Csr
from dist_dignn.kernels.indexing import add_rows

CPU_PIECE = 2**18
DEVICE_PIECE = 2**25
"""Elements gathered at a time. Working in pieces keeps memory free of an entries × channels term."""


def _pieces(csr: Csr, like: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """Consecutive entries, with their rows and their columns."""
    step = max(1, (CPU_PIECE if like.is_cpu else DEVICE_PIECE) // like.shape[1])
    rows = csr.entry_rows()
    for first in range(0, csr.entries, step):
        e = slice(first, first + step)
        yield e, rows[e], csr.columns[e]


def row_sums(csr: Csr, weight: Tensor) -> Tensor:
    sums = weight.new_zeros(csr.rows, dtype=torch.float64)
    return add_rows(sums, csr.entry_rows(), weight.double()).to(weight.dtype)


def take(values: Tensor, indices: Tensor, factor: Tensor | None = None) -> Tensor:
    taken = values.index_select(0, indices)
    return taken if factor is None else taken.mul_(factor)


def aggregate(csr: Csr, weight: Tensor | None, x: Tensor) -> Tensor:
    out = x.new_zeros(csr.rows, x.shape[1])
    for e, i, j in _pieces(csr, x):
        add_rows(out, i, x[j] if weight is None else weight[e, None] * x[j])
    return out


def relax(csr: Csr, weight: Tensor | None, z: Tensor, start: Tensor, scale: Tensor, omega: float, out: Tensor) -> None:
    out.lerp_(start + scale[:, None] * aggregate(csr, weight, z), omega)


def measure_edges(csr: Csr, p: Tensor, q: Tensor, measures: Tensor) -> None:
    for e, i, j in _pieces(csr, p):
        measures[0, e] += (p[i] * p[j]).sum(1)
        # The expanded form |a|² − 2a·b + |b|² cancels in float32 when neighbors are alike.
        measures[1, e] += (q[i] - q[j]).square().sum(1)


def edge_scores(measures: Tensor) -> Tensor:
    scores = torch.empty_like(measures[0])
    for out, piece in zip(scores.split(DEVICE_PIECE // 8), measures.split(DEVICE_PIECE // 8, dim=1), strict=True):
        dot = piece[0]
        distance = piece[1].sqrt()
        inverse = 1 / (distance + DISTANCE_EPSILON)
        aligned = dot.abs().tanh()
        near = inverse.tanh()
        out[:] = aligned * near
        piece[0] = dot.sign() * (1 - aligned**2) * near
        piece[1] = torch.where(near < 1, aligned * (near**2 - 1) * inverse**2 / distance, 0)
    return scores


def score_gradients(csr: Csr, a: Tensor, b: Tensor, p: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
    grad_q = q.new_zeros(csr.rows, q.shape[1])
    for e, i, j in _pieces(csr, q):
        add_rows(grad_q, i, b[e, None] * (q[i] - q[j]))
    return aggregate(csr, a, p), grad_q


def weight_gradients(csr: Csr, u: Tensor, z: Tensor, tied: bool) -> Tensor:
    out = z.new_empty(csr.entries)
    for e, i, j in _pieces(csr, z):
        out[e] = (((u[i] - u[j]) / 2 if tied else u[i]) * (z[j] - z[i])).sum(1)
    return out


def column_sums(a: Tensor, b: Tensor) -> Tensor:
    return torch.stack([a.sum(0, dtype=torch.float64), (a.double() * b).sum(0)])


def _drop(values: Tensor, bits: Tensor, rate: float) -> Tensor:
    return torch.where(bits >= counter_rng.threshold(rate), values * (1 / (1 - rate)), 0)


def dropout(x: Tensor, row_keys: RowKeys, rate: float, affine: Tensor | None = None) -> Tensor:
    x = x if affine is None else torch.addcmul(affine[0], x, affine[1])
    return _drop(x, counter_rng.bits(row_keys.values[:, None], torch.arange(x.shape[1], device=x.device)), rate)


def sparse_dropout(csr: Csr, values: Tensor, row_keys: RowKeys, rate: float) -> Tensor:
    return _drop(values, counter_rng.bits(row_keys.values[csr.entry_rows()], csr.columns.long()), rate)


def choose_rows(row_keys: RowKeys, share: float) -> Tensor:
    return counter_rng.bits(row_keys.values, 0) < counter_rng.threshold(share)


moments = partial(batch_norm.moments, column_sums)
normalize = partial(batch_norm.normalize, dropout)
norm_gradients = batch_norm.norm_gradients


def mass_shares(mass: Tensor, outflow: Tensor) -> Tensor:
    shares = mass.double() / (mass.double() + outflow.double())
    shares = torch.where(mass + outflow < torch.finfo(mass.dtype).tiny, 1, shares).nan_to_num(-1)
    return torch.cat([shares, shares.new_ones(1)])


def diagonals(mass: Tensor, outflow: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    mass = torch.where(mass + outflow < torch.finfo(mass.dtype).tiny, 1, mass)
    diagonal = mass + outflow
    return mass, diagonal, 1 / diagonal


def factorize(csr: Csr, terms: Csr, factors: Tensor, values: Tensor, weight: Tensor, inverse: Tensor) -> None:
    weight.copy_(row_sums(terms, values[terms.columns] * values[factors].prod(0)))
    inverse.copy_(1 / row_sums(csr, weight))


def tanh_flows(csr: Csr, weight: Tensor | None, h: Tensor) -> tuple[Tensor, Tensor]:
    flows = h.new_zeros(csr.rows, h.shape[1])
    squares = h.new_zeros(csr.rows, h.shape[1])
    for e, i, j in _pieces(csr, h):
        t = (h[i] - h[j]).tanh()
        weighted = t if weight is None else weight[e, None] * t
        add_rows(flows, i, weighted)
        add_rows(squares, i, weighted * t)
    return flows, squares


def tanh_flow_gradients(csr: Csr, weight: Tensor | None, h: Tensor, g: Tensor, a: Tensor, b: Tensor) -> Tensor:
    out = h.new_zeros(csr.rows, h.shape[1])
    a = a.expand(csr.rows, -1)
    b = b.expand(csr.rows, -1)
    for e, i, j in _pieces(csr, h):
        t = (h[i] - h[j]).tanh()
        slopes = (1 - t**2) * (g[i] - g[j] + a[i] * t + b[i])
        add_rows(out, i, slopes if weight is None else weight[e, None] * slopes)
    return out
