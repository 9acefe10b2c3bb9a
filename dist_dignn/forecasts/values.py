"""The columns of each table that a forecast aggregates."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.sparse

from dist_dignn.graph.block import Matrix
from dist_dignn.graph.encoding import ColumnEncoding
from dist_dignn.graph.schema import HistoryInfo, TableInfo
from dist_dignn.graph.typed import TypedGraph

MAX_VALUES = 24
"""Of a table. Numbers come first, and then its commonest categories."""
MAX_OF_A_VECTOR = 8
MIN_ROWS = 10


@dataclass(frozen=True, eq=False)
class RowValues:
    """Some features of some rows.

    Attributes:
        scaled: (rows, values), as the network reads them.
        amounts: The same in their own unit, over their typical size, so that their sum means something.
        are_numbers: (values,). Any other marks a category.
    """

    names: list[str]
    scaled: np.ndarray
    amounts: np.ndarray
    are_numbers: np.ndarray

    def take(self, rows: np.ndarray) -> "RowValues":
        return RowValues(self.names, self.scaled[rows], self.amounts[rows], self.are_numbers)

    def first(self, count: int) -> "RowValues":
        return RowValues(self.names[:count], self.scaled[:, :count], self.amounts[:, :count], self.are_numbers[:count])

    def beside(self, other: "RowValues") -> "RowValues":
        pairs = (self.scaled, other.scaled), (self.amounts, other.amounts), (self.are_numbers, other.are_numbers)
        return RowValues(self.names + other.names, *map(np.hstack, pairs))


@dataclass(frozen=True)
class _Feature:
    column: ColumnEncoding
    index: int
    """Within the column."""

    @property
    def is_mark(self) -> bool:
        return self.index == self.column.width

    @property
    def is_number(self) -> bool:
        return self.column.kind in ("number", "vector", "sparse") and not self.is_mark

    @property
    def name(self) -> str:
        column = self.column
        if self.is_mark:
            return f"{column.name} missing"
        if column.values:
            return f"{column.name}={column.values[self.index]}"
        return column.name if column.width == 1 else f"{column.name}[{self.index}]"

    def unscaled(self, values: np.ndarray) -> np.ndarray:
        column = self.column
        if not (self.is_number and column.scale):
            return values
        values = values.astype(np.float64) * column.scale[self.index] + column.center[self.index]
        return np.sign(values) * np.expm1(abs(values).clip(max=80)) if column.log else values


def _features(table: TableInfo) -> dict[int, _Feature]:
    """Those that can be aggregated, by their indices. Text and dates cannot."""
    found: dict[int, _Feature] = {}
    first = 0
    for column in table.columns:
        count = min(column.features, MAX_OF_A_VECTOR) if column.kind in ("vector", "sparse") else column.features
        if column.kind not in ("text", "date"):
            found |= {first + index: _Feature(column, index) for index in range(count)}
        first += column.features
    return found


def tables_of(graph: TypedGraph) -> Iterator[tuple[TableInfo, Matrix, np.ndarray]]:
    """Each node type and then each relation, with its features and its rows' times."""
    for nodes in graph.nodes:
        yield nodes.info, nodes.features, nodes.times_of(np.arange(len(nodes)))
    for edges in graph.edges:
        yield edges.info, edges.rows.features, graph.times_of(edges)


def fit_values(table: TableInfo, past: Matrix) -> tuple[list[int], list[float]]:
    """As ``HistoryInfo.summarized`` and ``sizes`` have them, from the features of a table's ``past`` rows."""
    features = _features(table)
    past = scipy.sparse.csr_array(past)
    nonzeros = np.bincount(past.indices[past.data != 0], minlength=past.shape[1])
    # A category that nearly every row has says no more than the count of the rows.
    rarer = np.minimum(nonzeros, past.shape[0] - nonzeros)
    useful = [index for index, own in features.items() if own.is_number or rarer[index] >= MIN_ROWS]
    chosen = sorted(useful, key=lambda index: -np.inf if features[index].is_number else -rarer[index])[:MAX_VALUES]
    columns = past[:, chosen].toarray().T
    sizes = [
        abs(features[index].unscaled(own)).sum() / max(len(own), 1) for index, own in zip(chosen, columns, strict=True)
    ]
    return chosen, [float(size or 1) * features[index].is_number for index, size in zip(chosen, sizes, strict=True)]


def table_values(graph: TypedGraph, history: HistoryInfo) -> list[RowValues]:
    """For each of ``tables_of``."""
    found = []
    for (table, matrix, _), chosen, sizes in zip(tables_of(graph), history.summarized, history.sizes, strict=True):
        features = _features(table)
        scaled = scipy.sparse.csr_array(matrix)[:, chosen].toarray()
        amounts = scaled.copy()
        for position in np.flatnonzero(sizes).tolist():
            own = features[chosen[position]]
            amounts[:, position] = own.unscaled(scaled[:, position]) / sizes[position]
            if own.column.marks_missing:
                mark = chosen[position] - own.index + own.column.width
                amounts[:, position] *= 1 - scipy.sparse.csr_array(matrix[:, [mark]]).toarray()[:, 0]
        found.append(RowValues([features[index].name for index in chosen], scaled, amounts, np.array(sizes) > 0))
    return found
