"""The compiled heart of the sampler. It releases the GIL, so it runs beside training."""

import numpy as np
from numba import njit

from dist_dignn.jit import cached_njit
from dist_dignn.kernels import counter_rng
from dist_dignn.kernels.simd import prefetch_row

_bits = njit(counter_rng.bits)
LOOKAHEAD = 8
"""A row of features is prefetched this many entries ahead."""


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
def draw_hop(
    offsets: np.ndarray, neighbors: np.ndarray, rows: np.ndarray, keys: np.ndarray, fanout: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Draw up to ``fanout`` neighbors for each of ``rows``, or all of them if it is negative.

    Returns:
        Each row's number of draws; and for each draw its neighbor, its row's degree over that number, and its entry.
    """
    starts = offsets[rows]
    degrees = offsets[rows + 1] - starts
    counts = degrees if fanout < 0 else np.minimum(degrees, fanout)
    entries = draw_entries(starts, degrees, counts, keys)
    return counts, neighbors[entries], np.repeat(degrees / np.maximum(counts, 1), counts), entries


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


@cached_njit(nogil=True)
def sum_rows(
    counts: np.ndarray, columns: np.ndarray, weights: np.ndarray, own: np.ndarray, fetched: np.ndarray
) -> np.ndarray:
    """Sum the weighted rows that each of ``counts`` entries name, straight from where they lie.

    Args:
        columns: (entries,), indices into ``own``, and past its end into ``fetched``.
        own: (nodes, features), which may be mapped from a file.
        fetched: (halo, features).

    Returns:
        (len(counts), features).
    """
    sums = np.zeros((len(counts), own.shape[1]), own.dtype)
    entry = 0
    for row in range(len(counts)):
        total = sums[row]
        for _ in range(counts[row]):
            ahead = columns[min(entry + LOOKAHEAD, len(columns) - 1)]
            if ahead < len(own):
                prefetch_row(own, ahead)
            column = columns[entry]
            source = own[column] if column < len(own) else fetched[column - len(own)]
            weight = weights[entry]
            for feature in range(len(total)):
                total[feature] += weight * source[feature]
            entry += 1
    return sums
