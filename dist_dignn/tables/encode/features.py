"""From columns to features. An encoding is fitted once, at import, and can then be applied to any later table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse

from dist_dignn.data.arrays import SPARSE_BELOW
from dist_dignn.data.block import Matrix
from dist_dignn.data.encoding import ColumnEncoding
from dist_dignn.data.store import BLOCK_ELEMENTS
from dist_dignn.tables.encode.values import Values

SKEWED = 3.0
"""A column with more skewness than this is taken by its logarithm: else a few nodes would hold all its variance."""
CLIP_AT = 1e4
"""Standardized values are cut off here, so that an outlier in a later table cannot overflow the model."""


def _row_chunks(matrix: np.ndarray) -> Iterator[np.ndarray]:
    step = max(1, BLOCK_ELEMENTS // matrix.shape[1])
    return (matrix[first : first + step].astype(np.float64) for first in range(0, len(matrix), step))


def _log(matrix: np.ndarray) -> np.ndarray:
    return np.sign(matrix) * np.log1p(abs(matrix))


def _fit(name: str, values: Values) -> ColumnEncoding:
    matrix, kind = values.matrix, values.kind
    described = {"name": name, "kind": kind, "width": matrix.shape[1]}
    if not isinstance(matrix, np.ndarray):
        return ColumnEncoding.model_validate({**described, "values": values.words.names if values.words else []})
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


@dataclass(frozen=True, eq=False)
class Feature:
    """A column's values under an encoding."""

    encoding: ColumnEncoding
    values: Values
    unseen: int = 0
    """Words that the encoding has no feature for. They count as missing."""

    @classmethod
    def fitted(cls, name: str, values: Values) -> "Feature":
        return cls(_fit(name, values), values)

    @classmethod
    def of(cls, encoding: ColumnEncoding, values: Values, match_case: bool) -> "Feature":
        if values.words is None or values.words.names == encoding.values:
            return cls(encoding, values)
        places = values.words.among(encoding.values, match_case)
        seen = np.flatnonzero(places >= 0)
        shape = len(places), encoding.width
        renumber = scipy.sparse.csr_array((np.ones(len(seen), np.float32), (seen, places[seen])), shape=shape)
        return cls(encoding, Values(values.kind, (values.matrix @ renumber).minimum(1)), len(places) - len(seen))

    @property
    def width(self) -> int:
        return self.encoding.width + self.encoding.marks_missing

    def nonzeros(self) -> int:
        if not isinstance(matrix := self.values.matrix, np.ndarray):
            return matrix.nnz
        return matrix.size if any(self.encoding.center) else int(np.count_nonzero(matrix))

    def rows(self, span: slice) -> Matrix:
        encoding, rows = self.encoding, self.values.matrix[span]
        if not isinstance(rows, np.ndarray):
            return rows
        rows = _log(rows) if encoding.log else rows
        if encoding.scale:
            rows = ((rows - np.array(encoding.center)) / encoding.scale).clip(-CLIP_AT, CLIP_AT)
        missing = np.isnan(rows)
        rows = np.where(missing, 0, rows).astype(np.float32)
        return np.hstack([rows, missing.any(1, keepdims=True)]) if encoding.marks_missing else rows


class FeatureMatrix:
    """The features of all columns side by side, made a block of nodes at a time."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self._features, nodes = features, features[0].values.matrix.shape[0]
        self.width, nonzeros = sum(feature.width for feature in features), sum(f.nonzeros() for f in features)
        self._sparse = nonzeros < SPARSE_BELOW * nodes * self.width
        self.elements_per_node = nonzeros // nodes + 1 if self._sparse else self.width

    def rows(self, span: slice) -> Matrix:
        pieces = [feature.rows(span) for feature in self._features]
        if not self._sparse:
            return np.hstack([piece if isinstance(piece, np.ndarray) else piece.toarray() for piece in pieces])
        joined = scipy.sparse.hstack([scipy.sparse.csr_array(piece) for piece in pieces], "csr", np.float32)
        joined.sum_duplicates()
        return joined
