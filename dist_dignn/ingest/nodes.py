"""Which nodes the graph has: matching the ids of the node table, the features and the edges with each other."""

import logging
import shlex
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_dignn.errors import InputError
from dist_dignn.ingest import ids as node_ids
from dist_dignn.ingest.column import TEXT, Column, listed, shown
from dist_dignn.ingest.edge_table import EdgeTable
from dist_dignn.ingest.node_index import NodeIndex
from dist_dignn.ingest.node_table import NodeTable, could_be_ids, id_values
from dist_dignn.ingest.options import ImportOptions
from dist_dignn.spill import concatenated

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Nodes:
    ids: pa.Array
    """The ids of the node table in its order, and then any others in sorted order."""
    numbers: np.ndarray
    """For each id of the index, its node; −1 if it was dropped."""
    listed: int
    """The number of nodes that come from the node table."""

    def align(self, columns: list[Column], numbers: np.ndarray) -> list[Column]:
        """Reorder ``columns``, which have a row for each of the index's ``numbers``, to have a row for each node."""
        nodes = self.numbers[numbers]
        if np.array_equal(nodes, np.arange(len(self.ids), dtype=np.int32)):
            return columns
        rows = np.full(len(self.ids), -1, np.int32)
        rows[nodes[nodes >= 0]] = np.flatnonzero(nodes >= 0)
        return [column.take(rows) for column in columns]

    def at_ends(self, edges: EdgeTable) -> np.ndarray:
        """Two rows of flags: which nodes are the source of an edge, and which the target."""
        seen = np.zeros((2, len(self.ids) + 1), bool)
        for piece in map(edges.reader(self.numbers), edges.pieces):
            seen[0][piece.sources] = True
            seen[1][piece.targets] = True
        return seen[:, :-1]


def check_id_column(table: NodeTable, nodes: Nodes, edges: EdgeTable) -> None:
    """Ids that were taken by position must be the only column that has all the ids of the edges."""
    assert table.ids is not None
    own = node_ids.comparable(table.ids.values)
    others = {
        c.name: node_ids.comparable(c.values) for c in table.columns if c.name in table.rivals and could_be_ids(c)
    }
    if not others or not edges.rows:
        return
    used = own.filter(np.logical_or(*nodes.at_ends(edges))[: nodes.listed])
    if rivals := [name for name, ids in others.items() if not ids.equals(own) and not pc.is_in(used, ids).false_count]:
        columns = listed([shown(name) for name in (table.ids.name, *rivals)])
        raise InputError(f"In {table.file}, any of the columns {columns} may hold the ids of {edges.file}. Pass --id.")


def resolve_nodes(
    index: NodeIndex, table: NodeTable | None, others: NodeTable | None, edges: EdgeTable, options: ImportOptions
) -> Nodes:
    """``index`` has numbered the ids of ``table``, then those of ``others``, then those of ``edges``."""
    listed = len(id_values(table))
    ids, merged = _merge_spellings(index.ids, listed)

    def refusal(marked: np.ndarray, problem: str, remedy: str) -> InputError:
        for source in (table, others):
            if source is not None and (column := source.ids) is not None:
                bad = pc.is_in(column.values.cast(TEXT), index.ids.filter(marked[merged]).cast(TEXT))
                if (row := pc.index(bad, True).as_py()) >= 0:
                    where = column.where(row)
                    node = column.values[row].as_py()
                    count = _such(pc.sum(bad).as_py(), "row")
                    break
        else:
            where, node, edge_count = edges.first_edge_with(index, marked[merged])
            count = _such(edge_count, "edge")
        hint = _hint(node, ids[:listed], table) if table and not marked[:listed].any() else ""
        return InputError(f"{where}: node {shown(node)} {problem} ({count}).{hint}\n{remedy}")

    if (damaged := node_ids.damaged(ids)).any():
        raise refusal(damaged, "is what a spreadsheet leaves of an id", "Export the ids again, formatted as text.")
    unlisted = np.arange(len(ids), dtype=np.int32) >= listed
    unknown = unlisted if table else node_ids.non_numeric(ids)
    if not table and unknown.any() and edges.first_edge_with(index, unknown[merged])[2] > edges.rows / 2:
        unknown[:] = False  # Not mistakes, but one end of most edges.
    if unknown.any() and options.unknown_nodes in (None, "error"):
        if table:
            remedy = "Add the missing nodes, or pass --unknown-nodes drop or --unknown-nodes add."
            if not options.bipartite:
                remedy += " If the table lists only one of two kinds of node, pass --bipartite."
            raise refusal(unknown, f"is not in {table.file}", remedy)
        remedy = "Remove such rows or pass --unknown-nodes drop; if they are nodes, pass --unknown-nodes add."
        raise refusal(unknown, "is a word among ids that are numbers", remedy)

    added = np.flatnonzero(unlisted & ~(unknown & (options.unknown_nodes == "drop")))
    ids = ids if (table.typed_text if table else edges.typed_text) else _integers_if_kept(ids, listed, added)
    added = added[pc.sort_indices(ids.take(added)).to_numpy()]
    if not listed + len(added):
        raise InputError(f"{edges.file} has no edges, and so the graph has no nodes. Check the file, or pass --nodes.")
    numbers = np.full(len(ids), -1, np.int32)
    numbers[:listed] = np.arange(listed, dtype=np.int32)
    numbers[added] = np.arange(listed, listed + len(added), dtype=np.int32)
    return Nodes(concatenated(ids.type, [ids[:listed], ids.take(added)]), numbers[merged], listed)


def _integers_if_kept(ids: pa.Array, listed: int, added: np.ndarray) -> pa.Array:
    if listed + len(added) == len(ids):
        return node_ids.as_integers(ids)
    kept = np.isin(np.arange(len(ids)), added) | (np.arange(len(ids)) < listed)
    return node_ids.as_integers(pc.if_else(kept, ids, ids[int(kept.argmax())]))


def _merge_spellings(ids: pa.Array, listed: int) -> tuple[pa.Array, np.ndarray]:
    """Merge ids like 7.0 and 7, unless the node table lists both. Return the ids, and each old one's new index."""
    plain = node_ids.without_formatting(ids)
    if not plain.equals(ids):
        encoded = plain.dictionary_encode()
        if not listed or encoded.indices[listed - 1].as_py() == listed - 1:
            first = pc.index(pc.equal(plain, ids), False).as_py()
            log.warning("The ids are whole numbers, so %r is read as %s.", ids[first].as_py(), plain[first].as_py())
            return encoded.dictionary, encoded.indices.to_numpy()
    return ids, np.arange(len(ids), dtype=np.int32)


def _such(count: int, thing: str) -> str:
    return f"{count} such {thing}{'s' * (count != 1)}"


def _hint(node: object, ids: pa.Array, table: NodeTable) -> str:
    if near := node_ids.similar_id_hint(node, ids):
        return near
    for column in table.columns[:100]:
        if column.is_text or pa.types.is_integer(column.values.type):
            values = column.values.cast(TEXT)
            if pc.index(values, str(node)).as_py() >= 0 and pc.count_distinct(values).as_py() == len(values):
                return f" Its column {column.name!r} has that id: --id {shlex.quote(column.name)} would use it."
    return ""


def matrix_rows(features: NodeTable, nodes: Nodes, table: NodeTable | None, choice: str | None) -> np.ndarray:
    """For each node, its row in a matrix without ids; −1 for none."""
    count = len(features.columns[0].values)
    ids = node_ids.as_integers(nodes.ids)
    numbers = None if ids.type == TEXT else ids.to_numpy()
    by_id = numbers is not None and numbers.min() >= 0 and numbers.max() < count
    by_table = np.where(np.arange(len(ids)) < nodes.listed, np.arange(len(ids)), -1)
    fits = {"ids": by_id, "table": table is not None and nodes.listed == count and not table.repeats}
    if choice is None and all(fits.values()) and not np.array_equal(numbers, by_table):  # type: ignore[arg-type]
        raise InputError(
            f"The rows of {features.file} may follow the node table's rows, or row i may be the node with id i. "
            "Pass --feature-rows table or --feature-rows ids."
        )
    if choice is None and table and not fits["table"] and numbers is not None and count > numbers.max() + 1:
        fits["ids"] = by_id = False  # Rows to spare may be a header, or another graph's.
    choice = choice or ("table" if fits["table"] else "ids")
    if not fits[choice]:
        has = f"{table.file} lists {nodes.listed + table.repeats:,} nodes" if table else "there is no node table"
        raise InputError(
            f"{features.file} has {count:,} rows, but {has}, and the ids are{'' if by_id else ' not'} the numbers "
            f"from 0 to {count - 1:,}. Give it a row for each row of a node table that lists no node twice."
        )
    return by_table if choice == "table" or numbers is None else numbers
