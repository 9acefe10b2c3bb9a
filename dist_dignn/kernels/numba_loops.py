"""The compiled loops of the Numba backend. ``Kernels`` has their formulas, ``simd`` their vocabulary.

Each loop takes ``spans``, the row at which each thread starts. A thread writes only its own rows and entries, so there
are no atomics, and the results do not depend on the number of threads.

A loop that takes ``bands`` passes over the rows so many times, and takes the next share of each row's entries. A row
lists its neighbors by id, so one pass gathers from about one band of the matrix, which stays in the core's own cache.
With ``None``, it makes one pass and prefetches.
"""

import math
from typing import Any

import numpy as np
from numba import njit, prange, types
from numba.extending import overload

from dist_dignn.jit import cached_njit
from dist_dignn.kernels import counter_rng
from dist_dignn.kernels.csr import DISTANCE_EPSILON
from dist_dignn.kernels.simd import FAST_MATH, load, prefetch, store, total, zeros

Array = np.ndarray
OPTIONS = {"fastmath": set(FAST_MATH), "error_model": "numpy", "nogil": True}
inlined = njit(forceinline=True, **OPTIONS)
threaded = cached_njit(parallel=True, **OPTIONS)
_bits = inlined(counter_rng.bits)

ROW_COST = 8
"""Starting a row costs as much as this many entries."""
LOOKAHEAD = 16
"""A neighbor's row is prefetched this many entries ahead."""
TANH_IS_ONE = 8.5


@cached_njit()
def balanced_spans(offsets: Array, threads: int) -> Array:
    """Cut the rows into ``threads`` spans of equal work."""
    rows = len(offsets) - 1
    spans = np.zeros(threads + 1, np.int64)
    for thread in range(1, threads + 1):
        share = (offsets[rows] + ROW_COST * rows) * thread // threads
        low = spans[thread - 1]
        high = rows
        while low < high:
            middle = (low + high) // 2
            if offsets[middle] + ROW_COST * middle < share:
                low = middle + 1
            else:
                high = middle
        spans[thread] = low
    return spans


@inlined
def between(offsets: Array, first: int, last: int) -> range:
    # Unsigned positions spare Numba's check for negative indices, which would block vectorization.
    return range(np.uint64(offsets[first]), np.uint64(offsets[last]))


@inlined
def neighbor_tile(x: Array, columns: Array, e: Any, tile: int) -> Any:
    """The tile of ``x`` that entry ``e`` names."""
    prefetch(x, columns[min(e + np.uint64(LOOKAHEAD), np.uint64(len(columns) - 1))], tile)
    return load(x, columns[e], tile)


@inlined
def _each_band(bands: int | None) -> range:
    return range(1 if bands is None else bands)


@inlined
def _in_band(offsets: Array, i: int, band: int, bands: int | None) -> range:
    first = np.uint64(offsets[i])
    count = np.uint64(offsets[i + 1]) - first
    parts = np.uint64(len(_each_band(bands)))
    return range(first + count * np.uint64(band) // parts, first + count * np.uint64(band + 1) // parts)


@inlined
def _band_tile(x: Array, columns: Array, e: Any, tile: int, bands: int | None) -> Any:
    """Within bands nothing is prefetched, since rows of the next band would evict this one's."""
    return neighbor_tile(x, columns, e, tile) if bands is None else load(x, columns[e], tile)


@inlined
def _weighted_sum(entries: range, columns: Array, weight: Array | None, x: Array, tile: int, bands: int | None) -> Any:
    result = zeros(x)
    for e in entries:
        neighbor = _band_tile(x, columns, e, tile, bands)
        result = result + (neighbor if weight is None else weight[e] * neighbor)
    return result


@cached_njit(parallel=True, nogil=True, fastmath={"reassoc"})
def row_sums(spans: Array, offsets: Array, weight: Array, out: Array) -> None:
    for thread in prange(len(spans) - 1):
        for i in range(spans[thread], spans[thread + 1]):
            result = 0.0
            for e in between(offsets, i, i + 1):
                result += weight[e]
            out[i] = result


@threaded
def take(values: Array, indices: Array, factor: Array | None, out: Array) -> None:
    for e in prange(len(indices)):
        value = values[np.uint64(indices[e])]
        out[e] = value if factor is None else value * factor[e]


@threaded
def aggregate(
    spans: Array, offsets: Array, columns: Array, bands: int | None, weight: Array | None, x: Array, out: Array
) -> None:
    for thread in prange(len(spans) - 1):
        for band in _each_band(bands):
            for i in range(spans[thread], spans[thread + 1]):
                entries = _in_band(offsets, i, band, bands)
                for tile in range(x.shape[1]):
                    part = _weighted_sum(entries, columns, weight, x, tile, bands)
                    store(out, i, tile, load(out, i, tile) + part if band else part)


@threaded
def relax(
    spans: Array,
    offsets: Array,
    columns: Array,
    bands: int | None,
    weight: Array | None,
    z: Array,
    start: Array,
    scale: Array,
    omega: float,
    out: Array,
) -> None:
    for thread in prange(len(spans) - 1):
        for band in _each_band(bands):
            for i in range(spans[thread], spans[thread + 1]):
                entries = _in_band(offsets, i, band, bands)
                for tile in range(z.shape[1]):
                    part = scale[i] * _weighted_sum(entries, columns, weight, z, tile, bands)
                    if band:
                        store(out, i, tile, load(out, i, tile) + omega * part)
                    else:
                        new = load(start, i, tile) + part
                        store(out, i, tile, new + (1 - omega) * (load(out, i, tile) - new))


def _tanh(x: Any) -> Any:
    """tanh of a number that is not negative, in its own precision."""
    return math.tanh(x)


@inlined
def tanh_fraction(x: Any) -> Any:
    """tanh up to ±``TANH_IS_ONE``, good to a few roundings of float32, for a number or a vector.

    The C library's is a call for each value. This is the [5/4] Padé fraction n/d of tanh(x/4), doubled twice by
    tanh 2y = 2nd / (n² + d²).
    """
    f = np.float32
    y = f(0.25) * x
    yy = y * y
    n = y * (f(945) + yy * (f(105) + yy))
    d = f(945) + yy * (f(420) + f(15) * yy)
    n, d = (n + n) * d, n * n + d * d
    return (n + n) * d / (n * n + d * d)


def _tanh_float32(x: Any) -> Any:
    return np.float32(1) if x > np.float32(TANH_IS_ONE) else tanh_fraction(x)


@overload(_tanh, jit_options={"forceinline": True, **OPTIONS})
def _tanh_for(x: Any) -> Any:
    return _tanh_float32 if x == types.float32 else _tanh


@inlined
def _scores_from_measures(entries: range, dots: Array, squares: Array, scores: Array) -> None:
    """Write the scores, and replace each dot product and squared distance by its slope."""
    real = scores.dtype.type
    for e in entries:
        dot = dots[e]
        distance = np.sqrt(squares[e])
        inverse = real(1) / (distance + real(DISTANCE_EPSILON))
        aligned = _tanh(abs(dot))
        near = _tanh(inverse)
        scores[e] = aligned * near
        dots[e] = (real(dot > 0) - real(dot < 0)) * (real(1) - aligned * aligned) * near
        squares[e] = aligned * (near * near - real(1)) * inverse * inverse / distance if near < 1 else real(0)


@threaded
def edge_scores(entry_spans: Array, dots: Array, squares: Array, scores: Array) -> None:
    for thread in prange(len(entry_spans) - 1):
        _scores_from_measures(between(entry_spans, thread, thread + 1), dots, squares, scores)


@threaded
def measure_edges(
    spans: Array, offsets: Array, columns: Array, bands: int | None, p: Array, q: Array, dots: Array, squares: Array
) -> None:
    for thread in prange(len(spans) - 1):
        for band in _each_band(bands):
            for i in range(spans[thread], spans[thread + 1]):
                entries = _in_band(offsets, i, band, bands)
                for tile in range(p.shape[1]):
                    own_p = load(p, i, tile)
                    own_q = load(q, i, tile)
                    for e in entries:
                        # The expanded form |a|² − 2a·b + |b|² cancels in float32 when neighbors are alike.
                        difference = own_q - _band_tile(q, columns, e, tile, bands)
                        dots[e] += total(own_p * _band_tile(p, columns, e, tile, bands))
                        squares[e] += total(difference * difference)


@threaded
def difference_sums(
    spans: Array, offsets: Array, columns: Array, bands: int | None, weight: Array, x: Array, out: Array
) -> None:
    """``out_i = Σ_j w_ij (x_i − x_j)``."""
    for thread in prange(len(spans) - 1):
        for band in _each_band(bands):
            for i in range(spans[thread], spans[thread + 1]):
                entries = _in_band(offsets, i, band, bands)
                for tile in range(x.shape[1]):
                    own = load(x, i, tile)
                    result = load(out, i, tile) if band else zeros(x)
                    for e in entries:
                        result = result + weight[e] * (own - _band_tile(x, columns, e, tile, bands))
                    store(out, i, tile, result)


@threaded
def weight_gradients(
    spans: Array, offsets: Array, columns: Array, bands: int | None, u: Array, z: Array, tied: bool, out: Array
) -> None:
    share = out.dtype.type(0.5 if tied else 1)
    for thread in prange(len(spans) - 1):
        for band in _each_band(bands):
            for i in range(spans[thread], spans[thread + 1]):
                entries = _in_band(offsets, i, band, bands)
                for tile in range(z.shape[1]):
                    own_u = load(u, i, tile)
                    own_z = load(z, i, tile)
                    for e in entries:
                        left = own_u - _band_tile(u, columns, e, tile, bands) if tied else own_u
                        result = share * total(left * (_band_tile(z, columns, e, tile, bands) - own_z))
                        out[e] = out[e] + result if tile else result


@threaded
def column_sums(a: Array, b: Array, out: Array) -> None:
    """``out[k]`` receives the sums of the k-th of ``len(out)`` chunks of rows."""
    rows, channels = a.shape
    for k in prange(len(out)):
        sums = np.zeros(channels)
        products = np.zeros(channels)
        for i in range(np.uint64(k * rows // len(out)), np.uint64((k + 1) * rows // len(out))):
            for c in range(channels):
                value = np.float64(a[i, c])
                sums[c] += value
                products[c] += value * b[i, c]
        for c in range(channels):
            out[k, 0, c] = sums[c]
            out[k, 1, c] = products[c]


@inlined
def _row_key(name: tuple[int, int], node: int) -> Any:
    """``counter_rng.row_keys``, from the low and the high word of the name."""
    return np.uint32(_bits(name[1], _bits(name[0], node)))


@inlined
def _is_kept(key: Any, channel: Any, threshold: int) -> np.bool_:
    """``counter_rng.bits(key, channel) >= threshold``, in 32-bit words, of which a register holds twice as many."""
    word = np.uint32
    h = word(key + word(word(channel) * word(0x9E3779B9)))
    h = word(word(h ^ word(h >> word(16))) * word(0x85EBCA6B))
    h = word(word(h ^ word(h >> word(13))) * word(0xC2B2AE35))
    return word(h ^ word(h >> word(16))) >= word(threshold)


@threaded
def dropout(
    affine: Array | None, x: Array, name: tuple[int, int], ids: Array, threshold: int, scale: Any, out: Array
) -> None:
    zero = out.dtype.type(0)
    for i in prange(x.shape[0]):
        key = _row_key(name, ids[i])
        for c in range(x.shape[1]):
            value = x[i, c] if affine is None else affine[0, c] + affine[1, c] * x[i, c]
            out[i, c] = value * scale if _is_kept(key, c, threshold) else zero


@threaded
def sparse_dropout(
    offsets: Array,
    columns: Array,
    values: Array,
    name: tuple[int, int],
    ids: Array,
    threshold: int,
    scale: Any,
    out: Array,
) -> None:
    zero = out.dtype.type(0)
    for i in prange(len(ids)):
        key = _row_key(name, ids[i])
        for e in between(offsets, i, i + 1):
            out[e] = values[e] * scale if _is_kept(key, columns[e], threshold) else zero
