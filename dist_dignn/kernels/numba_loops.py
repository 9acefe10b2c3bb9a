"""The compiled loops of the Numba backend. ``Kernels`` has their formulas, ``simd`` their vocabulary.

Each loop takes ``spans``, the row at which each thread starts. A thread writes only its own rows and entries, so there
are no atomics, and the results do not depend on the number of threads.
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
def _weighted_sum(offsets: Array, columns: Array, weight: Array | None, x: Array, i: int, tile: int) -> Any:
    result = zeros(x)
    for e in between(offsets, i, i + 1):
        neighbor = neighbor_tile(x, columns, e, tile)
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
def aggregate(spans: Array, offsets: Array, columns: Array, weight: Array | None, x: Array, out: Array) -> None:
    for thread in prange(len(spans) - 1):
        for i in range(spans[thread], spans[thread + 1]):
            for tile in range(x.shape[1]):
                store(out, i, tile, _weighted_sum(offsets, columns, weight, x, i, tile))


@threaded
def relax(
    spans: Array,
    offsets: Array,
    columns: Array,
    weight: Array | None,
    z: Array,
    start: Array,
    scale: Array,
    omega: float,
    out: Array,
) -> None:
    for thread in prange(len(spans) - 1):
        for i in range(spans[thread], spans[thread + 1]):
            for tile in range(z.shape[1]):
                new = load(start, i, tile) + scale[i] * _weighted_sum(offsets, columns, weight, z, i, tile)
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
    spans: Array, offsets: Array, columns: Array, p: Array, q: Array, dots: Array, squares: Array
) -> None:
    for thread in prange(len(spans) - 1):
        for i in range(spans[thread], spans[thread + 1]):
            for tile in range(p.shape[1]):
                own_p = load(p, i, tile)
                own_q = load(q, i, tile)
                for e in between(offsets, i, i + 1):
                    # The expanded form |a|² − 2a·b + |b|² cancels in float32 when neighbors are alike.
                    difference = own_q - neighbor_tile(q, columns, e, tile)
                    dots[e] += total(own_p * neighbor_tile(p, columns, e, tile))
                    squares[e] += total(difference * difference)


@threaded
def score_gradients(
    spans: Array,
    offsets: Array,
    columns: Array,
    a: Array,
    b: Array,
    p: Array,
    q: Array,
    grad_p: Array,
    grad_q: Array,
) -> None:
    for thread in prange(len(spans) - 1):
        for i in range(spans[thread], spans[thread + 1]):
            for tile in range(p.shape[1]):
                own = load(q, i, tile)
                to_p = zeros(p)
                to_q = zeros(q)
                for e in between(offsets, i, i + 1):
                    to_p = to_p + a[e] * neighbor_tile(p, columns, e, tile)
                    to_q = to_q + b[e] * (own - neighbor_tile(q, columns, e, tile))
                store(grad_p, i, tile, to_p)
                store(grad_q, i, tile, to_q)


@threaded
def weight_gradients(spans: Array, offsets: Array, columns: Array, u: Array, z: Array, tied: bool, out: Array) -> None:
    share = out.dtype.type(0.5 if tied else 1)
    for thread in prange(len(spans) - 1):
        for i in range(spans[thread], spans[thread + 1]):
            for tile in range(z.shape[1]):
                own_u = load(u, i, tile)
                own_z = load(z, i, tile)
                for e in between(offsets, i, i + 1):
                    left = own_u - neighbor_tile(u, columns, e, tile) if tied else own_u
                    result = share * total(left * (neighbor_tile(z, columns, e, tile) - own_z))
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


@threaded
def dropout(affine: Array | None, x: Array, row_keys: Array, threshold: int, scale: Any, out: Array) -> None:
    zero = out.dtype.type(0)
    for i in prange(x.shape[0]):
        key = row_keys[i]
        for c in range(x.shape[1]):
            value = x[i, c] if affine is None else affine[0, c] + affine[1, c] * x[i, c]
            out[i, c] = value * scale if np.uint32(_bits(key, c)) >= np.uint32(threshold) else zero


@threaded
def sparse_dropout(
    offsets: Array, columns: Array, values: Array, row_keys: Array, threshold: int, scale: Any, out: Array
) -> None:
    zero = out.dtype.type(0)
    for i in prange(len(row_keys)):
        key = row_keys[i]
        for e in between(offsets, i, i + 1):
            out[e] = values[e] * scale if np.uint32(_bits(key, columns[e])) >= np.uint32(threshold) else zero
