"""The tables of a SQLite database."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from dist_dignn.errors import InputError, first_line, suggest
from dist_dignn.ingest import names
from dist_dignn.ingest.column import TEXT, Column, as_array
from dist_dignn.storage import Location

MAGIC = b"SQLite format 3\0"
ROWS_AT_ONCE = 2**16


@dataclass(frozen=True)
class DeclaredKeys:
    """What a table says of itself: its primary key if that is one column, and the table that each foreign key names."""

    id: str | None
    foreign_keys: dict[str, str]


def is_database(location: Location) -> bool:
    if not location.is_file():
        return False
    with location.accessing(), location.open() as file:
        return file.read(len(MAGIC)) == MAGIC


@contextmanager
def _opened(location: Location) -> Iterator[sqlite3.Connection]:
    if not location.is_local:
        raise InputError(f"{location} is a SQLite database, which must lie on this machine. Copy it here.")
    try:
        with closing(sqlite3.connect(f"{Path(location.uri).as_uri()}?mode=ro", uri=True)) as connection:
            yield connection
    except sqlite3.Error as error:
        raise InputError(f"Cannot read {location.name}: {first_line(error)}. Check that it is whole.") from error


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def table_names(location: Location, kinds: tuple[str, ...] = ("table",)) -> list[str]:
    with _opened(location) as connection:
        listed = connection.execute("select name, type from sqlite_master").fetchall()
    return [name for name, kind in listed if kind in kinds and not name.startswith("sqlite_")]


def declared_keys(location: Location, table: str) -> DeclaredKeys:
    with _opened(location) as connection:
        primary = connection.execute("select name from pragma_table_info(?) where pk", [table]).fetchall()
        query = 'select "from", "table" from pragma_foreign_key_list(?) group by id having count(*) = 1'
        foreign = connection.execute(query, [table]).fetchall()
    return DeclaredKeys(primary[0][0] if len(primary) == 1 else None, dict(foreign))


def read_table(location: Location, table: str) -> list[Column]:
    """A table or a view."""
    tables = table_names(location, ("table", "view"))
    if not (found := names.lookup(tables, table)):
        raise InputError(f"{location.name} has no table {table!r}. Name one with `table:`. {suggest(table, tables)}")
    name = tables[found[0]]
    with _opened(location) as connection:
        cursor = connection.execute(f"select * from {_quoted(name)}")
        titles = [described[0] for described in cursor.description]
        chunks = []
        while rows := cursor.fetchmany(ROWS_AT_ONCE):
            chunks.append([_as_array(values) for values in zip(*rows, strict=True)])
    if not chunks:
        raise InputError(f"The table {name} of {location.name} has no rows. Leave it out.")

    def where(row: int) -> str:
        return f"{location.name}, table {name}, row {row + 1}"

    return [Column(title, _joined(own), where) for title, own in zip(titles, zip(*chunks, strict=True), strict=True)]


def _as_array(values: tuple[Any, ...]) -> pa.Array:
    """SQLite lets a column hold numbers beside text, and its own import of a CSV file leaves empty cells as text."""
    array = as_array([None if value == "" else value for value in values])
    return array.cast(TEXT) if pa.types.is_string(array.type) else array


def _joined(chunks: tuple[pa.Array, ...]) -> pa.Array:
    kinds = {chunk.type for chunk in chunks} - {pa.null()} or {TEXT}
    common = kinds.pop() if len(kinds) == 1 else pa.float64() if kinds == {pa.int64(), pa.float64()} else TEXT
    return pa.concat_arrays([chunk.cast(common, safe=False) for chunk in chunks])
