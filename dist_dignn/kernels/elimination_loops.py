"""The compiled loops of ``solvers/elimination.py``. ``EliminationOrder`` describes their arguments."""

import numpy as np

from dist_dignn.jit import cached_njit
from dist_dignn.kernels.simd import FAST_MATH, load, store

Array = np.ndarray
_compiled = cached_njit(fastmath=set(FAST_MATH), error_model="numpy", nogil=True)


@_compiled
def factorize(
    pivots: Array,
    offsets: Array,
    neighbors: Array,
    weight: Array,
    inverse: Array,
    mass: Array,
    pair_slots: Array,
    entries: Array,
    entry_slots: Array,
    given: Array | None,
) -> None:
    """Compute, in place, the pivots' inverse diagonal, their weights divided by it, and the core's weights and mass."""
    for k in range(len(entries)):
        weight[np.uint64(entry_slots[k])] += 1 if given is None else given[np.uint64(entries[k])]
    pair = np.uint64(0)
    one = np.uint64(1)
    for k in range(len(pivots)):
        first = np.uint64(offsets[k])
        last = np.uint64(offsets[k + 1])
        own = mass[pivots[k]]
        diagonal = own
        for e in range(first, last):
            diagonal += weight[e]
        inverse[k] = 1 / diagonal
        for e in range(first, last):
            weight[e] = share = weight[e] * inverse[k]
            mass[np.uint64(neighbors[e])] += share * own
            for other in range(e + one, last):
                weight[np.uint64(pair_slots[pair])] += share * weight[other]
                pair += one


@_compiled
def substitute_forward(
    pivots: Array, offsets: Array, neighbors: Array, weight: Array, inverse: Array, z: Array
) -> None:
    for k in range(len(pivots)):
        for tile in range(z.shape[1]):
            own = load(z, pivots[k], tile)
            for e in range(np.uint64(offsets[k]), np.uint64(offsets[k + 1])):
                store(z, neighbors[e], tile, load(z, neighbors[e], tile) + weight[e] * own)
            store(z, pivots[k], tile, inverse[k] * own)


@_compiled
def substitute_back(pivots: Array, offsets: Array, neighbors: Array, weight: Array, z: Array) -> None:
    for k in range(len(pivots) - 1, -1, -1):
        for tile in range(z.shape[1]):
            result = load(z, pivots[k], tile)
            for e in range(np.uint64(offsets[k]), np.uint64(offsets[k + 1])):
                result = result + weight[e] * load(z, neighbors[e], tile)
            store(z, pivots[k], tile, result)
