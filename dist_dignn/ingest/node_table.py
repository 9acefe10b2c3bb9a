"""The node table: an id for each node, and its other columns as they stand in the file."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_dignn.errors import InputError
from dist_dignn.ingest import names
from dist_dignn.ingest.column import Column, shown
from dist_dignn.ingest.ids import read_ids
from dist_dignn.ingest.node_index import NodeIndex
from dist_dignn.ingest.options import ImportOptions
from dist_dignn.ingest.read.layout import Hints
from dist_dignn.ingest.read.parquet_table import UNNAMED_INDEX, ParquetTable
from dist_dignn.ingest.read.table import Table, index_columns, open_table, read_whole
from dist_dignn.storage import Location


@dataclass(frozen=True, eq=False)
class NodeTable:
    file: str
    description: str
    ids: Column | None
    """It is ``None`` for a matrix, whose rows stand for the nodes in some order."""
    columns: list[Column]
    header: list[str] = field(default_factory=list)
    """The names by which the user may mean a column, the id's among them."""
    separator: str | None = None
    repeats: int = 0
    """Rows that were dropped, as their nodes were listed twice."""
    rivals: frozenset[str] = frozenset()
    """If the ids were taken by position, these are the names of the other columns that no option names."""

    @property
    def typed_text(self) -> bool:
        """Whether the file's own type says that the ids are strings, whatever they look like."""
        return self.ids is not None and self.ids.is_text and self.separator is None and bool(self.header)


def read_node_table(file: Location, options: ImportOptions) -> NodeTable:
    def usual(cells: list[str]) -> bool:
        return names.matching(cells, names.IDS) is not None and not any(cell[:1].isdigit() for cell in cells[:2])

    given = *filter(None, [options.id]), *options.label, *options.split
    table = open_table(file, options, Hints(given, usual))
    header = list(table.names)
    key = names.find(header, options.id, table.name, "--id") if options.id else names.matching(header, names.IDS)
    if key is None and len(index_columns(table)) == 1:
        key = 0
    by_position = key is None
    columns = read_whole(table)
    if key is None:
        columns, key = _with_ids_by_position(table, columns, options)
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(f"{table.name} has two columns named {repeated[0]!r}. Rename or remove one.")
    columns = [c if c.name else replace(c, name=f"unnamed {k + 1}") for k, c in enumerate(columns)]
    header = [column.name for column in columns]
    ids = columns.pop(key)
    read = NodeTable(table.name, table.describe(), ids, columns, header, table.separator)
    return distinct(with_rivals(read, options) if by_position else read, options)


def _with_ids_by_position(table: Table, columns: list[Column], options: ImportOptions) -> tuple[list[Column], int]:
    """Take the ids from the first column. An unnamed pandas index holds them only if no column can."""
    labels = columns[0].values.to_pylist() if not columns[0].name and len(columns) > 1 else []
    if labels and labels in ([str(k + one) for k in range(len(labels))] for one in (0, 1)):
        return columns, int(_is_like_ids(columns[1], options))
    if not isinstance(table, ParquetTable) or _is_like_ids(columns[0], options):
        return columns, 0
    if UNNAMED_INDEX in table.names:
        return columns, table.names.index(UNNAMED_INDEX)
    if table.row_labels is None:
        return columns, 0
    return [*columns, Column(UNNAMED_INDEX, pa.array(table.row_labels), columns[0].where)], len(columns)


def _is_like_ids(column: Column, options: ImportOptions) -> bool:
    """Tell whether a column looks like ids. A few repeats or gaps are allowed, so that they are reported as errors."""
    if pa.types.is_nested(column.values.type) or column.categorical or _has_purpose(column.name, options):
        return False
    values = pc.unique(column.values).drop_null()
    if pa.types.is_floating(values.type) and pc.all(pc.equal(values, pc.floor(values))).as_py():
        values = values.cast(pa.int64(), safe=False)
    few_repeats = 2 * len(values) > len(column.values) or options.repeated_nodes != "error"
    return few_repeats and could_be_ids(column.with_values(values))


def _has_purpose(name: str, options: ImportOptions) -> bool:
    given = (*options.label, *options.split, *options.include, *options.exclude, options.node_time, options.graph_id)
    return names.key(name) in {*names.LABELS, *map(names.key, filter(None, given))}


def with_rivals(table: NodeTable, options: ImportOptions) -> NodeTable:
    return replace(table, rivals=frozenset(c.name for c in table.columns if not _has_purpose(c.name, options)))


def could_be_ids(column: Column) -> bool:
    """Whether its values all differ, and are words or whole numbers."""
    values = column.values
    if not (column.is_text or pa.types.is_integer(values.type)) or pc.count_distinct(values).as_py() < len(values):
        return False
    return not column.is_text or not pc.any(pc.match_substring_regex(values, r"^[\[{]|^-?\d*[.,]\d*[1-9]")).as_py()


def distinct(table: NodeTable, options: ImportOptions) -> NodeTable:
    """Return the table with each node once, and with its id as an integer or as text."""
    assert table.ids is not None
    ids = table.ids.with_values(read_ids(table.ids))
    numbers = NodeIndex().number(ids.values)
    if numbers[-1] == len(numbers) - 1:
        return replace(table, ids=ids)
    first_rows = np.unique(numbers, return_index=True)[1]
    if options.repeated_nodes == "error":
        again = np.setdiff1d(np.arange(len(numbers)), first_rows)
        earlier = ids.where(first_rows[numbers[again[0]]]).rpartition(", ")[2]
        raise InputError(
            f"{ids.where(again[0])}: node {shown(ids.values[int(again[0])].as_py())} is listed already, at {earlier} "
            f"({len(again):,} such rows, by column {ids.name!r}).\n"
            "Remove the repeats, name another column as --id, or pass --repeated-nodes first or last."
        )
    if options.repeated_nodes == "last":
        first_rows = np.sort(len(numbers) - 1 - np.unique(numbers[::-1], return_index=True)[1])
    columns = [column.take(first_rows) for column in table.columns]
    return replace(table, ids=ids.take(first_rows), columns=columns, repeats=len(numbers) - len(first_rows))


def id_values(table: NodeTable | None) -> pa.Array:
    return pa.array([], pa.int64()) if table is None or table.ids is None else table.ids.values
