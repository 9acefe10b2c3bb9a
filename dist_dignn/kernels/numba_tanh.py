"""The compiled loops of GIND's nonlinear diffusion. ``Kernels`` has their formulas."""

import numpy as np
from numba import njit, prange

from dist_dignn.jit import cached_njit
from dist_dignn.kernels.simd import FAST_MATH

Array = np.ndarray
_OPTIONS = {"fastmath": set(FAST_MATH), "error_model": "numpy", "nogil": True}
_threaded = cached_njit(parallel=True, **_OPTIONS)


@njit(forceinline=True, **_OPTIONS)
def _tanh(x: float, one: float) -> float:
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
                    t = _tanh(own[c] - other[c], one)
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
                    t = _tanh(own[c] - other[c], one)
                    result[c] += w * (one - t * t) * (own_g[c] - other_g[c] + slope[c] * t + shift[c])
