"""The node table: an id for each node, and its other columns as they stand in the file."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_dignn.errors import InputError
from dist_dignn.storage import Location
from dist_dignn.tables import names
from dist_dignn.tables.column import Column, shown
from dist_dignn.tables.ids import NodeIndex, read_ids
from dist_dignn.tables.options import ImportOptions
from dist_dignn.tables.read.layout import Hints
from dist_dignn.tables.read.table import open_table, read_whole


@dataclass(frozen=True, eq=False)
class NodeTable:
    file: str
    description: str
    ids: Column | None
    """Nothing for a matrix whose rows stand for the nodes in some order."""
    columns: list[Column]
    header: list[str] = field(default_factory=list)
    """The names by which the user may mean a column, the id's among them."""
    separator: str | None = None
    repeats: int = 0
    """Rows that were dropped, as their nodes were listed twice."""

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
    columns = read_whole(table)
    if key is None:
        # A first column without a name is pandas' or R's index, which either only counts the rows or holds the ids.
        counts = not header[0] and columns[0].values.to_pylist() in (
            [str(k + one) for k in range(len(columns[0].values))] for one in (0, 1)
        )
        key = int(counts and len(columns) > 1 and could_be_ids(columns[1]))
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(f"{table.name} has two columns named {repeated[0]!r}. Rename or remove one.")
    columns = [c if c.name else Column(f"unnamed {k + 1}", c.values, c.where) for k, c in enumerate(columns)]
    header, ids = [column.name for column in columns], columns.pop(key)
    return distinct(NodeTable(table.name, table.describe(), ids, columns, header, table.separator), options)


def could_be_ids(column: Column) -> bool:
    """Whether its values all differ, and are words or whole numbers."""
    values = column.values
    if not (column.is_text or pa.types.is_integer(values.type)) or pc.count_distinct(values).as_py() < len(values):
        return False
    return not column.is_text or not pc.any(pc.match_substring_regex(values, r"^[\[{]|^-?\d*[.,]\d*[1-9]")).as_py()


def distinct(table: NodeTable, options: ImportOptions) -> NodeTable:
    """With each node once, and its id as an integer or as text."""
    assert table.ids is not None
    ids = table.ids.with_values(read_ids(table.ids))
    (numbers,) = NodeIndex().number([ids.values])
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
