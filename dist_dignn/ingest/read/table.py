"""Opening a table by its content, whatever its file is called."""

import bisect
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace

from dist_dignn.errors import InputError
from dist_dignn.ingest.column import Column
from dist_dignn.ingest.options import ReadOptions
from dist_dignn.ingest.read.formats import check_no_stale_files
from dist_dignn.ingest.read.layout import Hints
from dist_dignn.ingest.read.lines import decompressed, first_bytes
from dist_dignn.ingest.read.parquet_table import ParquetTable
from dist_dignn.ingest.read.text_folder import TextFolder, size_of
from dist_dignn.ingest.read.text_table import TextTable
from dist_dignn.spill import ColumnSpill
from dist_dignn.storage import Location

Table = TextTable | TextFolder | ParquetTable
"""Each has a ``name``, its columns' ``names``, a ``separator``, ``describe()``, ``head`` and ``batches``.

``batches`` can give one of its ``parts`` alone, also in another process.
"""


def is_folder(location: Location) -> bool:
    return not location.is_file() and bool(location.exists() and location.children())


def is_parquet(file: Location) -> bool:
    return first_bytes(file)[:4] == b"PAR1"


def first_text(location: Location) -> str:
    """Return the start of a text file, as far as it is ASCII. For a folder or a Parquet file, it is empty."""
    if is_folder(location) or is_parquet(location):
        return ""
    with decompressed(location) as source:
        return source.read(2**16).decode("ascii", "ignore")


def open_table(location: Location, options: ReadOptions, hints: Hints) -> Table:
    hints = replace(hints, separator=options.separator, header=options.header)
    if not is_folder(location):
        return ParquetTable(location) if is_parquet(location) else TextTable(location, hints, options.encoding)
    check_no_stale_files(location)
    children = sorted(
        (child for child in location.children() if child.name[0] not in "._"), key=lambda child: child.name
    )
    parts = [child for child in children if child.is_file() and size_of(child)]
    if not parts or any(is_parquet(part) or part.name.endswith((".parquet", ".pq")) for part in parts):
        return ParquetTable(location)
    if inner := [child.name for child in children if is_folder(child)]:
        raise InputError(
            f"{location.name} holds text files and the folder {inner[0]}. Give one file, or one table's parts."
        )
    return TextFolder(location.name, parts, hints, options.encoding)


def index_columns(table: Table) -> list[str]:
    """The first columns, if pandas saved them as the index."""
    return table.index if isinstance(table, ParquetTable) else []


def read_whole(table: Table, indices: list[int] | None = None) -> list[Column]:
    batches = table.batches(indices or list(range(len(table.names))))
    return joined(table, (batch for batch in batches if len(batch[0].values)))


def joined(table: Table, batches: Iterable[Sequence[Column]]) -> list[Column]:
    """Large columns are mapped from temporary files, so only a batch or two are in memory."""
    batches = iter(batches)
    leading = list(itertools.islice(batches, 2))
    if not leading:
        raise InputError(f"{table.name} has no rows. Check that it was written whole.")
    if len(leading) == 1:
        return list(leading[0])
    spills = [ColumnSpill(column.values.type) for column in leading[0]]
    starts = [0]
    wheres = []
    for batch in itertools.chain(leading, batches):
        starts.append(starts[-1] + len(batch[0].values))
        wheres.append(batch[0].where)
        for spill, column in zip(spills, batch, strict=True):
            spill.append(column.values)

    def where(row: int) -> str:
        number = bisect.bisect_right(starts, row) - 1
        return wheres[number](row - starts[number])

    return [replace(like, values=spill.array(), where=where) for like, spill in zip(leading[0], spills, strict=True)]
