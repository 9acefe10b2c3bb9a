"""How precision and recall go with the threshold, and how well probabilities hold."""

from typing import Self

import numpy as np
from pydantic import BaseModel

from dist_dignn.manifest import Manifest

MAX_POINTS = 500
BINS = 10


class Curve(BaseModel):
    """At each of the descending ``thresholds``, so many are ``flagged``, of which so many ``hits`` have the class."""

    thresholds: list[float]
    flagged: list[int]
    hits: list[int]
    nodes: int

    @classmethod
    def of(cls, probabilities: np.ndarray, true: np.ndarray) -> Self:
        """Some must be ``true``. The last point has them all. NaN marks an unknown label."""
        every = np.sort(probabilities[~np.isnan(probabilities)])
        wanted = np.sort(probabilities[true])
        thresholds = np.unique(wanted[np.linspace(0, len(wanted) - 1, MAX_POINTS).round().astype(int)])[::-1]
        flagged, hits = ((len(some) - np.searchsorted(some, thresholds)).tolist() for some in (every, wanted))
        return cls(thresholds=thresholds.tolist(), flagged=flagged, hits=hits, nodes=len(every))

    @property
    def precision(self) -> np.ndarray:
        return np.divide(self.hits, self.flagged)

    @property
    def recall(self) -> np.ndarray:
        return np.divide(self.hits, self.hits[-1])


class Reliability(BaseModel):
    """For each tenth of the probabilities that has any: their mean, the share that came true, and their number."""

    said: list[float]
    true: list[float]
    counts: list[int]

    @classmethod
    def of(cls, probabilities: np.ndarray, true: np.ndarray) -> Self:
        probabilities, true = (some[~np.isnan(probabilities)] for some in (probabilities, true))
        bins = np.minimum(BINS * probabilities, BINS - 1).astype(int)
        counts = np.bincount(bins)
        said, right = (np.bincount(bins, some)[counts > 0] / counts[counts > 0] for some in (probabilities, true))
        return cls(said=said.tolist(), true=right.tolist(), counts=counts[counts > 0].tolist())


class Thresholds(Manifest):
    KIND = "model's thresholds"
    VERSION = 1
    FILE = "thresholds.json"
    REMEDY = "Train again, or give --threshold or --flag."

    curves: dict[str, Curve]
    """Of the validation set, by class."""
