"""Detection of label leakage: a column that gives the label away."""

import logging
from collections.abc import Collection

import numpy as np

from dist_dignn.graph.block import is_labelled
from dist_dignn.ingest.encode.features import Feature
from dist_dignn.ingest.encode.labels import Labels
from dist_dignn.ingest.encode.values import Values

log = logging.getLogger(__name__)
GIVES_AWAY = "gives the label away"
MAX_NODES = 20_000
MIN_NODES = 20
MAX_CLASSES = 64
MAX_UNEXPLAINED = 0.03
"""The share of the label's variation that a column may leave unexplained, and still give it away."""


class LeakTest:
    """A column leaks if, with the nodes sorted by it, consecutive nodes nearly always have the same label."""

    def __init__(self, labels: Labels) -> None:
        # Shuffled, since a table that is sorted by its label would pass for a leak in any column with ties.
        self._nodes = np.random.default_rng(0).permutation(np.flatnonzero(is_labelled(labels.values)))[:MAX_NODES]
        values = labels.values[self._nodes]
        self._regression = labels.format.is_regression
        self._targets = list(values.T[:MAX_CLASSES]) if values.ndim == 2 else [values]
        if self._regression:  # Ranks, so that a few extreme labels do not decide.
            self._targets = [np.searchsorted(np.sort(each), each).astype(np.float64) for each in self._targets]

    def _gaps(self, target: np.ndarray) -> np.ndarray:
        return np.diff(target) ** 2 if self._regression else target[1:] != target[:-1]

    def leaks_label(self, values: Values) -> bool:
        category = values.kind == "category" and values.words is not None
        if len(self._nodes) < MIN_NODES or not (category or values.kind in ("number", "date")):
            return False
        keys = values.words.codes[self._nodes] if values.words else values.matrix[self._nodes, 0]
        order = np.argsort(keys, kind="stable")
        # The order of categories means nothing, so only pairs within one count.
        paired = np.diff(keys[order]) == 0 if category else np.ones(len(keys) - 1, bool)
        if paired.mean() < 0.5:
            return False
        for target in self._targets:
            by_chance = self._gaps(target).mean() * paired.sum()
            left = self._gaps(target[order])[paired].sum()
            # Sorted classes must change between one class and the next.
            borders = 0 if category or self._regression else len(np.unique(target)) - 1
            if by_chance >= 5 + 3 * borders and left - borders <= MAX_UNEXPLAINED * by_chance:
                return True
        return False


def without_leaks(
    features: list[Feature], labels: Labels, included: Collection[str]
) -> tuple[list[Feature], dict[str, str]]:
    """The features that are safe or ``included``, and for each of the others, why it is left out."""
    test = LeakTest(labels)
    leaks = [f.encoding.name for f in features if f.encoding.name not in included and test.leaks_label(f.values)]
    for name in leaks:
        log.warning(
            "The column %r gives the label away, so it is left out. If it is known beforehand, pass --include.", name
        )
    return [f for f in features if f.encoding.name not in leaks], dict.fromkeys(leaks, GIVES_AWAY)
