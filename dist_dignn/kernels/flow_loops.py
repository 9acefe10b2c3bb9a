"""The compiled loops of GIND, in the manner of ``numba_loops``. After changing that file, touch this one."""

from typing import Any

import numpy as np
from numba import prange, types
from numba.extending import overload

from dist_dignn.kernels.numba_loops import (
    OPTIONS,
    TANH_IS_ONE,
    Array,
    between,
    inlined,
    neighbor_tile,
    tanh_fraction,
    threaded,
)
from dist_dignn.kernels.simd import clamp, load, sqrt, store, total, zeros


def _tanh(x: Any) -> Any:
    """Compute tanh of a SIMD vector, exact to the rounding of float64."""
    # Lambert's continued fraction at x / 16, as p / q; then tanh 2y = 2 tanh y / (1 + tanh² y), four times.
    y = (1 / 16) * clamp(x, -20, 20)
    s = y * y
    p = y * (1 + s * (7 / 51 + s * (1 / 255 + s * (2 / 69615 + (1 / 34459425) * s))))
    q = 1 + s * (8 / 17 + s * (7 / 255 + s * (4 / 9945 + (1 / 765765) * s)))
    for _ in range(4):
        p, q = (p + p) * q, p * p + q * q
    return p / q


def _tanh_float32(x: Any) -> Any:
    return tanh_fraction(clamp(x, -TANH_IS_ONE, TANH_IS_ONE))


@overload(_tanh, jit_options={"forceinline": True, **OPTIONS})
def _tanh_for(x: Any) -> Any:
    return _tanh_float32 if x.scalar == types.float32 else _tanh


@threaded
def tanh_flows(
    spans: Array, offsets: Array, columns: Array, weight: Array | None, h: Array, flows: Array, squares: Array
) -> None:
    for thread in prange(len(spans) - 1):
        for i in range(spans[thread], spans[thread + 1]):
            for tile in range(h.shape[1]):
                own = load(h, i, tile)
                flow = zeros(h)
                square = zeros(h)
                for e in between(offsets, i, i + 1):
                    t = _tanh(own - neighbor_tile(h, columns, e, tile))
                    weighted = t if weight is None else weight[e] * t
                    flow = flow + weighted
                    square = square + weighted * t
                store(flows, i, tile, flow)
                store(squares, i, tile, square)


@threaded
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
        for i in range(spans[thread], spans[thread + 1]):
            for tile in range(h.shape[1]):
                own = load(h, i, tile)
                slope = load(a, min(i, len(a) - 1), tile)
                result = zeros(h)
                own_g = load(g, i, tile) + load(b, min(i, len(b) - 1), tile)
                for e in between(offsets, i, i + 1):
                    t = _tanh(own - neighbor_tile(h, columns, e, tile))
                    term = (1 - t * t) * (own_g - neighbor_tile(g, columns, e, tile) + slope * t)
                    result = result + (term if weight is None else weight[e] * term)
                store(out, i, tile, result)


@inlined
def _two_products(x: Array, i: int, j: int, matrix: Array, tile: int) -> Any:
    """A tile of rows i and j of ``x @ matrix``. One row alone would leave the processor waiting for each sum."""
    first = zeros(matrix)
    second = zeros(matrix)
    for c in range(np.uint64(len(matrix))):
        row = load(matrix, c, tile)
        first = first + x[np.uint64(i), c] * row
        second = second + x[np.uint64(j), c] * row
    return first, second


@inlined
def _normalized_flows(
    edges: range,
    ends: Array,
    weight: Array | None,
    first: int,
    tied: bool,
    entries: float,
    epsilon: float,
    gain: Array,
    h: Array,
    flow: Array,
) -> None:
    """Compute the flows of one graph, whose rows start at ``first`` in ``ends``, and at 0 in ``h`` and ``flow``."""
    for tile in range(h.shape[1]):
        sums = zeros(h)
        square = zeros(h)
        for i in range(len(flow)):
            store(flow, i, tile, sums)
        for e in edges:
            i = ends[0, e] - first
            j = ends[1, e] - first
            t = _tanh(load(h, i, tile) - load(h, j, tile))
            weighted = t if weight is None else weight[e] * t
            store(flow, i, tile, load(flow, i, tile) + weighted)
            store(flow, j, tile, load(flow, j, tile) - weighted)
            sums = sums + weighted
            square = square + weighted * t
        # A tied edge stands for two entries, whose values cancel.
        mean = ((1 - tied) / entries) * sums
        variance = clamp(((1 + tied) / entries) * square - mean * mean, 0, np.inf)
        scale = (1 + tied) * load(gain, 0, tile) / sqrt(epsilon + variance)
        for i in range(len(flow)):
            store(flow, i, tile, scale * load(flow, i, tile))


@threaded
def iterate_graphs(
    spans: Array,
    starts: Array,
    offsets: Array,
    ends: Array,
    weight: Array | None,
    tied: bool,
    entries: Array,
    n: Array,
    sources: tuple[Array, ...],
    matrices: Array,
    gains: Array,
    alpha: float,
    epsilon: float,
    scratch: Array,
    flow_values: Array,
    before: Array,
    z: Array,
    z_values: Array,
    squares: Array,
) -> None:
    """Make z of ``before`` by every block, a graph at a time, so that all of its values stay in the cache.

    ``spans`` are of graphs, and graph g has the rows from ``starts[g]``. ``matrices[block]`` holds Kᵀ and K, and
    ``scratch[thread]`` h and the flow. The ``values`` are ``scratch`` and ``z`` again, not cut into tiles.
    ``squares[g]`` receives the squared lengths of the graph's step and of its z.
    """
    for thread in prange(len(spans) - 1):
        h = scratch[thread, 0]
        flow = scratch[thread, 1]
        flows = flow_values[thread, 1]
        for graph in range(spans[thread], spans[thread + 1]):
            first = starts[graph]
            last = starts[graph + 1]
            for i in range(first, last):
                for tile in range(z.shape[1]):
                    store(z, i, tile, load(before, i, tile))
            for block in range(len(matrices)):
                source = sources[block]
                transposed = matrices[block, 0]
                matrix = matrices[block, 1]
                for i in range(first, last, 2):
                    j = min(i + 1, last - 1)
                    for tile in range(z.shape[1]):
                        of_i, of_j = _two_products(z_values, i, j, transposed, tile)
                        store(h, i - first, tile, load(source, i, tile) + n[i] * of_i)
                        store(h, j - first, tile, load(source, j, tile) + n[j] * of_j)
                edges = between(offsets, first, last)
                gain = gains[block : block + 1]
                own = flow[: last - first]
                _normalized_flows(edges, ends, weight, first, tied, entries[graph], epsilon, gain, h, own)
                for i in range(first, last, 2):
                    j = min(i + 1, last - 1)
                    for tile in range(z.shape[1]):
                        of_i, of_j = _two_products(flows, i - first, j - first, matrix, tile)
                        z_i = load(z, i, tile)
                        z_j = load(z, j, tile)
                        store(z, i, tile, (1 - alpha) * z_i - (alpha * n[i]) * of_i)
                        store(z, j, tile, (1 - alpha) * z_j - (alpha * n[j]) * of_j)
            moved = zeros(z)
            size = zeros(z)
            for i in range(first, last):
                for tile in range(z.shape[1]):
                    new = load(z, i, tile)
                    step = new - load(before, i, tile)
                    moved = moved + step * step
                    size = size + new * new
            squares[graph, 0] = total(moved)
            squares[graph, 1] = total(size)
