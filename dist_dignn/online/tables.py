"""The tables of a request, read with the model's own encodings."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from dist_dignn.errors import InputError, first_line
from dist_dignn.graph.block import Matrix
from dist_dignn.graph.edges import WEIGHT_RULE, invalid_weights
from dist_dignn.graph.encoding import ColumnEncoding, Spelling
from dist_dignn.ingest import names
from dist_dignn.ingest.column import TEXT, Column, as_array, as_mask, listed
from dist_dignn.ingest.encode.stored import encoded, model_reader
from dist_dignn.ingest.encode.values import ValueReader, sparse_column
from dist_dignn.ingest.read.parquet_table import plain_values
from dist_dignn.ingest.schema.columns import feature_matrix

MAX_NODES = 1000
MAX_EDGES = 10_000
MAX_PAIRS = 10_000
MAX_COLUMNS = 50_000
MAX_BYTES = 2**26


@dataclass(frozen=True, eq=False)
class RequestTable:
    """``keys`` has, for each row of a list of records, the names of the columns that it gives."""

    name: str
    columns: list[Column]
    rows: int
    keys: list[frozenset[str]] | None = None

    @classmethod
    def of(cls, given: Any, name: str, most: int) -> "RequestTable":
        """From a DataFrame, an Arrow table, a list of records, or a dict of columns."""
        if isinstance(given, str | bytes | os.PathLike) or not hasattr(given, "__len__"):
            raise InputError(f"{name} is {type(given).__name__}. Give a table, or a list of records.")
        if len(given) > (MAX_COLUMNS if isinstance(given, Mapping) else most):
            raise _too_many(name, len(given), most)
        if isinstance(given, Mapping) and any(map(np.isscalar, given.values())):
            raise InputError(f"{name} is a single record. Put it in a list.")
        try:
            records = _respelled(given, name) if isinstance(given, list | tuple) else None
            table = pa.table(given) if records is None else _from_records(records, name)
        except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(f"{name} cannot be read ({first_line(error)}). Give each column one type.") from error
        if table.num_rows > most:
            raise _too_many(name, table.num_rows, most)

        def where(row: int) -> str:
            return f"{name}, row {row + 1}"

        arrays = (plain_values(column.combine_chunks()) for column in table.columns)
        columns = [Column(title, values, where) for title, values in zip(table.column_names, arrays, strict=True)]
        if records is None:
            return cls(name, columns, table.num_rows)
        return cls(name, columns, len(records), list(map(frozenset, records)))

    @classmethod
    def empty(cls, encodings: list[ColumnEncoding], rows: int) -> "RequestTable":
        """Every cell is missing."""
        return cls("nodes", [Column(own.name, pa.nulls(rows, TEXT), str) for own in encodings], rows)

    def take(self, rows: np.ndarray) -> "RequestTable":
        if len(rows) == self.rows:
            return self
        keys = self.keys and [self.keys[row] for row in rows]
        return RequestTable(self.name, [column.take(rows) for column in self.columns], len(rows), keys)

    def gives_only(self, titles: set[str], are_known: np.ndarray) -> np.ndarray:
        """Whether each row has no other columns. In a DataFrame, a known node's row can only leave them empty."""
        if self.keys is not None:
            return np.array([own <= titles for own in self.keys])
        others = [as_mask(pc.is_null(own.values, nan_is_null=True)) for own in self.columns if own.name not in titles]
        return np.all([are_known, *others], 0) if others else np.ones(self.rows, bool)

    @property
    def header(self) -> list[str]:
        return [column.name for column in self.columns]

    def find(self, *titles: str | None) -> Column | None:
        """The first of these that it has."""
        found = (index for title in titles if title for index in names.lookup(self.header, title))
        return next((self.columns[index] for index in found), None)

    def column(self, *titles: str | None) -> Column:
        """The same, which every row must give."""
        remedy = "Give whole rows, as they were imported, with null for a missing value."
        if (column := self.find(*titles)) is None:
            raise InputError(f"{self.name} lacks the column {next(filter(None, titles))!r}. {remedy}")
        for row, own in enumerate(self.keys or ()):
            if column.name not in own:
                raise InputError(f"{column.where(row)} lacks the column {column.name!r}. {remedy}")
        return column

    def reader(self, trained: Spelling) -> ValueReader:
        return model_reader(self.columns, Spelling(date_format=trained.date_format), trained)

    def features(self, encodings: list[ColumnEncoding], trained: Spelling, others: tuple[str, ...] = ()) -> Matrix:
        """``others`` are more names for a matrix that was imported as ``--features``."""
        reader = self.reader(trained)
        features = []
        for encoding in encodings:
            column = self.column(encoding.name, *others * (encoding.name in ("--features", "x")))
            features.append(encoded(encoding, _as_sparse(column, encoding), reader))
        return feature_matrix(features, self.rows)

    def weights(self) -> np.ndarray:
        column = self.column("weight", "edge_weight", "weights")
        weights = self.reader(Spelling()).numbers(column, WEIGHT_RULE)
        if (invalid := invalid_weights(weights) | (weights == 0)).any():
            raise column.refusal(invalid, "is no positive weight", "Correct it, or leave the edge out.")
        return weights.astype(np.float32)


def _too_many(name: str, rows: int, most: int) -> InputError:
    return InputError(f"{name} has {rows:,} rows, over the limit of {most:,}. Send fewer, or use `predict --graph`.")


def _respelled(records: list[Any] | tuple[Any, ...], name: str) -> list[dict[str, Any]]:
    """The records, with each column spelled as in the first one that has it."""
    if not all(isinstance(record, Mapping) for record in records):
        raise InputError(f"{name} should be a list of records, as in [{{'id': 7, 'age': 31}}].")
    spellings: dict[str, str] = {}
    titles: dict[Any, str] = {}
    for record in records:
        for title in record:
            if title not in titles:
                first = spellings.setdefault(names.key(str(title)), str(title))
                titles[title] = str(title) if first in record else first
    return [{titles[title]: value for title, value in record.items()} for record in records]


def _from_records(records: list[dict[str, Any]], name: str) -> pa.Table:
    titles = dict.fromkeys(title for record in records for title in record)
    if len(titles) > MAX_COLUMNS or len(titles) * len(records) > MAX_BYTES // 8:
        raise InputError(f"{name} has {len(titles):,} columns, which is too many. Send only those of the model.")
    return pa.table({title: as_array([record.get(title) for record in records]) for title in titles})


def _as_sparse(column: Column, encoding: ColumnEncoding) -> Column:
    """A request may give a row of a sparse matrix as a plain list of numbers. A missing row is zero."""
    if encoding.kind != "sparse" or pa.types.is_struct(column.values.type):
        return column
    matrix = ValueReader([column], Spelling()).read(column, "vector", width=encoding.width).matrix
    matrix = np.where(as_mask(column.values.is_null())[:, None], 0, matrix)
    return column.with_values(sparse_column(scipy.sparse.csr_array(matrix)))


def tables_by_name(given: Any, titles: list[str], usual: int | None, what: str, most: int) -> dict[int, RequestTable]:
    """A dict with a table for some of ``titles``; or a single table, which is then for the ``usual`` one."""
    if given is None or (isinstance(given, list | tuple) and not given):
        return {}
    is_nested = isinstance(given, Mapping) and all(map(_is_table, given.values()))
    if not is_nested:
        if usual is None:
            remedy = f"Give {what} as a dict with a table for each of {listed(titles)} that has any."
            raise InputError(remedy if titles else f"This graph's tables all go under nodes. Leave {what} out.")
        given = {titles[usual]: given}
    tables = {}
    for title, table in given.items():
        if not (found := names.lookup(titles, str(title))):
            raise InputError(
                f"{what} has a table {title!r}, but takes {listed(titles) or 'none'}. A table with two keys and no id "
                "goes under edges, and any other under nodes."
            )
        tables[found[0]] = RequestTable.of(table, titles[found[0]] if is_nested else what, most)
    if (rows := sum(table.rows for table in tables.values())) > most:
        raise _too_many(what, rows, most)
    return {number: table for number, table in tables.items() if table.rows}


def _is_table(value: Any) -> bool:
    """And not a column of one."""
    if isinstance(value, list | tuple):
        return all(isinstance(row, Mapping) for row in value)
    return isinstance(value, Mapping) or hasattr(value, "columns")


def as_text(ids: pa.Array) -> list[str]:
    return pc.cast(ids, TEXT).to_pylist()


def rows_in(given: Any) -> int:
    """Of a table, a list, a tuple of columns or an ``edge_index``."""
    columns = given.values() if isinstance(given, dict) else given if isinstance(given, tuple) else ()
    return max([*getattr(given, "shape", [len(given)]), *(len(own) for own in columns if hasattr(own, "__len__"))])
