"""The CPU kernels: tensors in and out, around the loops of ``numba_loops``. They use as many threads as PyTorch."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numba
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dist_dignn.kernels import batch_norm, counter_rng, flow_loops
from dist_dignn.kernels import numba_loops as loops
from dist_dignn.kernels.counter_rng import RowKeys
from dist_dignn.kernels.csr import Csr
from dist_dignn.kernels.simd import NARROWEST_TILE, as_tiles
from dist_dignn.kernels.torch_backend import choose_rows, diagonals, factorize, mass_shares, norm_gradients  # noqa: F401

ROW_CHUNKS = 32
"""Column sums are taken in this many pieces, whatever the number of threads, so that they always round alike."""
BAND_BYTES = 5 * 2**18
"""What a core's own cache holds of a matrix, beside the streams that pass through it."""
LEAST_CACHE_KIB = 2048
"""With a smaller cache of its own, a core is faster in one pass, with prefetches from the shared one."""
CACHE_SIZE = Path("/sys/devices/system/cpu/cpu0/cache/index2/size")
SHORTEST_RUN = 8
"""The entries that a row must have in each band, on average, to pay for starting it again."""


def use_threads() -> int:
    wanted = torch.get_num_threads()
    threads = min(wanted, numba.config.NUMBA_NUM_THREADS)
    numba.set_num_threads(threads)
    # The two libraries share one OpenMP runtime, whose thread count Numba resets as it starts.
    if torch.get_num_threads() != wanted:
        torch.set_num_threads(wanted)
    return threads


def _pattern(csr: Csr) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    offsets = csr.offsets.numpy()
    return loops.balanced_spans(offsets, use_threads()), offsets, csr.columns.numpy()


@cache
def _cache_holds_a_band() -> bool:
    return CACHE_SIZE.exists() and int(CACHE_SIZE.read_text().rstrip("K\n")) >= LEAST_CACHE_KIB


def band_count(csr: Csr, *gathered: Tensor) -> int | None:
    """The bands that bring the ``gathered`` matrices near ``BAND_BYTES``; nothing, if the rows are too short."""
    if not _cache_holds_a_band():
        return None
    wanted = max(-(-sum(matrix.nbytes for matrix in gathered) // BAND_BYTES), 1)
    most = max(csr.entries // (SHORTEST_RUN * max(csr.rows, 1)), 1)
    return min(wanted, most) if wanted <= 2 * most else None


def _banded(csr: Csr, *gathered: Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray, int | None]:
    return *_pattern(csr), band_count(csr, *gathered)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


def _optional(tensor: Tensor | None) -> np.ndarray | None:
    return None if tensor is None else _array(tensor)


def padded(x: Tensor) -> Tensor:
    """``x``, with zero channels added up to a whole number of tiles."""
    missing = -x.shape[1] % NARROWEST_TILE
    return F.pad(x.detach(), (0, missing)) if missing else x.detach().contiguous()


def _tiles(x: Tensor) -> np.ndarray:
    return as_tiles(padded(x).numpy())


def _output(csr: Csr, like: Tensor) -> Tensor:
    return like.new_empty(csr.rows, like.shape[1] + -like.shape[1] % NARROWEST_TILE)


def row_sums(csr: Csr, weight: Tensor) -> Tensor:
    out = weight.new_empty(csr.rows)
    spans, offsets, _ = _pattern(csr)
    loops.row_sums(spans, offsets, _array(weight), out.numpy())
    return out


def take(values: Tensor, indices: Tensor, factor: Tensor | None = None) -> Tensor:
    use_threads()
    out = values.new_empty(len(indices))
    loops.take(_array(values), _array(indices), _optional(factor), out.numpy())
    return out


def aggregate(csr: Csr, weight: Tensor | None, x: Tensor) -> Tensor:
    out = _output(csr, x)
    loops.aggregate(*_banded(csr, x), _optional(weight), _tiles(x), _tiles(out))
    return out if out.shape[1] == x.shape[1] else out[:, : x.shape[1]].clone()


def relax(csr: Csr, weight: Tensor | None, z: Tensor, start: Tensor, scale: Tensor, omega: float, out: Tensor) -> None:
    target = padded(out)
    loops.relax(*_banded(csr, z), _optional(weight), _tiles(z), _tiles(start), _array(scale), omega, _tiles(target))
    if target.data_ptr() != out.data_ptr():
        out.copy_(target[:, : out.shape[1]])


def measure_edges(csr: Csr, p: Tensor, q: Tensor, measures: Tensor) -> None:
    loops.measure_edges(*_banded(csr, p, q), _tiles(p), _tiles(q), *measures.numpy())


def edge_scores(measures: Tensor) -> Tensor:
    scores = torch.empty_like(measures[0])
    loops.edge_scores(
        np.linspace(0, len(scores), use_threads() + 1).astype(np.int64), *measures.numpy(), scores.numpy()
    )
    return scores


def score_gradients(csr: Csr, a: Tensor, b: Tensor, p: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
    grad_q = _output(csr, q)
    loops.difference_sums(*_banded(csr, q), _array(b), _tiles(q), _tiles(grad_q))
    return aggregate(csr, a, p), grad_q[:, : q.shape[1]]


def weight_gradients(csr: Csr, u: Tensor, z: Tensor, tied: bool) -> Tensor:
    out = z.new_empty(csr.entries)
    gathered = (u, z) if tied else (z,)
    loops.weight_gradients(*_banded(csr, *gathered), _tiles(u), _tiles(z), tied, out.numpy())
    return out


def column_sums(a: Tensor, b: Tensor) -> Tensor:
    use_threads()
    partial_sums = torch.empty(ROW_CHUNKS, 2, a.shape[1], dtype=torch.float64)
    loops.column_sums(_array(a), _array(b), partial_sums.numpy())
    return partial_sums.sum(0)


def _drop(
    loop: Callable[..., None], more: list[Tensor | None], values: Tensor, row_keys: RowKeys, rate: float
) -> Tensor:
    use_threads()
    source = _array(values)
    out = values.new_empty(values.shape)
    scale = source.dtype.type(1 / (1 - rate))
    name = row_keys.name & counter_rng.WORD, row_keys.name >> 32
    loop(*map(_optional, more), source, name, _array(row_keys.ids), counter_rng.threshold(rate), scale, out.numpy())
    return out


def dropout(x: Tensor, row_keys: RowKeys, rate: float, affine: Tensor | None = None) -> Tensor:
    return _drop(loops.dropout, [affine], x, row_keys, rate)


def sparse_dropout(csr: Csr, values: Tensor, row_keys: RowKeys, rate: float) -> Tensor:
    return _drop(loops.sparse_dropout, [csr.offsets, csr.columns], values, row_keys, rate)


moments = partial(batch_norm.moments, column_sums)
normalize = partial(batch_norm.normalize, dropout)


def tanh_flows(csr: Csr, weight: Tensor | None, h: Tensor) -> tuple[Tensor, Tensor]:
    flows = _output(csr, h)
    squares = _output(csr, h)
    flow_loops.tanh_flows(*_pattern(csr), _optional(weight), *map(_tiles, (h, flows, squares)))
    return flows[:, : h.shape[1]].contiguous(), squares[:, : h.shape[1]]


def tanh_flow_gradients(csr: Csr, weight: Tensor | None, h: Tensor, g: Tensor, a: Tensor, b: Tensor) -> Tensor:
    out = _output(csr, h)
    flow_loops.tanh_flow_gradients(*_pattern(csr), _optional(weight), *map(_tiles, (h, g, a, b, out)))
    return out[:, : h.shape[1]].contiguous()
