"""Which columns become features, and why the others do not."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow.compute as pc

from dist_dignn.tables import names
from dist_dignn.tables.column import Column
from dist_dignn.tables.features import Feature, fit
from dist_dignn.tables.roles import names_roles
from dist_dignn.tables.values import ValueReader, Values

FEWEST_TO_JUDGE = 20
"""With fewer values than this, all may differ by chance."""


@dataclass
class Selection:
    used: list[tuple[Feature, Values]] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    """The reason, by the column's name."""


def select_features(columns: Sequence[Column], reader: ValueReader, categorical: Collection[str]) -> Selection:
    selection = Selection()
    for column in columns:
        values = _read(column, reader, forced=column.name in categorical)
        if isinstance(values, str):
            selection.left_out[column.name] = values
        else:
            selection.used.append((Feature(fit(column.name, values), values.matrix), values))
    return selection


def _read(column: Column, reader: ValueReader, forced: bool) -> Values | str:
    kind = reader.kind(column)
    if kind is None:
        return f"of type {column.values.type}"
    if forced:
        return reader.read(column, "set" if kind == "list" and not column.is_text else "category", literally=True)
    present = len(column.values) - column.values.null_count
    if not present:
        return "empty"
    if kind in ("number", "category"):
        distinct, named = pc.count_distinct(column.values).as_py(), names.names_an_id(column.name)
        if named and distinct > 0.9 * present:
            return "a second id"
        if kind == "category" and present >= FEWEST_TO_JUDGE and distinct > present / 2:
            return "a second id" if distinct == present else "free text"
        if kind == "category" and distinct < 10 and names_roles(column):
            return "a split; pass it as --split to use it"
        # The ids of other things, such as city_id, have no order.
        kind = "category" if named else kind
    values = reader.read(column, kind)
    matrix = values.matrix
    if isinstance(matrix, np.ndarray):
        if np.isnan(matrix[:1]).all() and np.isnan(matrix).all():
            return "empty"
        if kind == "number" and len(matrix) >= FEWEST_TO_JUDGE and (np.diff(np.sort(matrix[:, 0])) == 1).all():
            return "a second id"
        return "constant" if len(matrix) > 1 and (matrix.min(0) == matrix.max(0)).all() else values
    if not matrix.nnz:
        return "empty"
    if values.kind == "set" and column.is_text and matrix.nnz >= FEWEST_TO_JUDGE and matrix.shape[1] > 0.9 * matrix.nnz:
        return "free text"
    return "constant" if matrix.shape[1] == 1 and values.words and matrix.nnz == matrix.shape[0] > 1 else values
