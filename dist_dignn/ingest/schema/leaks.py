"""Columns that were written after a forecast's time. A table that is updated in place has no older state to read."""

import numpy as np

from dist_dignn.graph.block import TRAIN
from dist_dignn.graph.typed import ExampleSet
from dist_dignn.ingest.encode.values import Values

MAX_EXAMPLES = 50_000
MIN_OF_A_CLASS = 20
BINS = 32
FOLDS = 5
TOO_WELL = 0.9
TOO_WELL_FOR_NUMBERS = 0.97
"""The ROC-AUC of one column alone. A regression target counts as two classes, above its median and below."""
MAX_CLASSES = 8
FROM_THE_FUTURE = "has dates after the time from which it would be known"
TELLS_THE_FUTURE = "tells whether a column of later dates is filled in"
MAX_EXCEPTIONS = 0.05
PREDICTS_TOO_WELL = "predicts the label too well to have been known beforehand"


class ForecastLeaks:
    """It judges the columns of the rows that the training examples name.

    Args:
        rows: For each example, its row of the table; or −1.
    """

    def __init__(self, examples: ExampleSet, rows: np.ndarray) -> None:
        given = examples.rows
        assert given.roles is not None and given.labels is not None and given.times is not None
        training = np.flatnonzero((given.roles[:, 0] == TRAIN) & (rows >= 0))
        chosen = np.random.default_rng(0).permutation(training)[:MAX_EXAMPLES]
        self.rows = rows[chosen]
        self.times = given.times[chosen]
        # All examples of one row are in one fold, or a column would seem good for telling the rows apart.
        self._folds = np.unique(self.rows, return_inverse=True)[1] % FOLDS
        labels = given.labels[chosen]
        self._least = TOO_WELL_FOR_NUMBERS if labels.dtype.kind == "f" else TOO_WELL
        self._targets = [own for own in _as_flags(labels).T if min(own.sum(), (~own).sum()) >= MIN_OF_A_CLASS]

    def has_later_dates(self, values: Values) -> bool:
        return values.kind == "date" and bool((values.matrix[self.rows, 0] > self.times).any())

    def predicts_too_well(self, values: Values) -> bool:
        if values.kind == "category" and values.words:
            bins = values.words.codes[self.rows] + 1
        elif values.kind in ("number", "date"):
            bins = _binned(values.matrix[self.rows, 0] - (self.times if values.kind == "date" else 0))
        else:
            return False
        return bool(self._targets and np.mean([self._roc_auc(bins, own) for own in self._targets]) >= self._least)

    def _roc_auc(self, bins: np.ndarray, target: np.ndarray) -> float:
        """Of each bin's share of the positives in the other folds."""
        from sklearn.metrics import roc_auc_score

        shares = np.empty(len(bins))
        for fold in range(FOLDS):
            own = self._folds == fold
            positives, sizes = (np.bincount(bins[~own], w, bins.max() + 1) for w in (target[~own], None))
            shares[own] = ((positives + target.mean()) / (sizes + 1))[bins[own]]
        return roc_auc_score(target, shares)


def tells_whether_filled(values: Values, dates: Values) -> bool:
    """As a ``status`` of active or cancelled does of ``cancelled_on``."""
    filled = ~np.isnan(dates.matrix[:, 0])
    if values.kind == "category" and values.words:
        bins = values.words.codes + 1
    elif values.kind in ("flag", "number", "date"):
        bins = _binned(values.matrix[:, 0].astype(np.float64))
    else:
        return False
    fewer = min(filled.sum(), (~filled).sum())
    exceptions = np.minimum(*(np.bincount(bins, own, bins.max() + 1) for own in (filled, ~filled))).sum()
    # With about as many values as rows, any column would seem to.
    return bool(fewer >= max(FOLDS, len(np.unique(bins))) and exceptions <= MAX_EXCEPTIONS * fewer)


def _as_flags(labels: np.ndarray) -> np.ndarray:
    """(examples, targets)."""
    if labels.dtype.kind == "f":
        numbers = np.nan_to_num(labels.reshape(len(labels), -1)[:, :MAX_CLASSES] if len(labels) else labels[:, None])
        return numbers > np.median(numbers, 0) if len(labels) else numbers > 0
    if labels.ndim == 2:
        return labels[:, :MAX_CLASSES] > 0
    return labels[:, None] == np.argsort(-np.bincount(labels), kind="stable")[:MAX_CLASSES]


def _binned(numbers: np.ndarray) -> np.ndarray:
    """By quantiles. A missing value has the bin 0."""
    known = ~np.isnan(numbers)
    bounds = np.unique(np.quantile(numbers[known], np.arange(1, BINS) / BINS)) if known.any() else np.empty(0)
    return np.where(known, 1 + np.searchsorted(bounds, numbers) + np.searchsorted(bounds, numbers, "right"), 0)
