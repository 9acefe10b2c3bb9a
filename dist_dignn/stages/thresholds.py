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
        from sklearn.metrics import confusion_matrix_at_thresholds

        known = ~np.isnan(probabilities)
        _, alarms, _, hits, thresholds = confusion_matrix_at_thresholds(true[known], probabilities[known])
        kept = np.unique(np.searchsorted(hits, np.linspace(1, hits[-1], MAX_POINTS).round()))
        flagged = (alarms + hits)[kept].tolist()
        return cls(thresholds=thresholds[kept].tolist(), flagged=flagged, hits=hits[kept].tolist(), nodes=known.sum())

    @property
    def precision(self) -> np.ndarray:
        return np.divide(self.hits, self.flagged)

    @property
    def recall(self) -> np.ndarray:
        return np.divide(self.hits, self.hits[-1])


class Reliability(BaseModel):
    """A calibration curve, with a point for each tenth of the probabilities that has any examples."""

    mean_confidence: list[float]
    observed_frequency: list[float]
    counts: list[int]

    @classmethod
    def of(cls, probabilities: np.ndarray, true: np.ndarray) -> Self:
        from sklearn.calibration import calibration_curve

        known = ~np.isnan(probabilities)
        if not known.any():
            return cls(mean_confidence=[], observed_frequency=[], counts=[])
        observed, confidence = calibration_curve(true[known], probabilities[known], pos_label=True, n_bins=BINS)
        counts = np.bincount(np.searchsorted(np.linspace(0, 1, BINS + 1)[1:-1], probabilities[known]))
        return cls(
            mean_confidence=confidence.tolist(),
            observed_frequency=observed.tolist(),
            counts=counts[counts > 0].tolist(),
        )


class Thresholds(Manifest):
    KIND = "model's thresholds"
    VERSION = 1
    FILE = "thresholds.json"
    REMEDY = "Train again, or give --threshold or --flag."

    curves: dict[str, Curve]
    """Of the validation set, by class."""
