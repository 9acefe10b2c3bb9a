"""The tables that ``predict`` takes: pairs of a graph's nodes, or some of its nodes."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from dist_dignn.errors import InputError
from dist_dignn.graph.block import BLOCK_ELEMENTS
from dist_dignn.graph.edge_rows import EdgeRows
from dist_dignn.graph.info import EdgeInfo
from dist_dignn.graph.node_types import ENDS, TYPE_COLUMNS
from dist_dignn.graph.store import NO_SIDE, SOURCE_SIDE
from dist_dignn.ingest import names
from dist_dignn.ingest.column import Column
from dist_dignn.ingest.encode.features import dense_rows
from dist_dignn.ingest.encode.stored import encode_as, model_reader
from dist_dignn.ingest.encode.values import ValueReader
from dist_dignn.ingest.ids import read_ids
from dist_dignn.ingest.node_lookup import NodeLookup, same_name
from dist_dignn.ingest.options import ImportOptions
from dist_dignn.ingest.query_columns import id_column, named_ends, named_ids, pair_columns
from dist_dignn.ingest.read.layout import Hints
from dist_dignn.ingest.read.table import Table, joined, open_table, read_whole
from dist_dignn.ingest.times import read_times
from dist_dignn.ingest.units import check_units
from dist_dignn.storage import Location


def read_pairs(
    file: Location,
    lookup: NodeLookup,
    wanted: EdgeInfo,
    ends: list[str | None],
    side: int | None,
    *,
    allow_drift: bool = False,
) -> Iterator[EdgeRows]:
    """The pairs, a few hundred thousand at a time.

    Args:
        wanted: It has the features that each pair needs.
        ends: The source and the target column, where the user has named them.
        side: That of the sources, if the user has named their type.
        allow_drift: Whether a column that seems to have another unit is taken as it is.
    """
    hints = Hints(
        tuple(filter(None, ends)),
        lambda cells: all(named_ends(cells, lookup)),
        lambda cells: lookup.knows_any(cells[:2]),
        repeats_ids=True,
    )
    options = ImportOptions(edges=file.uri)
    table = open_table(file, options, hints)
    needed = [column.name for column in wanted.columns]
    if lacking := [name for name in needed if not names.lookup(table.names, name)]:
        raise InputError(
            f"The model needs the column {lacking[0]!r} for each pair, which the pairs lack. Give a table with "
            f"the columns source, target, {', '.join(needed[:8])}{', ...' * (len(needed) > 8)}."
        )
    featured = [names.lookup(table.names, name)[0] for name in needed]
    own = lookup.info.edge_table
    timed = names.lookup(table.names, own.time)[:1] if own and own.time and own.label else []
    described = list(dict.fromkeys([*featured, *timed]))
    typed = [index for index in _type_column(table, lookup) if index not in described]
    indices = [*pair_columns(table, lookup, ends, described), *described, *typed]
    spelling = options.spelling(table.separator).model_copy(update={"date_format": wanted.spelling.date_format})
    for sources, targets, *rest in _gathered(table, indices, max(lookup.info.nodes, BLOCK_ELEMENTS // 16)):
        columns = rest[: len(described)]
        reader = model_reader(columns, spelling, wanted.spelling)
        features = encode_as(wanted.columns, columns, reader, "")
        times = _times(columns[described.index(timed[0])], reader) if timed else None
        if not allow_drift:
            check_units(features, table.name)
        stated = _stated_sides(lookup, rest[len(described) :], side, len(sources.values))
        named = _side_by_name(lookup, sources)
        if named is None and (other := _side_by_name(lookup, targets)) is not None:
            named = 1 - other
        sides = _sides(lookup, sources, stated, named)
        pairs = EdgeRows.plain(
            lookup.nodes(sources, sides, strict=stated is not None), lookup.nodes(targets, 1 - sides)
        )
        yield replace(pairs, features=dense_rows(features, len(sources.values)), times=times)


def _times(column: Column, reader: ValueReader) -> np.ndarray:
    """Read the pairs' times. They only tell new rows from the graph's own, so an unreadable one counts as missing."""
    with suppress(InputError):
        return read_times(column, reader, False, "")
    return np.full(len(column.values), np.nan)


def _gathered(table: Table, indices: list[int], rows: int) -> Iterator[list[Column]]:
    """Join batches into larger ones, since each lookup hashes all of the graph's ids."""
    waiting = list[Sequence[Column]]()
    any_rows = False
    for batch in table.batches(indices):
        waiting += [batch] if len(batch[0].values) else []
        if sum(len(each[0].values) for each in waiting) >= rows:
            yield joined(table, waiting)
            waiting = []
            any_rows = True
    if waiting or not any_rows:
        yield joined(table, waiting)


def read_nodes(file: Location, lookup: NodeLookup, column: str | None, side: int | None) -> tuple[np.ndarray, pa.Array]:
    """Each node counts once. ``column`` holds the ids, and ``side`` is their type's, if the user has named these.

    Returns:
        The nodes; and the ids of those that are numbered after the graph's own. They are new sources of a bipartite
        graph, which the table must name as such.
    """
    hints = Hints(
        (column,) if column else (),
        lambda cells: bool(named_ids(cells, lookup)),
        lambda cells: lookup.knows_any(cells[:1]),
    )
    table = open_table(file, ImportOptions(edges=file.uri), hints)
    ids, *types = read_whole(table, [id_column(table, lookup, column, side), *_type_column(table, lookup)])
    stated = _stated_sides(lookup, types, side, len(ids.values))
    named = lookup.type_named(ids.name) if stated is None else _side_by_name(lookup, ids)
    if stated is None and named is None and lookup.shares_ids:
        if types:
            raise _unknown_types(lookup, types[0], np.ones(len(ids.values), bool))
        if column is None and names.nouns(ids.name) and not named_ids([ids.name], lookup):
            raise InputError(
                f"In {table.name}, the column {ids.name!r} is named like neither node type, and the two share ids. "
                f"Name it {lookup.types[0]!r} or {lookup.types[1]!r}, or pass --type."
            )
    typed = lookup.has_types and (stated is not None or named is not None)
    nodes = lookup.nodes(ids, _sides(lookup, ids, stated, named), strict=stated is not None, new_sources=typed)
    new = read_ids(ids).filter(nodes < 0).dictionary_encode()
    nodes[nodes < 0] = lookup.info.nodes + new.indices.to_numpy()
    return nodes[np.sort(np.unique(nodes, return_index=True)[1])], new.dictionary


def _type_column(table: Table, lookup: NodeLookup) -> list[int]:
    found = [index for title in TYPE_COLUMNS for index in names.lookup(table.names, title)]
    return found[:1] if lookup.has_types else []


def _side_by_name(lookup: NodeLookup, column: Column) -> int | None:
    """Return the side that a column is named after. ``source`` and ``target`` may hold either, as with ``--top-k``."""
    generic = any(same_name(column.name, end) for end in ENDS)
    return None if generic or not lookup.has_types else lookup.type_named(column.name)


def _stated_sides(lookup: NodeLookup, types: list[Column], side: int | None, rows: int) -> np.ndarray | None:
    """Each row's side by the ``type`` column, or by ``--type``. A column that names no type is about something else."""
    stated = None if side is None else np.full(rows, side)
    if not types or not types[0].is_text:
        return stated
    encoded = types[0].values.dictionary_encode()
    named = [lookup.type_named(name) for name in encoded.dictionary.to_pylist()]
    by_code = np.array([NO_SIDE if each is None else each for each in (*named, None)])
    sides = by_code[encoded.indices.fill_null(-1).to_numpy()]
    if (sides == NO_SIDE).all():
        return stated
    if not lookup.shares_ids and side is None:  # The ids tell, also that of a node which has no type.
        return None
    if (sides == NO_SIDE).any():
        raise _unknown_types(lookup, types[0], sides == NO_SIDE)
    if side is not None and (sides != side).any():
        raise types[0].refusal(sides != side, "is not the type that --type names", "Leave --type out.")
    return sides


def _unknown_types(lookup: NodeLookup, types: Column, marked: np.ndarray) -> InputError:
    remedy = f"Write {lookup.types[0]!r} or {lookup.types[1]!r}; or remove the column, and pass --type."
    return types.refusal(marked, f"is no node type of {lookup.info.name}", remedy)


def _sides(lookup: NodeLookup, ids: Column, stated: np.ndarray | None, named: int | None) -> np.ndarray:
    """Return the sides that the user has stated, which must agree with the ``named`` one. The default is the source."""
    if stated is None:
        return np.full(len(ids.values), SOURCE_SIDE if named is None else named)
    if named is not None and (stated != named).any():
        problem = f"is said to be of the type {lookup.types[1 - named]!r}, but the header says {lookup.types[named]!r}"
        raise ids.refusal(stated != named, problem, "Rename the column, or correct the type.")
    return stated
