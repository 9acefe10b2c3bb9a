"""Opening a table by its content, whatever its file is called."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from dist_dignn.errors import InputError
from dist_dignn.storage import Location
from dist_dignn.tables.column import Column
from dist_dignn.tables.options import ImportOptions
from dist_dignn.tables.read.layout import Hints
from dist_dignn.tables.read.lines import first_bytes
from dist_dignn.tables.read.parquet_table import ParquetTable
from dist_dignn.tables.read.text_table import TextTable

Table = TextTable | ParquetTable
"""Each has its file's ``name``, its columns' ``names``, a ``separator``, ``describe()`` and ``batches(places)``."""


def is_parquet(place: Location) -> bool:
    return (not place.is_file() and bool(place.exists() and place.children())) or first_bytes(place)[:4] == b"PAR1"


def open_table(place: Location, options: ImportOptions, hints: Hints) -> Table:
    hints = replace(hints, separator=options.separator, header=options.header)
    return ParquetTable(place) if is_parquet(place) else TextTable(place, hints, options.encoding)


def read_whole(table: Table, places: list[int] | None = None) -> list[Column]:
    batches = table.batches(places or list(range(len(table.names))))
    return joined(table, [batch for batch in batches if len(batch[0].values)])


def joined(table: Table, batches: Sequence[Sequence[Column]]) -> list[Column]:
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
