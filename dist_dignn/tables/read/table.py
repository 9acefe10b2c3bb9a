"""Opening a table by its content, whatever its file is called."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
import pyarrow as pa

from dist_dignn.errors import InputError
from dist_dignn.storage import Location
from dist_dignn.tables.column import Column
from dist_dignn.tables.read.layout import Hints
from dist_dignn.tables.read.lines import first_bytes
from dist_dignn.tables.read.text_table import TextTable


class Table(Protocol):
    name: str
    names: list[str]

    @property
    def separator(self) -> str | None:
        """Nothing for a file that is not text."""

    def describe(self) -> str:
        """How it was read."""

    def batches(self, places: list[int]) -> Iterator[list[Column]]:
        """The columns at ``places``, some rows at a time."""


def is_parquet(place: Location) -> bool:
    return (not place.is_file() and bool(place.exists() and place.children())) or first_bytes(place)[:4] == b"PAR1"


def open_table(place: Location, hints: Hints, encoding: str | None) -> Table:
    if is_parquet(place):
        from dist_dignn.tables.read.parquet_table import ParquetTable

        return ParquetTable(place)
    return TextTable(place, hints, encoding)


def read_whole(table: Table, places: list[int]) -> list[Column]:
    batches = [batch for batch in table.batches(places) if len(batch[0].values)]
    if not batches:
        raise InputError(f"{table.name} has no rows. Check that it was written whole.")
    starts = np.cumsum([0, *(len(batch[0].values) for batch in batches)])
    wheres = [batch[0].where for batch in batches]

    def where(row: int) -> str:
        number = int(np.searchsorted(starts, row, "right")) - 1
        return wheres[number](row - starts[number])

    return [
        Column(pieces[0].name, pa.concat_arrays([piece.values for piece in pieces]), where)
        for pieces in zip(*batches, strict=True)
    ]
