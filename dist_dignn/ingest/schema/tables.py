"""A table of a schema, read whole."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from dist_dignn.errors import InputError
from dist_dignn.graph.encoding import Spelling
from dist_dignn.ingest import names
from dist_dignn.ingest.column import Column
from dist_dignn.ingest.encode.values import ValueReader
from dist_dignn.ingest.ids import as_integers, read_ids, without_formatting
from dist_dignn.ingest.options import ReadOptions
from dist_dignn.ingest.read.database import is_database, read_table
from dist_dignn.ingest.read.layout import Hints
from dist_dignn.ingest.read.table import open_table, read_whole
from dist_dignn.storage import Location


@dataclass(frozen=True, eq=False)
class Rows:
    """``source`` is the file, and the table's name in it if that is a database."""

    name: str
    source: tuple[str, str | None]
    columns: list[Column]
    spelling: Spelling

    @classmethod
    def read(cls, name: str, file: str, table: str | None, named: tuple[str, ...], options: ReadOptions) -> "Rows":
        """``named`` are columns that it is known to have."""
        location = Location.of(file)
        if is_database(location):
            rows = cls(
                name, (file, names.key(table or name)), read_table(location, table or name), options.spelling(None)
            )
        else:
            opened = open_table(location, options, Hints(named, repeats_ids=True))
            columns = [c if c.name else replace(c, name=f"unnamed {k}") for k, c in enumerate(read_whole(opened))]
            rows = cls(name, (file, None), columns, options.spelling(opened.separator))
        if repeated := [title for title, count in Counter(rows.header).items() if count > 1]:
            raise InputError(f"{name} has two columns named {repeated[0]!r}. Rename or remove one.")
        return replace(rows, columns=[_within(name, column) for column in rows.columns])

    def __len__(self) -> int:
        return len(self.columns[0].values)

    @property
    def header(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def reader(self) -> ValueReader:
        return ValueReader(self.columns, self.spelling)

    def column(self, title: str, purpose: str) -> Column:
        return self.columns[names.find(self.header, title, f"The table {self.name}", purpose)]

    def take(self, rows: np.ndarray) -> "Rows":
        if len(rows) == len(self):
            return self
        return replace(self, columns=[column.take(rows) for column in self.columns])


def _within(table: str, column: Column) -> Column:
    """A message names the file, and the table too where the file's name does not tell."""
    if table in column.where(0):
        return column
    return replace(column, where=lambda row: f"Table {table}, {column.where(row)}")


def plain_ids(column: Column) -> pa.Array:
    """As integers if they all are, so that a text file and a Parquet file agree."""
    return as_integers(without_formatting(read_ids(column)))
