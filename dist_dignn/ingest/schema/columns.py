"""The columns of one table of a schema, as features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dist_dignn.graph.block import Matrix
from dist_dignn.graph.encoding import ColumnEncoding, Spelling
from dist_dignn.ingest import names
from dist_dignn.ingest.column import Column
from dist_dignn.ingest.edge_values import narrowed
from dist_dignn.ingest.encode import text
from dist_dignn.ingest.encode.features import Feature, FeatureMatrix
from dist_dignn.ingest.encode.selection import select_features
from dist_dignn.ingest.encode.stored import encoded
from dist_dignn.ingest.encode.values import ValueReader
from dist_dignn.ingest.schema.leaks import FROM_THE_FUTURE, TELLS_THE_FUTURE, tells_whether_filled
from dist_dignn.ingest.schema.spec import TableSpec

Judge = Callable[[Feature], str | None]
"""It gives the reason to leave a column out, if there is one."""


@dataclass(frozen=True, eq=False)
class TableFeatures:
    """``columns`` are as they stood in the table, and ``left_out`` has the reason for each that is no feature."""

    features: list[Feature]
    columns: pa.Table
    left_out: dict[str, str]
    rows: int

    @property
    def encodings(self) -> list[ColumnEncoding]:
        return [feature.encoding for feature in self.features]

    def matrix(self) -> Matrix:
        return feature_matrix(self.features, self.rows)


def feature_matrix(features: Sequence[Feature], rows: int) -> Matrix:
    return FeatureMatrix(features).rows(slice(None)) if features and rows else _no_rows(features, rows)


def _no_rows(features: Sequence[Feature], rows: int) -> np.ndarray:
    return np.empty((rows, sum(feature.width for feature in features)), np.float32)


def table_features(
    columns: list[Column], past: np.ndarray, spec: TableSpec, spelling: Spelling, judge: Judge, text_model: str | None
) -> TableFeatures:
    """Choose and fit the encodings on the ``past`` rows alone, so that no later one shapes them, and apply them to all.

    Args:
        columns: Those without another purpose.
        past: (rows,) bool.
    """
    header = [column.name for column in columns]
    excluded, included, categorical = (
        {header[index] for title in titles for index in names.lookup(header, title)}
        for titles in (spec.exclude, spec.include, spec.categorical)
    )
    kept = [column for column in columns if column.name not in excluded]
    seen = kept if past.all() or not past.any() else [column.take(np.flatnonzero(past)) for column in kept]
    reader = ValueReader(seen, spelling, text_model=text_model, text_width=text.NARROW if spec.is_relation else None)
    features, left_out = select_features(seen, reader, categorical, included)
    if spec.is_relation:
        features = [narrowed(feature) for feature in features]
    if seen is not kept:
        reader = ValueReader(kept, spelling)
        by_name = {column.name: column for column in kept}
        features = [encoded(own.encoding, by_name[own.encoding.name], reader) for own in features]
    reasons = {own.encoding.name: judge(own) for own in features if own.encoding.name not in included}
    later = [own.values for own in features if reasons.get(own.encoding.name) == FROM_THE_FUTURE]
    for own in features:
        is_open = own.encoding.name in reasons and not reasons[own.encoding.name]
        if is_open and any(tells_whether_filled(own.values, dates) for dates in later):
            reasons[own.encoding.name] = TELLS_THE_FUTURE
    left_out |= {name: reason for name, reason in reasons.items() if reason} | dict.fromkeys(excluded, "excluded")
    features = [own for own in features if own.encoding.name not in left_out]
    return TableFeatures(features, pa.table({column.name: column.values for column in kept}), left_out, len(past))
