"""The order among the values of all workers, none of which holds them all. Every function is collective."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dist_dignn.distributed.arrays import Delivery, count, greatest, joined, least, total
from dist_dignn.distributed.group import Group
from dist_dignn.graph.block import distinct, index_among_equals, offsets_of

SAMPLES = 64
"""From each worker, to cut the values into ranges of about equal size."""


def _by_range(group: Group, ascending: np.ndarray) -> Delivery:
    """Send the lowest values to the first worker, and so on."""
    samples = np.sort(joined(group, ascending[:: 1 + len(ascending) // SAMPLES]))
    bounds = samples[len(samples) * np.arange(1, group.size) // group.size] if len(samples) else samples
    return Delivery(group, np.searchsorted(bounds, ascending))


def distinct_share(group: Group, values: np.ndarray) -> np.ndarray:
    """This worker's range of all distinct values, ascending."""
    own = distinct(values)
    return distinct(_by_range(group, own).send(own))


def runs(group: Group, values: np.ndarray) -> np.ndarray:
    """(2, values): where each one's run of equal values begins in the ascending order of all, and where it ends."""
    own, own_indices, sizes = np.unique(values, return_inverse=True, return_counts=True)
    delivery = _by_range(group, own)
    indices = np.unique(delivery.send(own), return_inverse=True)[1]
    sizes = np.bincount(indices, delivery.send(sizes)).astype(np.int64)
    ends = sum(group.gather(int(sizes.sum()))[: group.rank]) + sizes.cumsum()
    return delivery.reply(np.column_stack([ends - sizes, ends])[indices])[own_indices].T


class Run(NamedTuple):
    """A value, and how many values are below it and up to it."""

    value: float
    begin: int
    end: int


class Quantiles:
    """Of finite floats. Each worker gives any number of ascending arrays, which may be mapped from files."""

    def __init__(self, group: Group, arrays: Iterable[np.ndarray]) -> None:
        self._group = group
        self._arrays = [array for array in arrays if len(array)]
        self.size = count(group, sum(map(len, self._arrays)))

    def _up_to(self, value: float) -> int:
        return count(self._group, sum(array.searchsorted(value, "right") for array in self._arrays))

    def _after(self, value: float) -> float:
        following = (array[array.searchsorted(value, "right")] for array in self._arrays if array[-1] > value)
        return float(least(self._group, np.array([min(following, default=np.inf)]))[0])

    def run_at(self, index: int) -> Run:
        """That of the value with this ``index`` in ascending order, found by bisection."""
        low = self._after(-np.inf)
        high = float(greatest(self._group, np.array([max((array[-1] for array in self._arrays), default=low)]))[0])
        while (end := self._up_to(low)) <= index:
            middle = min(low / 2 + high / 2, np.nextafter(high, low))
            if self._up_to(middle) > index:
                high = middle
            else:
                low = self._after(middle)
        return Run(low, self._up_to(np.nextafter(low, -np.inf)), end)

    def median(self) -> float:
        return (self.run_at((self.size - 1) // 2).value + self.run_at(self.size // 2).value) / 2


class Places:
    """It numbers things from 0, node after node. All things of one node must lie in one array.

    Args:
        group: The workers.
        arrays: This worker's. They have the node of each thing.
        nodes: Their number.
    """

    def __init__(self, group: Group, arrays: Iterable[np.ndarray], nodes: int) -> None:
        counts = np.zeros(nodes, np.int64)
        for array in arrays:
            counts += np.bincount(array, minlength=nodes)
        self._starts = offsets_of(total(group, counts))
        self.size = int(self._starts[-1])

    def of(self, ascending: np.ndarray) -> np.ndarray:
        """For one of the arrays. This call is not collective."""
        return self._starts[ascending] + index_among_equals(ascending)
