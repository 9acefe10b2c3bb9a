"""Opening a table by its content, whatever its file is called."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from dist_dignn.errors import InputError
from dist_dignn.ingest.column import Column
from dist_dignn.ingest.options import ImportOptions
from dist_dignn.ingest.read.formats import check_no_stale_files
from dist_dignn.ingest.read.layout import Hints
from dist_dignn.ingest.read.lines import decompressed, first_bytes
from dist_dignn.ingest.read.parquet_table import ParquetTable
from dist_dignn.ingest.read.text_folder import TextFolder, size_of
from dist_dignn.ingest.read.text_table import TextTable
from dist_dignn.storage import Location

Table = TextTable | TextFolder | ParquetTable
"""Each has a ``name``, its columns' ``names``, a ``separator``, ``describe()``, ``head`` and ``batches``."""


def is_folder(place: Location) -> bool:
    return not place.is_file() and bool(place.exists() and place.children())


def is_parquet(file: Location) -> bool:
    return first_bytes(file)[:4] == b"PAR1"


def first_text(place: Location) -> str:
    """The start of a text file, as far as it is ASCII; of anything else, nothing."""
    if is_folder(place) or is_parquet(place):
        return ""
    with decompressed(place) as source:
        return source.read(2**16).decode("ascii", "ignore")


def open_table(place: Location, options: ImportOptions, hints: Hints) -> Table:
    hints = replace(hints, separator=options.separator, header=options.header)
    if not is_folder(place):
        return ParquetTable(place) if is_parquet(place) else TextTable(place, hints, options.encoding)
    check_no_stale_files(place)
    children = sorted((child for child in place.children() if child.name[0] not in "._"), key=lambda child: child.name)
    parts = [child for child in children if child.is_file() and size_of(child)]
    if not parts or any(is_parquet(part) or part.name.endswith((".parquet", ".pq")) for part in parts):
        return ParquetTable(place)
    if inner := [child.name for child in children if is_folder(child)]:
        raise InputError(
            f"{place.name} holds text files and the folder {inner[0]}. Give one file, or one table's parts."
        )
    return TextFolder(place.name, parts, hints, options.encoding)


def index_columns(table: Table) -> list[str]:
    """The first columns, if pandas saved them as the index."""
    return table.index if isinstance(table, ParquetTable) else []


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
        replace(pieces[0], values=pa.concat_arrays([piece.values for piece in pieces]), where=where)
        for pieces in zip(*batches, strict=True)
    ]
