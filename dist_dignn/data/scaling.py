"""From numbers of any size and skew to features. NaN is a missing value."""

from collections.abc import Iterator

import numpy as np

from dist_dignn.data.block import BLOCK_ELEMENTS, SPARSE_BELOW
from dist_dignn.data.encoding import ColumnEncoding

SKEWED = 3.0
"""A column with more skewness than this is taken by its logarithm: else a few nodes would hold all its variance."""
CLIP_AT = 1e4
"""Standardized values are cut off here, so that an outlier in a later table cannot overflow the model."""


def _row_chunks(matrix: np.ndarray) -> Iterator[np.ndarray]:
    step = max(1, BLOCK_ELEMENTS // matrix.shape[1])
    return (matrix[first : first + step].astype(np.float64) for first in range(0, len(matrix), step))


def _log(matrix: np.ndarray) -> np.ndarray:
    return np.sign(matrix) * np.log1p(abs(matrix))


def fit_numbers(name: str, kind: str, matrix: np.ndarray) -> ColumnEncoding:
    described = {"name": name, "kind": kind, "width": matrix.shape[1]}
    present = sum((~np.isnan(rows)).sum(0) for rows in _row_chunks(matrix)) + np.zeros(matrix.shape[1])
    nonzero = sum((abs(rows) > 0).sum(0) for rows in _row_chunks(matrix)) + np.zeros(matrix.shape[1])
    described["marks_missing"] = bool(present.min() < len(matrix))
    if kind != "date" and not any(((abs(rows) > 0) & (rows != 1)).any() for rows in _row_chunks(matrix)):
        return ColumnEncoding.model_validate({**described, "kind": "flag" if kind == "number" else kind})

    def mean(power: int, center: np.ndarray, count: np.ndarray) -> np.ndarray:
        return sum(np.nansum((rows - center) ** power, 0) for rows in _row_chunks(matrix)) / np.maximum(count, 1)

    zero, log = np.zeros(matrix.shape[1]), False
    # Centering a column that is mostly zeros would make it dense, and its rare values huge.
    sparse = kind != "date" and nonzero.sum() < SPARSE_BELOW * present.sum()
    if kind == "number":
        counted = matrix[abs(matrix) > 0] if sparse else matrix[~np.isnan(matrix)]
        counted = counted - counted.mean()
        if log := bool(abs((counted**3).mean()) > SKEWED * counted.var() ** 1.5):
            matrix = _log(matrix)
    center = zero if sparse else mean(1, zero, present)
    scale = np.sqrt(mean(2, center, nonzero if sparse else present))
    scale = np.where(scale > 1e-12 * abs(center), scale, 1)
    return ColumnEncoding.model_validate({**described, "log": log, "center": center.tolist(), "scale": scale.tolist()})


def scaled(encoding: ColumnEncoding, rows: np.ndarray) -> np.ndarray:
    rows = _log(rows) if encoding.log else rows
    if encoding.scale:
        rows = ((rows - np.array(encoding.center)) / encoding.scale).clip(-CLIP_AT, CLIP_AT)
    missing = np.isnan(rows)
    rows = np.where(missing, 0, rows).astype(np.float32)
    return np.hstack([rows, missing.any(1, keepdims=True)]) if encoding.marks_missing else rows
