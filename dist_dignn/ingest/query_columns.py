"""Which columns of ``--pairs`` and ``--nodes`` hold the ids. Position decides only where there is one reading."""

from collections.abc import Collection

from dist_dignn.errors import InputError
from dist_dignn.graph.node_types import ENDS, TYPE_COLUMNS
from dist_dignn.ingest import names
from dist_dignn.ingest.column import listed
from dist_dignn.ingest.node_lookup import NodeLookup, same_name
from dist_dignn.ingest.read.table import Table

ROW_NUMBERS = ("", "unnamed0", "indexlevel0")
"""What pandas and R call a table's index when they write it."""


def _named(header: list[str], name: str) -> list[int]:
    return names.lookup(header, name) or [k for k, title in enumerate(header) if same_name(title, name)]


def _usual_ends(header: list[str]) -> list[list[int]]:
    """The candidates for each end under names like ``from`` and ``to``, of which a table may have several."""
    pairs = names.end_pairs(header)
    return [sorted({pair[end] for pair in pairs}) for end in range(len(ENDS))]


def named_ends(header: list[str], lookup: NodeLookup) -> list[list[int]]:
    """The columns whose names make them a pair's source, and those that make them its target."""
    own = [_named(header, name) for name in lookup.types]
    keyed = [_named(header, name) for name in lookup.info.end_names or lookup.types]
    readings = [own, keyed, [_named(header, name) for name in ENDS], _usual_ends(header)]
    return next((ends for ends in readings if all(ends)), own)


def named_ids(header: list[str], lookup: NodeLookup) -> list[int]:
    """The columns whose names make them the ids of ``--nodes``. Of a table of pairs, that is the source."""
    encoding = lookup.info.encoding
    titles = [*names.IDS, encoding.id_column] if encoding and encoding.id_column else names.IDS
    ids = [index for title in titles for index in names.lookup(header, title)]
    spellings = zip(lookup.types, lookup.info.end_names or ENDS, ENDS, strict=True)
    sources, targets = ([index for title in titles for index in _named(header, title)] for titles in spellings)
    return sorted({*ids, *(sources or targets)})


def _free(table: Table, taken: Collection[int | None]) -> list[int]:
    """The columns that may hold ids. One that is named like a ``rating`` or a ``price`` does not."""
    reserved = (*ROW_NUMBERS, *map(names.key, TYPE_COLUMNS))
    unreserved = [k for k, title in enumerate(table.names) if k not in taken and names.key(title) not in reserved]
    return [k for k in unreserved if not names.names_an_attribute(table.names[k])]


def _listed(table: Table, indices: list[int]) -> str:
    return listed([repr(table.names[index]) for index in indices])


def pair_columns(table: Table, lookup: NodeLookup, given: list[str | None], taken: Collection[int]) -> list[int]:
    """The indices of the source and the target column. ``given`` is what ``--source`` and ``--target`` say."""
    ends = [
        None if name is None else names.find(table.names, name, table.name, f"--{end}")
        for name, end in zip(given, ENDS, strict=True)
    ]
    named = named_ends(table.names, lookup)
    for end, indices in enumerate(named):
        if ends[end] is None and len(indices) == 1 and indices[0] not in (*ends, *taken):
            ends[end] = indices[0]
    free = _free(table, [*ends, *taken])
    if len(free) < ends.count(None) or ends[0] == ends[1] is not None:
        raise InputError(
            f"{table.name} ({table.describe()}) has the columns {listed(list(map(repr, table.names)))}, but a pair "
            "needs one for its source and another for its target. Give both, and name them with --source and --target."
        )
    # Without a header, the source comes first. Under unknown names, the order may be any, so it must not matter.
    unnamed = table.names in (names.positions(len(table.names)), [str(k) for k in range(len(table.names))])
    edges = lookup.info.edge_table
    ordered = lookup.shares_ids or not lookup.info.symmetric or bool(edges and edges.label)
    if None in ends and (len(free) > ends.count(None) or (len(free) == len(ENDS) and ordered and not unnamed)):
        wanted = " and which the ".join(end for end, index in zip(ENDS, ends, strict=True) if index is None)
        raise InputError(
            f"In {table.name}, the names do not tell which of the columns {_listed(table, free)} is the {wanted}. "
            f"Pass --source and --target, or name the two {lookup.types[0]!r} and {lookup.types[1]!r}."
        )
    return [free.pop(0) if index is None else index for index in ends]


def id_column(table: Table, lookup: NodeLookup, given: str | None, side: int | None) -> int:
    """The index of the column of ids. ``given`` is what ``--id`` says, and ``side`` what ``--type`` does."""
    if given is not None:
        return names.find(table.names, given, table.name, "--id")
    of_type = [] if side is None else _named(table.names, lookup.types[side])
    candidates = of_type or named_ids(table.names, lookup) or _free(table, ()) or list(range(len(table.names)))
    if len(candidates) > 1:
        raise InputError(
            f"In {table.name}, the names do not tell which of the columns {_listed(table, candidates)} holds the "
            "nodes' ids. Pass --id COLUMN, or give that column alone."
        )
    return candidates[0]
