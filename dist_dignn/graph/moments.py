"""Statistics of numeric columns that merge exactly (Pébay, 2008), so that a table is fitted a chunk at a time."""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

CHUNK_ELEMENTS = 2**15
"""They stay in the processor's cache."""
MIN_CHUNK_ROWS = 64


@dataclass(frozen=True, eq=False)
class Moments:
    """Each is (columns,). ``second`` and ``third`` are sums of powers of the distances from the mean."""

    count: np.ndarray
    mean: np.ndarray
    second: np.ndarray
    third: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, counted: np.ndarray) -> "Moments":
        count = counted.sum(0, np.float64)
        distances = np.where(counted, rows, 0)
        mean = distances.sum(0) / np.maximum(count, 1)
        distances -= mean
        distances *= counted
        squares = distances * distances
        return cls(count, mean, squares.sum(0), (squares * distances).sum(0))

    def __add__(self, other: "Moments") -> "Moments":
        count = self.count + other.count
        mine, theirs = (each.count / np.maximum(count, 1) for each in (self, other))
        gap = other.mean - self.mean
        between = count * mine * theirs * gap**2
        third = between * gap * (mine - theirs) + 3 * gap * (mine * other.second - theirs * self.second)
        mean = np.where(self.count > 0, self.mean + theirs * gap, other.mean)
        return Moments(count, mean, self.second + other.second + between, self.third + other.third + third)

    def with_zeros(self, count: np.ndarray) -> "Moments":
        return self + Moments(count, *np.zeros((3, len(count))))

    @property
    def variance(self) -> np.ndarray:
        return self.second / np.maximum(self.count, 1)


@dataclass(frozen=True, eq=False)
class ColumnStatistics:
    """The moments of each column's nonzero values, and how many zeros and ones it has. NaN counts nowhere."""

    nonzero: Moments
    zeros: np.ndarray
    ones: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray, transform: Callable[[np.ndarray], np.ndarray] = np.asarray) -> "ColumnStatistics":
        step = max(MIN_CHUNK_ROWS, CHUNK_ELEMENTS // matrix.shape[1])
        chunks = (transform(rows.astype(np.float64)) for rows in np.split(matrix, range(step, len(matrix), step)))
        each = (cls(Moments.of(rows, abs(rows) > 0), (rows == 0).sum(0), (rows == 1).sum(0)) for rows in chunks)
        return functools.reduce(operator.add, each)

    def __add__(self, other: "ColumnStatistics") -> "ColumnStatistics":
        return ColumnStatistics(self.nonzero + other.nonzero, self.zeros + other.zeros, self.ones + other.ones)
