"""Each node's rows in the order of their times. All that a forecast reads goes through ``Timeline.ends``."""

from dataclasses import dataclass

import numpy as np

from dist_dignn.graph.block import offsets_of
from dist_dignn.jit import cached_njit


@dataclass(frozen=True, eq=False)
class Timeline:
    """Rows that each belong to one node.

    Attributes:
        offsets: (nodes + 1,): the rows of node i lie from ``offsets[i]`` to ``offsets[i + 1]``.
        times: (rows,), ascending for each node.
        rows: (rows,), the index that each had before it was sorted.
    """

    offsets: np.ndarray
    times: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, owners: np.ndarray, nodes: int, times: np.ndarray, ties: list[np.ndarray]) -> "Timeline":
        """``ties`` order the rows of one time, the last one first."""
        order = np.lexsort([*ties, times, owners])
        return cls(offsets_of(np.bincount(owners, minlength=nodes)), times[order], order)

    def starts(self, nodes: np.ndarray) -> np.ndarray:
        return self.offsets[nodes.clip(min=0)]

    def ends(self, nodes: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Where the rows up to each time end. The node −1 has none."""
        return _ends(self.offsets, self.times, nodes, times)

    def latest(self, nodes: np.ndarray, times: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The last ``count`` rows up to each time: the index of the node that each is of, and its place here."""
        ends = self.ends(nodes, times)
        sizes = np.minimum(ends - self.starts(nodes), count)
        before = offsets_of(sizes)
        return np.repeat(np.arange(len(nodes)), sizes), np.repeat(ends - before[1:], sizes) + np.arange(before[-1])

    def running_sums(self, values: np.ndarray) -> np.ndarray:
        """Of (rows, columns) in this order. Each node's start anew, so no other node's rows show in their rounding."""
        return _running_sums(self.offsets, values)


def sums_between(running: np.ndarray, starts: np.ndarray, firsts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """(nodes, columns), the sums of the rows from ``firsts`` to ``ends``. A node's own rows begin at ``starts``."""
    return _sums_between(running, starts, firsts, ends)


@cached_njit(nogil=True)
def _ends(offsets: np.ndarray, times: np.ndarray, nodes: np.ndarray, until: np.ndarray) -> np.ndarray:
    ends = np.zeros(len(nodes), np.int64)
    for index, node in enumerate(nodes):
        if node >= 0:
            own = times[offsets[node] : offsets[node + 1]]
            ends[index] = offsets[node] + np.searchsorted(own, until[index], "right")
    return ends


@cached_njit(nogil=True)
def _running_sums(offsets: np.ndarray, values: np.ndarray) -> np.ndarray:
    sums = values.astype(np.float64)
    for node in range(len(offsets) - 1):
        for row in range(offsets[node] + 1, offsets[node + 1]):
            for column in range(sums.shape[1]):
                sums[row, column] += sums[row - 1, column]
    return sums


@cached_njit(nogil=True)
def _sums_between(running: np.ndarray, starts: np.ndarray, firsts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(ends), running.shape[1]), np.float32)
    for index in range(len(ends)):
        if ends[index] > firsts[index]:
            for column in range(running.shape[1]):
                before = running[firsts[index] - 1, column] if firsts[index] > starts[index] else 0.0
                sums[index, column] = running[ends[index] - 1, column] - before
    return sums
