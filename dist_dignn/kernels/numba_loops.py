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
_OPTIONS = {"fastmath": set(FAST_MATH), "error_model": "numpy", "nogil": True}
_inlined = njit(forceinline=True, **_OPTIONS)
_threaded = cached_njit(parallel=True, **_OPTIONS)
_bits = _inlined(counter_rng.bits)

ROW_COST = 8
"""What starting a row costs, in entries."""
LOOKAHEAD = 16
"""How many entries ahead a neighbor's row is asked for."""


@cached_njit()
def balanced_spans(offsets: Array, threads: int) -> Array:
    """Cut the rows into ``threads`` spans of equal work."""
    rows = len(offsets) - 1
    spans = np.zeros(threads + 1, np.int64)
    for thread in range(1, threads + 1):
        share = (offsets[rows] + ROW_COST * rows) * thread // threads
        low, high = spans[thread - 1], rows
        while low < high:
            middle = (low + high) // 2
            if offsets[middle] + ROW_COST * middle < share:
                low = middle + 1
            else:
                high = middle
        spans[thread] = low
    return spans


@_inlined
def _between(offsets: Array, first: int, last: int) -> range:
    # Unsigned positions spare Numba's check for negative indices, which would block vectorization.
    return range(np.uint64(offsets[first]), np.uint64(offsets[last]))


@_inlined
def _neighbor(x: Array, columns: Array, e: Any, tile: int) -> Any:
    """The tile of ``x`` that entry ``e`` names."""
    prefetch(x, columns[min(e + np.uint64(LOOKAHEAD), np.uint64(len(columns) - 1))], tile)
    return load(x, columns[e], tile)


@_inlined
def _weighted_sum(offsets: Array, columns: Array, weight: Array | None, x: Array, i: int, tile: int) -> Any:
    result = zeros(x)
    for e in _between(offsets, i, i + 1):
        neighbor = _neighbor(x, columns, e, tile)
        result = result + (neighbor if weight is None else weight[e] * neighbor)
    return result


@cached_njit(parallel=True, nogil=True, fastmath={"reassoc"})
def row_sums(spans: Array, offsets: Array, weight: Array, out: Array) -> None:
    for thread in prange(len(spans) - 1):
        for i in range(spans[thread], spans[thread + 1]):
            result = 0.0
            for e in _between(offsets, i, i + 1):
                result += weight[e]
            out[i] = result


@_threaded
def take(values: Array, places: Array, factor: Array | None, out: Array) -> None:
    for e in prange(len(places)):
        value = values[np.uint64(places[e])]
        out[e] = value if factor is None else value * factor[e]


@_threaded
def aggregate(spans: Array, offsets: Array, columns: Array, weight: Array | None, x: Array, out: Array) -> None:
    for thread in prange(len(spans) - 1):
        for i in range(spans[thread], spans[thread + 1]):
            for tile in range(x.shape[1]):
                store(out, i, tile, _weighted_sum(offsets, columns, weight, x, i, tile))


@_threaded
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


def _tanh_float32(x: Any) -> Any:
    # The C library's tanh is a call for each edge, dearer than the rest of the score. This one vectorizes: the [5/4]
    # Padé fraction n/d of tanh(x/4), doubled twice by tanh 2y = 2nd / (n² + d²). It is good to a few roundings.
    f = np.float32
    y = x * f(0.25)
    yy = y * y
    n, d = y * (f(945) + yy * (f(105) + yy)), f(945) + yy * (f(420) + f(15) * yy)
    n, d = f(2) * n * d, n * n + d * d
    return f(1) if x > f(8.5) else f(2) * n * d / (n * n + d * d)


@overload(_tanh, jit_options={"forceinline": True, **_OPTIONS})
def _tanh_for(x: Any) -> Any:
    return _tanh_float32 if x == types.float32 else _tanh


@_inlined
def _scores_from_measures(entries: range, dots: Array, squares: Array, scores: Array) -> None:
    """Write the scores, and replace each dot product and squared distance by its slope."""
    real = scores.dtype.type
    for e in entries:
        dot, distance = dots[e], np.sqrt(squares[e])
        inverse = real(1) / (distance + real(DISTANCE_EPSILON))
        aligned, near = _tanh(abs(dot)), _tanh(inverse)
        scores[e] = aligned * near
        dots[e] = (real(dot > 0) - real(dot < 0)) * (real(1) - aligned * aligned) * near
        squares[e] = aligned * (near * near - real(1)) * inverse * inverse / distance if near < 1 else real(0)


@_threaded
def edge_scores(entry_spans: Array, dots: Array, squares: Array, scores: Array) -> None:
    for thread in prange(len(entry_spans) - 1):
        _scores_from_measures(_between(entry_spans, thread, thread + 1), dots, squares, scores)


@_threaded
def measure_edges(
    spans: Array, offsets: Array, columns: Array, p: Array, q: Array, dots: Array, squares: Array
) -> None:
    for thread in prange(len(spans) - 1):
        for i in range(spans[thread], spans[thread + 1]):
            for tile in range(p.shape[1]):
                own_p, own_q = load(p, i, tile), load(q, i, tile)
                for e in _between(offsets, i, i + 1):
                    # The expanded form |a|² − 2a·b + |b|² cancels in float32 when neighbors are alike.
                    difference = own_q - _neighbor(q, columns, e, tile)
                    dots[e] += total(own_p * _neighbor(p, columns, e, tile))
                    squares[e] += total(difference * difference)


@_threaded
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
                own, to_p, to_q = load(q, i, tile), zeros(p), zeros(q)
                for e in _between(offsets, i, i + 1):
                    to_p = to_p + a[e] * _neighbor(p, columns, e, tile)
                    to_q = to_q + b[e] * (own - _neighbor(q, columns, e, tile))
                store(grad_p, i, tile, to_p)
                store(grad_q, i, tile, to_q)


@_threaded
def weight_gradients(spans: Array, offsets: Array, columns: Array, u: Array, z: Array, tied: bool, out: Array) -> None:
    share = out.dtype.type(0.5 if tied else 1)
    for thread in prange(len(spans) - 1):
        for i in range(spans[thread], spans[thread + 1]):
            for tile in range(z.shape[1]):
                own_u, own_z = load(u, i, tile), load(z, i, tile)
                for e in _between(offsets, i, i + 1):
                    left = own_u - _neighbor(u, columns, e, tile) if tied else own_u
                    result = share * total(left * (_neighbor(z, columns, e, tile) - own_z))
                    out[e] = out[e] + result if tile else result


@_inlined
def _signed_tanh(x: float, one: float) -> float:
    """Exact to rounding, in plain arithmetic that vectorizes. ``one`` gives the constants the type of ``x``."""
    kind = type(one)
    # Lambert's continued fraction at x / 16, as p / q; then tanh 2y = 2 tanh y / (1 + tanh² y), four times.
    y = min(max(x, kind(-20)), kind(20)) * kind(1 / 16)
    s = y * y
    p = y * (one + s * (kind(7 / 51) + s * (kind(1 / 255) + s * (kind(2 / 69615) + s * kind(1 / 34459425)))))
    q = one + s * (kind(8 / 17) + s * (kind(7 / 255) + s * (kind(4 / 9945) + s * kind(1 / 765765))))
    for _ in range(4):
        p, q = (p + p) * q, p * p + q * q
    return p / q


@_threaded
def tanh_flows(
    spans: Array, offsets: Array, columns: Array, weight: Array | None, h: Array, flows: Array, squares: Array
) -> None:
    for thread in prange(len(spans) - 1):
        one = h.dtype.type(1)
        for i in range(spans[thread], spans[thread + 1]):
            own, flow, square = h[i], flows[i], squares[i]
            for e in range(offsets[i], offsets[i + 1]):
                other, w = h[columns[e]], one if weight is None else weight[e]
                for c in range(len(own)):
                    t = _signed_tanh(own[c] - other[c], one)
                    flow[c] += w * t
                    square[c] += w * t * t


@_threaded
def tanh_flow_gradients(
    spans: Array,
    offsets: Array,
    columns: Array,
    weight: Array | None,
    h: Array,
    g: Array,
    a: Array,
    b: Array,
    out: Array,
) -> None:
    for thread in prange(len(spans) - 1):
        one = h.dtype.type(1)
        for i in range(spans[thread], spans[thread + 1]):
            own, own_g, result, slope, shift = h[i], g[i], out[i], a[min(i, len(a) - 1)], b[min(i, len(b) - 1)]
            for e in range(offsets[i], offsets[i + 1]):
                other, other_g, w = h[columns[e]], g[columns[e]], one if weight is None else weight[e]
                for c in range(len(own)):
                    t = _signed_tanh(own[c] - other[c], one)
                    result[c] += w * (one - t * t) * (own_g[c] - other_g[c] + slope[c] * t + shift[c])


@_threaded
def column_sums(a: Array, b: Array, out: Array) -> None:
    """``out[k]`` receives the sums of the k-th of ``len(out)`` chunks of rows."""
    rows, channels = a.shape
    for k in prange(len(out)):
        sums, products = np.zeros(channels), np.zeros(channels)
        for i in range(np.uint64(k * rows // len(out)), np.uint64((k + 1) * rows // len(out))):
            for c in range(channels):
                value = np.float64(a[i, c])
                sums[c] += value
                products[c] += value * b[i, c]
        for c in range(channels):
            out[k, 0, c], out[k, 1, c] = sums[c], products[c]


@_threaded
def dropout(affine: Array | None, x: Array, row_keys: Array, threshold: int, scale: Any, out: Array) -> None:
    zero = out.dtype.type(0)
    for i in prange(x.shape[0]):
        key = row_keys[i]
        for c in range(x.shape[1]):
            value = x[i, c] if affine is None else affine[0, c] + affine[1, c] * x[i, c]
            out[i, c] = value * scale if np.uint32(_bits(key, c)) >= np.uint32(threshold) else zero


@_threaded
def sparse_dropout(
    offsets: Array, columns: Array, values: Array, row_keys: Array, threshold: int, scale: Any, out: Array
) -> None:
    zero = out.dtype.type(0)
    for i in prange(len(row_keys)):
        key = row_keys[i]
        for e in _between(offsets, i, i + 1):
            out[e] = values[e] * scale if np.uint32(_bits(key, columns[e])) >= np.uint32(threshold) else zero
