"""The scaling that turns numbers of any size and skew into features. NaN is a missing value."""

import numpy as np

from dist_dignn.graph.block import SPARSE_BELOW
from dist_dignn.graph.encoding import ColumnEncoding
from dist_dignn.graph.moments import ColumnStatistics

SKEWED = 3.0
"""A column with more skewness than this is log-transformed, since a few nodes would otherwise hold all its variance."""
CLIP_AT = 1e4
"""Standardized values are cut off here, so that an outlier in a later table cannot overflow the model."""
ROUNDING = 1e-12
"""A smaller spread, as a share of the mean, is that of a constant."""


def signed_log(matrix: np.ndarray) -> np.ndarray:
    return np.sign(matrix) * np.log1p(abs(matrix))


def fit_numbers(name: str, kind: str, matrix: np.ndarray) -> ColumnEncoding:
    return fit_columns([name], kind, matrix)[0]


def fit_columns(names: list[str], kind: str, matrix: np.ndarray) -> list[ColumnEncoding]:
    """Fit columns of one kind and width, given side by side. Each gets its own encoding, but all share one pass."""

    def each(values: np.ndarray) -> np.ndarray:
        return values.reshape(len(names), -1)

    statistics = ColumnStatistics.of(matrix)
    nonzero = statistics.nonzero.count
    present = nonzero + statistics.zeros
    flags = each(statistics.ones == nonzero).all(1) & (kind != "date")
    # Centering a column that is mostly zeros would make it dense, and its rare values huge.
    sparse = (each(nonzero).sum(1) < SPARSE_BELOW * each(present).sum(1)) & (kind != "date")
    sparse = sparse.repeat(each(present).shape[1])
    counted_zeros = np.where(sparse, 0, statistics.zeros)
    moments = statistics.nonzero.with_zeros(counted_zeros)
    logs = np.zeros(len(names), bool)
    if kind == "number":
        varies = np.sqrt(moments.variance) > ROUNDING * abs(moments.mean)
        if (logs := varies & (abs(moments.third) > SKEWED * moments.count * moments.variance**1.5)).any():
            transformed = ColumnStatistics.of(matrix, lambda rows: np.where(logs, signed_log(rows), rows))
            moments = transformed.nonzero.with_zeros(counted_zeros)
    center = np.where(sparse, 0, moments.mean)
    scale = np.sqrt(moments.variance + (moments.mean - center) ** 2)
    scale = np.where(scale > ROUNDING * abs(center), scale, 1)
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
    rows = rows.astype(np.float64)
    rows = signed_log(rows) if encoding.log else rows
    if encoding.scale:
        rows -= encoding.center
        rows /= encoding.scale
        rows.clip(-CLIP_AT, CLIP_AT, out=rows)
    rows = rows.astype(np.float32)
    missing = np.isnan(rows)
    rows[missing] = 0
    return np.hstack([rows, missing.any(1, keepdims=True)]) if encoding.marks_missing else rows
