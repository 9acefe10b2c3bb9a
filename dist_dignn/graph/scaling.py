"""The scaling that turns numbers of any size and skew into features. NaN is a missing value."""

from collections.abc import Callable, Iterator

import numpy as np

from dist_dignn.graph.block import BLOCK_ELEMENTS, SPARSE_BELOW
from dist_dignn.graph.encoding import ColumnEncoding

SKEWED = 3.0
"""A column with more skewness than this is log-transformed, since a few nodes would otherwise hold all its variance."""
CLIP_AT = 1e4
"""Standardized values are cut off here, so that an outlier in a later table cannot overflow the model."""


def _row_chunks(matrix: np.ndarray) -> Iterator[np.ndarray]:
    step = max(1, BLOCK_ELEMENTS // matrix.shape[1])
    return (matrix[first : first + step].astype(np.float64) for first in range(0, len(matrix), step))


def signed_log(matrix: np.ndarray) -> np.ndarray:
    return np.sign(matrix) * np.log1p(abs(matrix))


def fit_numbers(name: str, kind: str, matrix: np.ndarray) -> ColumnEncoding:
    return fit_columns([name], kind, matrix)[0]


def fit_columns(names: list[str], kind: str, matrix: np.ndarray) -> list[ColumnEncoding]:
    """Fit columns of one kind and width, given side by side. Each gets its own encoding, but all share one pass."""

    def total(terms: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return sum((np.nansum(terms(rows), 0) for rows in _row_chunks(matrix)), np.zeros(matrix.shape[1]))

    def each(values: np.ndarray) -> np.ndarray:
        return values.reshape(len(names), -1)

    present = total(lambda rows: ~np.isnan(rows))
    nonzero = total(lambda rows: abs(rows) > 0)
    flags = ~each(total(lambda rows: (abs(rows) > 0) & (rows != 1))).any(1) & (kind != "date")
    # Centering a column that is mostly zeros would make it dense, and its rare values huge.
    sparse = ((each(nonzero).sum(1) < SPARSE_BELOW * each(present).sum(1)) & (kind != "date")).repeat(
        each(present).shape[1]
    )
    counted = np.maximum(np.where(sparse, nonzero, present), 1)
    logs = np.zeros(len(names), bool)
    if kind == "number":
        mean = total(lambda rows: rows) / counted
        second, third = (total(lambda rows: ((rows != 0) | ~sparse) * (rows - mean) ** k) / counted for k in (2, 3))  # noqa: B023
        if (logs := abs(third) > SKEWED * second**1.5).any():
            matrix = np.where(logs, signed_log(matrix), matrix)
    center = np.where(sparse, 0, total(lambda rows: rows) / counted)
    scale = np.sqrt(total(lambda rows: (rows - center) ** 2) / counted)
    scale = np.where(scale > 1e-12 * abs(center), scale, 1)
    missing = each(present).min(1) < len(matrix)
    encodings = []
    fitted = (some.tolist() for some in (flags, logs, missing, each(center), each(scale)))
    for name, (flag, log, marks, centers, scales) in zip(names, zip(*fitted, strict=True), strict=True):
        own = (
            {"kind": "flag" if kind == "number" else kind}
            if flag
            else {"kind": kind, "log": log, "center": centers, "scale": scales}
        )
        encodings.append(
            ColumnEncoding.model_validate({"name": name, "width": len(centers), "marks_missing": marks, **own})
        )
    return encodings


def scaled(encoding: ColumnEncoding, rows: np.ndarray) -> np.ndarray:
    rows = signed_log(rows) if encoding.log else rows
    if encoding.scale:
        rows = ((rows - np.array(encoding.center)) / encoding.scale).clip(-CLIP_AT, CLIP_AT)
    missing = np.isnan(rows)
    rows = np.where(missing, 0, rows).astype(np.float32)
    return np.hstack([rows, missing.any(1, keepdims=True)]) if encoding.marks_missing else rows
