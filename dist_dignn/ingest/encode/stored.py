"""The columns of another table, encoded in the way that a model's training columns were."""

import logging
from collections.abc import Sequence

import numpy as np

from dist_dignn.errors import InputError
from dist_dignn.graph.encoding import ColumnEncoding, Spelling
from dist_dignn.ingest import names
from dist_dignn.ingest.column import Column
from dist_dignn.ingest.encode.features import Feature
from dist_dignn.ingest.encode.values import ValueReader

log = logging.getLogger(__name__)


def model_reader(columns: Sequence[Column], own: Spelling, trained: Spelling) -> ValueReader:
    """Make a reader that parses values as their ``own`` files write them, and matches categories as the model does."""
    spelling = own.model_copy(update={"match_case": trained.match_case, "missing": own.missing + trained.missing})
    return ValueReader(columns, spelling, trained.decimal)


def encoded(encoding: ColumnEncoding, column: Column, reader: ValueReader) -> Feature:
    if encoding.kind == "text":
        return Feature(encoding, reader.free_text(column, encoding.width, encoding.text_model))
    values = reader.read(column, encoding.kind, width=encoding.width, literally=True)
    return Feature.of(encoding, values, reader.spelling.match_case)


def encode_as(
    encodings: Sequence[ColumnEncoding], columns: Sequence[Column], reader: ValueReader, lacking: str
) -> list[Feature]:
    """Apply a model's encodings to the columns. ``lacking`` completes the error message for a missing column."""
    features = []
    for encoding in encodings:
        if not (found := names.lookup([column.name for column in columns], encoding.name)):
            raise InputError(f"The model needs the column {encoding.name!r}, {lacking}")
        feature = encoded(encoding, columns[found[0]], reader)
        features.append(feature)
        _warn_of_drift(feature)
        if feature.unseen:
            log.info(
                "%r has %d values that the model has not seen; they count as missing", encoding.name, feature.unseen
            )
    return features


def _warn_of_drift(feature: Feature) -> None:
    """Warn of a shifted distribution. A change of unit would otherwise show only as poor predictions."""
    encoding = feature.encoding
    matrix = feature.values.matrix
    if not isinstance(matrix, np.ndarray) or len(matrix) < 20:
        return
    some = slice(None, None, 1 + matrix.size // 10**6)
    known = ~np.isnan(matrix[some]).any(1)
    if not known.any():
        log.warning("The column %r is empty, but the model was trained with it.", encoding.name)
    elif any(encoding.center) and encoding.kind != "date":
        values = np.asarray(feature.rows(some))[known, : encoding.width]
        if abs(values.mean()) > 3 or not 0.1 < values.std() < 10:
            log.warning(
                "The values of %r are far from those that the model was trained on. Check their unit.", encoding.name
            )
