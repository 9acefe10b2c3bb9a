"""The types of label: one class, several classes, or an amount. ``LABEL_FORMATS`` has all that tells them apart."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dist_dignn.data.block import UNLABELLED
from dist_dignn.data.encoding import LabelType
from dist_dignn.errors import InputError


@dataclass(frozen=True)
class LabelFormat:
    dtype: type
    blank: float
    """What an unlabelled node has."""
    is_matrix: bool
    """Whether a node has a 0 or a 1 for each class, and not one number."""
    is_amount: bool
    from_array: Callable[[np.ndarray], tuple[np.ndarray, list[str]]]
    """The values and the names of the classes, from a user's numbers."""

    def unlabelled(self, nodes: int, classes: int = 0) -> np.ndarray:
        return np.full((nodes, classes) if self.is_matrix else nodes, self.blank, self.dtype)


def _check_finite(labels: np.ndarray) -> None:
    if (huge := abs(labels.astype(np.float64)) > np.finfo(np.float32).max).any():
        raise InputError(f"Labels must be finite in float32, but node {huge.argmax()} has {labels[huge][0]:g}.")


def _amounts(labels: np.ndarray) -> tuple[np.ndarray, list[str]]:
    _check_finite(labels)
    return labels, []


def _classes(labels: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """A negative or NaN class means none."""
    _check_finite(labels)
    if (fractional := _is_fractional(labels)).any():
        raise InputError(
            f"Classes must be whole numbers, but node {fractional.argmax()} has {labels[fractional][0]:g}."
        )
    known = labels >= 0
    classes = np.unique(labels[known])
    return np.where(known, np.searchsorted(classes, labels), UNLABELLED), [str(int(label)) for label in classes]


def _flags(labels: np.ndarray) -> tuple[np.ndarray, list[str]]:
    known = labels >= 0
    if (bad := known.any(1) & ~np.isin(labels, (0, 1)).all(1)).any():
        raise InputError(f"Node {bad.argmax()} has labels other than 0 and 1. For none, make its whole row −1.")
    return np.where(known, labels, UNLABELLED), [str(place) for place in range(labels.shape[1])]


def _is_fractional(labels: np.ndarray) -> np.ndarray:
    amounts = labels.astype(np.float64)
    return amounts > np.floor(amounts)


LABEL_FORMATS: dict[LabelType, LabelFormat] = {
    "classification": LabelFormat(np.int32, UNLABELLED, is_matrix=False, is_amount=False, from_array=_classes),
    "multilabel": LabelFormat(np.int8, UNLABELLED, is_matrix=True, is_amount=False, from_array=_flags),
    "regression": LabelFormat(np.float64, np.nan, is_matrix=False, is_amount=True, from_array=_amounts),
}


def labels_from_array(labels: np.ndarray, task: LabelType | None) -> tuple[LabelType, np.ndarray, list[str]]:
    """Whole numbers are classes, fractions are amounts, and a matrix has a column of 0 and 1 for each class."""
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
