"""From columns to features. An encoding is fitted once, at import, and can then be applied to any later table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.sparse

from dist_dignn.graph.block import SPARSE_BELOW, Matrix, check_width
from dist_dignn.graph.encoding import ColumnEncoding
from dist_dignn.graph.scaling import fit_numbers, scaled
from dist_dignn.ingest.encode.values import Values


@dataclass(frozen=True, eq=False)
class Feature:
    """A column's values under an encoding."""

    encoding: ColumnEncoding
    values: Values
    unseen: int = 0
    """The number of categories that the encoding has no feature for. They count as missing."""

    @classmethod
    def fitted(cls, name: str, values: Values) -> "Feature":
        if isinstance(values.matrix, np.ndarray) and values.kind != "text":
            return cls(fit_numbers(name, values.kind, values.matrix), values)
        described = {
            "name": name,
            "kind": values.kind,
            "width": values.matrix.shape[1],
            "text_model": values.text_model,
        }
        return cls(
            ColumnEncoding.model_validate(described | {"values": values.words.names if values.words else []}), values
        )

    @classmethod
    def of(cls, encoding: ColumnEncoding, values: Values, match_case: bool) -> "Feature":
        if values.words is None or values.words.names == encoding.values:
            return cls(encoding, values)
        indices = values.words.among(encoding.values, match_case)
        seen = np.flatnonzero(indices >= 0)
        shape = len(indices), encoding.width
        renumber = scipy.sparse.csr_array((np.ones(len(seen), np.float32), (seen, indices[seen])), shape=shape)
        return cls(encoding, Values(values.kind, (values.matrix @ renumber).minimum(1)), len(indices) - len(seen))

    @property
    def width(self) -> int:
        return self.encoding.features

    def nonzeros(self) -> int:
        matrix = self.values.matrix
        if not isinstance(matrix, np.ndarray):
            return matrix.nnz
        return matrix.size if any(self.encoding.center) else int(np.count_nonzero(matrix))

    def rows(self, span: slice) -> Matrix:
        rows = self.values.matrix[span]
        return scaled(self.encoding, rows) if isinstance(rows, np.ndarray) else rows


def dense_rows(features: Sequence[Feature], rows: int) -> np.ndarray:
    pieces = (feature.rows(slice(None)) for feature in features)
    dense = (piece if isinstance(piece, np.ndarray) else piece.toarray() for piece in pieces)
    return np.hstack([np.empty((rows, 0), np.float32), *dense], dtype=np.float32)


class FeatureMatrix:
    """The features of all columns side by side, made a block of nodes at a time."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self._features = features
        nodes = features[0].values.matrix.shape[0]
        self.width = sum(feature.width for feature in features)
        nonzeros = sum(f.nonzeros() for f in features)
        check_width(self.width)
        self._sparse = nonzeros < SPARSE_BELOW * nodes * self.width
        self.elements_per_node = nonzeros // nodes + 1 if self._sparse else self.width

    def rows(self, span: slice) -> Matrix:
        pieces = [feature.rows(span) for feature in self._features]
        if not self._sparse:
            return np.hstack([piece if isinstance(piece, np.ndarray) else piece.toarray() for piece in pieces])
        joined = scipy.sparse.hstack([scipy.sparse.csr_array(piece) for piece in pieces], "csr", np.float32)
        joined.sum_duplicates()
        return joined
