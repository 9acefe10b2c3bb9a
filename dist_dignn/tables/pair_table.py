"""The tables that ``predict`` takes: pairs of a graph's nodes, or some of its nodes."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_dignn.data.block import BLOCK_ELEMENTS
from dist_dignn.data.edge_rows import EdgeRows
from dist_dignn.data.info import EdgeInfo
from dist_dignn.data.store import NO_SIDE, SOURCE_SIDE, TARGET_SIDE, GraphStore
from dist_dignn.errors import InputError
from dist_dignn.storage import Location
from dist_dignn.tables import ids as node_ids
from dist_dignn.tables import names
from dist_dignn.tables.column import TEXT, Column
from dist_dignn.tables.edge_columns import choose_columns
from dist_dignn.tables.encode.features import dense_rows
from dist_dignn.tables.encode.stored import encode_as, model_reader
from dist_dignn.tables.encode.values import ValueReader
from dist_dignn.tables.options import ImportOptions
from dist_dignn.tables.read.layout import Hints
from dist_dignn.tables.read.table import Table, joined, open_table, read_whole
from dist_dignn.tables.times import read_times


class NodeLookup:
    """From the user's ids to a store's nodes. Where both sides have an id, the column's own side is meant."""

    def __init__(self, store: GraphStore) -> None:
        self._name, self._ids, sides = store.info.name, store.ids(), store.sides()
        self._sides = np.full(len(self._ids), NO_SIDE) if sides is None else sides

    def knows_any(self, cells: list[str]) -> bool:
        return bool(pc.any(pc.is_in(self._ids.cast(TEXT), pa.array(cells, TEXT))).as_py())

    def _find(self, ids: pa.Array, side: int) -> np.ndarray:
        order = np.argsort(self._sides != side, kind="stable")
        known = self._ids.take(order)
        ids, known = (ids, known) if ids.type == known.type else (ids.cast(TEXT), known.cast(TEXT))
        return np.append(order, -1)[pc.index_in(ids, known).fill_null(-1).to_numpy()]

    def nodes(self, column: Column, side: int) -> np.ndarray:
        ids = node_ids.read_ids(column)
        if ((nodes := self._find(ids, side)) < 0).any():
            nodes = np.where(nodes < 0, self._find(node_ids.without_formatting(ids), side), nodes)
        if (unknown := nodes < 0).any():
            hint = node_ids.similar_id_hint(ids[int(unknown.argmax())].as_py(), self._ids)
            remedy = "Remove such rows; or import a graph that has these nodes, and pass it as --graph."
            raise column.refusal(unknown, f"is no node of {self._name}", f"{hint} {remedy}".lstrip())
        return nodes

    def node(self, given: object) -> int:
        """Of one id, as it was typed."""
        if (number := int(self._find(pa.array([str(given).strip()], TEXT), SOURCE_SIDE)[0])) < 0:
            hint = node_ids.similar_id_hint(str(given), self._ids).strip() or "Check the id, or --graph."
            raise InputError(f"{given!r} is no node of {self._name}. {hint}")
        return number

    def ends(self, sources: Column, targets: Column) -> EdgeRows:
        pairs = EdgeRows.plain(self.nodes(sources, SOURCE_SIDE), self.nodes(targets, TARGET_SIDE))
        # An id that its own side lacks must not be taken for the other side's node of the same id.
        if (alike := (side := self._sides[pairs.sources]) == self._sides[pairs.targets]).any() and self._shares_ids():
            column = targets if side[alike.argmax()] == SOURCE_SIDE else sources
            raise column.refusal(alike, f"is no node on that side of {self._name}", "Check the columns' order.")
        return pairs

    def on_side(self, column: Column, side: int) -> np.ndarray:
        nodes = self.nodes(column, side)
        if (other := self._sides[nodes] != side).any() and self._shares_ids():
            remedy = "The column's name says which side is meant: source or target."
            raise column.refusal(other, f"is no node on that side of {self._name}", remedy)
        return nodes

    def _shares_ids(self) -> bool:
        return pc.count_distinct(self._ids).as_py() < len(self._ids)


def read_pairs(file: Location, store: GraphStore, wanted: EdgeInfo, options: ImportOptions) -> Iterator[EdgeRows]:
    """With the features that ``wanted`` has, a few hundred thousand at a time."""
    lookup, needed, usual = NodeLookup(store), [column.name for column in wanted.columns], store.info.end_names

    def has_usual_names(cells: list[str]) -> bool:
        return bool(usual) and all(names.lookup(cells, name) for name in usual)

    given = tuple(filter(None, (options.source, options.target)))
    hints = Hints(
        given,
        lambda cells: has_usual_names(cells) or names.edge_ends(cells) is not None,
        lambda cells: lookup.knows_any(cells[:2]),
        repeats_ids=True,
    )
    table = open_table(file, options, hints)
    if not given and has_usual_names(table.names):
        options = options.model_copy(update={"source": usual[0], "target": usual[1]})
    if lacking := [name for name in needed if not names.lookup(table.names, name)]:
        raise InputError(
            f"The model needs the column {lacking[0]!r} for each pair, which the pairs lack. Give a table with "
            f"the columns source, target, {', '.join(needed[:8])}{', ...' * (len(needed) > 8)}."
        )
    places = [names.lookup(table.names, name)[0] for name in needed]
    spelling = options.spelling(table.separator).model_copy(update={"date_format": wanted.spelling.date_format})
    rows = max(store.info.nodes, BLOCK_ELEMENTS // 16)
    own = store.info.edge_table
    timed = [table.names[p] for p in names.lookup(table.names, own.time)[:1]] if own and own.time and own.label else []
    places = list(dict.fromkeys([*places, *map(table.names.index, timed)]))
    for sources, targets, *columns in _gathered(table, [*choose_columns(table, options, places), *places], rows):
        reader = model_reader(columns, spelling, wanted.spelling)
        features = dense_rows(encode_as(wanted.columns, columns, reader, ""), len(sources.values))
        times = next((_times(column, reader) for column in columns if column.name in timed), None)
        yield replace(lookup.ends(sources, targets), features=features, times=times)


def _times(column: Column, reader: ValueReader) -> np.ndarray:
    """They only tell new rows from the graph's own, so a time that cannot be read counts as none."""
    with suppress(InputError):
        return read_times(column, reader, False, "")
    return np.full(len(column.values), np.nan)


def _gathered(table: Table, places: list[int], rows: int) -> Iterator[list[Column]]:
    """Looking ids up hashes all of the graph's, so about as many are taken at once."""
    waiting, any_rows = list[Sequence[Column]](), False
    for batch in table.batches(places):
        waiting += [batch] if len(batch[0].values) else []
        if sum(len(each[0].values) for each in waiting) >= rows:
            yield joined(table, waiting)
            waiting, any_rows = [], True
    if waiting or not any_rows:
        yield joined(table, waiting)


def read_nodes(file: Location, store: GraphStore) -> np.ndarray:
    """From the column of ids, or of the graph's sources or targets, or else from the first. Each counts once."""
    lookup, ends = NodeLookup(store), [names.key(name) for name in store.info.end_names]
    usual = (*names.IDS, *ends, "source", "target")
    hints = Hints((), lambda cells: names.matching(cells, usual) is not None, lambda cells: lookup.knows_any(cells[:1]))
    table = open_table(file, ImportOptions(edges=file.uri), hints)
    (column,) = read_whole(table, [names.matching(table.names, usual) or 0])
    nodes = lookup.on_side(column, TARGET_SIDE if names.key(column.name) in (*ends[1:], "target") else SOURCE_SIDE)
    return nodes[np.sort(np.unique(nodes, return_index=True)[1])]
