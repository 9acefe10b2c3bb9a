"""The types of label: one class, several classes, or a regression target. ``LABEL_FORMATS`` tells them apart."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dist_dignn.errors import InputError
from dist_dignn.graph.block import UNLABELLED
from dist_dignn.graph.encoding import LabelType

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LabelFormat:
    dtype: type
    blank: float
    """What an unlabelled node has."""
    is_matrix: bool
    """Whether a node has a row, with a 0 or a 1 for each class or with several regression targets."""
    is_regression: bool
    from_array: Callable[[np.ndarray], tuple[np.ndarray, list[str]]]
    """The values and the names of the classes, from a user's numbers."""

    def unlabelled(self, nodes: int, classes: int = 0) -> np.ndarray:
        return np.full((nodes, classes) if self.is_matrix else nodes, self.blank, self.dtype)


def _check_finite(labels: np.ndarray) -> None:
    if (huge := abs(labels.astype(np.float64)) > np.finfo(np.float32).max).any():
        raise InputError(f"Labels must be finite in float32, but row {huge.nonzero()[0][0]} has {labels[huge][0]:g}.")


def _targets(labels: np.ndarray) -> tuple[np.ndarray, list[str]]:
    _check_finite(labels)
    return labels, [str(index) for index in range(labels.shape[1])] if labels.ndim == 2 else []


def _classes(labels: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """A negative or NaN class means none."""
    _check_finite(labels)
    if (fractional := _is_fractional(labels)).any():
        raise InputError(f"Classes must be whole numbers, but row {fractional.argmax()} has {labels[fractional][0]:g}.")
    known = labels >= 0
    if set(np.unique(labels[~np.isnan(labels)]).tolist()) == {-1, 1}:
        log.warning("The labels are −1 and 1, so −1 is read as a class. Otherwise it means unlabelled.")
        known = ~np.isnan(labels)
    classes = np.unique(labels[known])
    return np.where(known, np.searchsorted(classes, labels), UNLABELLED), [str(int(label)) for label in classes]


def _flags(labels: np.ndarray) -> tuple[np.ndarray, list[str]]:
    known = labels >= 0
    if (bad := (known & ~np.isin(labels, (0, 1))).any(1)).any():
        raise InputError(
            f"Row {bad.argmax()} has labels other than 0 and 1. For regression targets, pass task='regression'."
        )
    if (labels == -1).any() and not (labels == 0).any():
        log.warning("The labels are −1 and 1, so −1 is read as no. Otherwise it means unknown.")
        labels, known = labels.clip(min=0), ~np.isnan(labels)
    return np.where(known, labels, UNLABELLED), [str(index) for index in range(labels.shape[1])]


def _is_fractional(labels: np.ndarray) -> np.ndarray:
    numbers = labels.astype(np.float64)
    return numbers > np.floor(numbers)


LABEL_FORMATS: dict[LabelType, LabelFormat] = {
    "classification": LabelFormat(np.int32, UNLABELLED, is_matrix=False, is_regression=False, from_array=_classes),
    "multilabel": LabelFormat(np.int8, UNLABELLED, is_matrix=True, is_regression=False, from_array=_flags),
    "regression": LabelFormat(np.float64, np.nan, is_matrix=False, is_regression=True, from_array=_targets),
    "multiregression": LabelFormat(np.float64, np.nan, is_matrix=True, is_regression=True, from_array=_targets),
}


def labels_from_array(labels: np.ndarray, task: LabelType | None) -> tuple[LabelType, np.ndarray, list[str]]:
    """Whole numbers are classes, fractions are regression targets, and a matrix has a column for each."""
    if labels.ndim == 2 and labels.shape[1] > 1 and labels.dtype.kind in "iuf":
        regression = LABEL_FORMATS[task].is_regression if task else _is_fractional(labels).any()
        task = "multiregression" if regression else task
    elif task and LABEL_FORMATS[task].is_regression:
        task = "regression"
    is_matrix = LABEL_FORMATS[task].is_matrix if task else labels.ndim == 2 and labels.shape[1] != 1
    labels = labels[:, 0] if labels.shape[1:] == (1,) and not is_matrix else labels
    if labels.ndim != 1 + is_matrix or labels.dtype.kind not in "biuf" or 0 in labels.shape[1:]:
        form = "a row of 0 and 1" if is_matrix else "one number"
        raise InputError(f"Labels must be {form} for each node, but they are {labels.dtype} of shape {labels.shape}.")
    if not len(labels):
        raise InputError("The graph has no nodes.")
    task = task or ("multilabel" if is_matrix else "regression" if _is_fractional(labels).any() else "classification")
    values, classes = LABEL_FORMATS[task].from_array(labels)
    return task, values.astype(LABEL_FORMATS[task].dtype), classes


def without_unused_classes(labels: np.ndarray, classes: list[str], used: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """A class that none of the ``used`` nodes has stands for "unknown", and would distort the metrics."""
    if labels.ndim == 2 or not classes:
        return labels, classes
    kept = np.bincount(labels[used & (labels >= 0)], minlength=len(classes)) > 0
    if kept.all() or kept.sum() < 2:
        return labels, classes
    unused = ", ".join(repr(name) for name in np.array(classes, object)[~kept][:5])
    log.warning("No node of the class %s is in any split, so those nodes count as unlabelled.", unused)
    numbers = np.append(np.where(kept, kept.cumsum() - 1, UNLABELLED), UNLABELLED).astype(labels.dtype)
    return numbers[labels], [name for name, stays in zip(classes, kept, strict=True) if stays]
