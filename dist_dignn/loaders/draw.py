"""The compiled heart of the sampler. It releases the GIL, so it runs beside training."""

import numpy as np
from numba import njit

from dist_dignn.jit import cached_njit
from dist_dignn.kernels import counter_rng

_bits = njit(counter_rng.bits)


@cached_njit(nogil=True)
def draw_entries(starts: np.ndarray, degrees: np.ndarray, counts: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """For each row, ``counts`` of its ``degrees`` entries, uniformly and without replacement (Floyd's algorithm).

    The choice depends only on the row's key and on its order of entries, which is the same in every partition.
    """
    entries = np.empty(counts.sum(), np.int64)
    taken = np.zeros(degrees.max() if len(degrees) else 0, np.bool_)
    end = 0
    for row in range(len(starts)):
        degree = degrees[row]
        count = counts[row]
        first = end
        for last in range(degree - count, degree):
            index = last if count == degree else _bits(keys[row], last) * (last + 1) >> 32
            index = last if taken[index] else index
            taken[index] = True
            entries[end] = starts[row] + index
            end += 1
        for entry in entries[first:end]:
            taken[entry - starts[row]] = False
    return entries


@cached_njit(nogil=True)
def _mark(nodes: np.ndarray, seen: np.ndarray, new: np.ndarray) -> int:
    count = 0
    for node in nodes:
        if not seen[node]:
            seen[node] = True
            new[count] = node
            count += 1
    return count


def mark_unseen(nodes: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The distinct ``nodes`` that were not ``seen`` before this call, ascending."""
    new = np.empty(len(nodes), np.int64)
    return np.sort(new[: _mark(nodes, seen, new)])
