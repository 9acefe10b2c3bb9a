"""Which columns become features, and why the others do not."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow.compute as pc

from dist_dignn.graph.scaling import fit_columns
from dist_dignn.ingest import names
from dist_dignn.ingest.column import Column
from dist_dignn.ingest.encode.features import Feature
from dist_dignn.ingest.encode.plain import CELLS_AT_ONCE
from dist_dignn.ingest.encode.splits import holds_splits
from dist_dignn.ingest.encode.text import holds_phrases
from dist_dignn.ingest.encode.values import ValueReader, Values

MIN_SAMPLE = 20
"""With fewer values than this, all may differ by chance."""


def select_features(
    columns: Sequence[Column], reader: ValueReader, categorical: Collection[str], included: Collection[str]
) -> tuple[list[Feature], dict[str, str]]:
    """The features, and for each column that is left out, the reason."""
    useful = []
    left_out = {}
    for column in columns:
        kind = reader.kind(column)
        if kind is None:
            values: Values | str = f"of type {column.values.type}"
        elif column.name in categorical:
            values = reader.read(column, "set" if kind == "list" and not column.is_text else "category", literally=True)
        elif column.name in included:
            values = reader.read(column, "text" if _is_free_text(column, kind) else kind)
        else:
            values = _read_if_useful(column, kind, reader)
        if isinstance(values, str):
            left_out[column.name] = values
        else:
            useful.append((column.name, values))
    return _fitted(useful), left_out


def _is_free_text(column: Column, kind: str) -> bool:
    present = len(column.values) - column.values.null_count
    mostly_different = (
        present >= MIN_SAMPLE and kind == "category" and pc.count_distinct(column.values).as_py() > present / 2
    )
    return mostly_different and holds_phrases(column)


def _fitted(columns: list[tuple[str, Values]]) -> list[Feature]:
    numbers = [(name, values.matrix) for name, values in columns if values.kind == "number"]
    encodings = []
    step = max(1, CELLS_AT_ONCE // max(numbers[0][1].shape[0], 1)) if numbers else 1
    for first in range(0, len(numbers), step):
        titles, matrices = zip(*numbers[first : first + step], strict=True)
        encodings += fit_columns(list(titles), "number", np.hstack(matrices) if step > 1 else matrices[0])
    fitted = iter(encodings)
    return [Feature(next(fitted), v) if v.kind == "number" else Feature.fitted(name, v) for name, v in columns]


def _are_whole(numbers: np.ndarray) -> bool:
    return not (np.floor(numbers) < numbers).any()


def _read_if_useful(column: Column, kind: str, reader: ValueReader) -> Values | str:
    """Read a column as a feature, or return the reason why it is not useful as one."""
    present = len(column.values) - column.values.null_count
    if not present:
        return "empty"
    if re.fullmatch(
        r"(is|in)?(train|val|valid|validation|test)(ing)?mask|is(train|val|valid|test)", names.key(column.name)
    ):
        return "a split's mask; --split takes one column of train, val and test"
    values = reader.read(column, kind) if kind == "number" else None
    whole = values is not None and _are_whole(values.matrix[:MIN_SAMPLE]) and _are_whole(values.matrix)
    if whole or kind == "category":
        named = names.names_an_id(column.name)
        distinct = pc.count_distinct(column.values).as_py() if named or kind == "category" else 0
        if named and distinct > 0.9 * present:
            return "a second id"
        if kind == "category" and present >= MIN_SAMPLE and distinct > present / 2:
            return reader.read(column, "text") if holds_phrases(column) else "a second id"
        if kind == "category" and distinct < 10 and holds_splits(column):
            return "a split; pass it as --split to use it"
        # The ids of other things, such as city_id, have no order.
        kind = "category" if named else kind
    values = values if values and kind == "number" else reader.read(column, kind)
    matrix = values.matrix
    if isinstance(matrix, np.ndarray):
        if np.isnan(matrix[:1]).all() and np.isnan(matrix).all():
            return "empty"
        if whole and len(matrix) >= MIN_SAMPLE and (np.diff(np.sort(matrix[:, 0])) == 1).all():
            return "a second id"
        return "constant" if len(matrix) > 1 and (matrix.min(0) == matrix.max(0)).all() else values
    if not matrix.nnz:
        return "empty"
    if values.kind == "set" and column.is_text and matrix.nnz >= MIN_SAMPLE and matrix.shape[1] > 0.9 * matrix.nnz:
        return reader.read(column, "text")
    return "constant" if matrix.shape[1] == 1 and values.words and matrix.nnz == matrix.shape[0] > 1 else values
