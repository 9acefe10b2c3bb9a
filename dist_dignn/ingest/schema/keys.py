"""From the values of a foreign key to the rows that they name."""

import logging
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_dignn.errors import InputError
from dist_dignn.ingest.column import TEXT, Column, as_mask, shown
from dist_dignn.ingest.encode.numbers import NO_VALUE
from dist_dignn.ingest.ids import as_integers, similar_id_hint
from dist_dignn.ingest.options import ReadOptions
from dist_dignn.ingest.schema.tables import Rows, plain_ids

log = logging.getLogger(__name__)
NO_ROW = -1
MIN_MATCHING = 0.5
"""Of a key's values. Below it, the key names another table, and not rows that were deleted since."""


def key_values(column: Column, known: pa.Array | None = None) -> tuple[np.ndarray, pa.Array]:
    """The rows that have a key, and their keys. NA and the like are none, unless they are among the ``known`` ids."""
    values = column.values
    missing = pc.is_null(values, nan_is_null=True)
    if column.is_text:
        blank = pc.is_in(pc.utf8_lower(values), pa.array([*NO_VALUE, "", "\\n"], TEXT))
        is_id = pc.is_in(values, known) if known is not None and known.type == TEXT else pa.scalar(False)
        missing = pc.or_(missing, pc.and_not(blank, is_id))
    rows = np.flatnonzero(~as_mask(missing))
    if not len(rows):
        return rows, pa.array([], pa.int64())
    return rows, plain_ids(column if len(rows) == len(values) else column.take(rows))


def find_ids(keys: pa.Array, ids: pa.Array) -> np.ndarray:
    """Each key's index among the ``ids``, or ``NO_ROW``."""
    if keys.type != ids.type:
        keys = keys.cast(TEXT)
        ids = ids.cast(TEXT)
    return pc.index_in(keys, ids).fill_null(NO_ROW).to_numpy().astype(np.int32)


def rows_named(column: Column, ids: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """For each row of ``column``: the index of its id or ``NO_ROW``, and whether it has a key that matches nothing."""
    present, keys = key_values(column, ids)
    found = np.full(len(column.values), NO_ROW, np.int32)
    found[present] = find_ids(keys, ids)
    unmatched = np.zeros(len(found), bool)
    unmatched[present] = found[present] == NO_ROW
    return found, unmatched


def unmatched_error(column: Column, unmatched: np.ndarray, target: str, ids: pa.Array, remedy: str) -> InputError:
    hint = similar_id_hint(column.values[int(unmatched.argmax())].as_py(), ids)
    return column.refusal(unmatched, f"matches no id of {target}", f"{hint} {remedy}".lstrip())


def follow_key(column: Column, target: str, ids: pa.Array, options: ReadOptions) -> np.ndarray:
    """Each row's index among the ``ids`` of ``target``, or ``NO_ROW``."""
    found, unmatched = rows_named(column, ids)
    if not unmatched.any():
        return found
    mostly = unmatched.sum() > MIN_MATCHING * (unmatched | (found != NO_ROW)).sum()
    if options.unknown_nodes == "error" or (mostly and options.unknown_nodes is None):
        remedy = f"Check that the key names {target}; or add the rows, or pass --unknown-nodes drop or add."
        raise unmatched_error(column, unmatched, target, ids, remedy)
    if options.unknown_nodes is None:
        remedy = "Such a key counts as empty. --unknown-nodes error refuses it, and add makes a node of it."
        log.warning("%s", unmatched_error(column, unmatched, target, ids, remedy))
    return found


def distinct_keys(columns: list[Column], known: pa.Array) -> pa.Array:
    """The keys of these ``columns`` that are not ``known``, ascending."""
    keys = [key_values(column, known)[1] for column in columns]
    new = pc.unique(joined_ids([own.filter(find_ids(own, known) == NO_ROW) for own in keys]))
    return as_integers(new).sort()


def joined_ids(pieces: list[pa.Array]) -> pa.Array:
    kind = TEXT if any(len(piece) and piece.type == TEXT for piece in pieces) else pa.int64()
    return pa.concat_arrays([pa.array([], kind), *(piece.cast(kind) for piece in pieces)])


def with_distinct_ids(rows: Rows, title: str, options: ReadOptions) -> tuple[Rows, pa.Array]:
    """The table with each id once, and the ids."""
    column = rows.column(title, "id")
    ids = plain_ids(column)
    numbers = ids.dictionary_encode().indices.to_numpy()
    kept = np.unique(numbers, return_index=True)[1]
    if len(kept) == len(ids):
        return rows, ids
    if options.repeated_nodes == "error":
        again = np.ones(len(ids), bool)
        again[kept] = False
        earlier = column.where(kept[numbers[again.argmax()]]).rpartition(", ")[2]
        raise column.refusal(
            again,
            f"is an id of {rows.name} already, at {earlier}",
            f"Remove the repeats, or pass --repeated-nodes first or last. If {shown(column.name)} names rows of "
            "another table, list it under foreign_keys.",
        )
    if options.repeated_nodes == "last":
        kept = np.sort(len(ids) - 1 - np.unique(numbers[::-1], return_index=True)[1])
    return rows.take(kept), ids.take(kept)


def named_nodes(keys: Sequence[Column], types: Sequence[str], ids: Sequence[pa.Array]) -> np.ndarray:
    """(examples, keys), each one's node among those of its type."""
    nodes = []
    for column, name, known in zip(keys, types, ids, strict=True):
        found, unmatched = rows_named(column, known)
        if unmatched.any():
            raise unmatched_error(column, unmatched, name, known, f"Add it to {name}, or remove the example.")
        if (found == NO_ROW).any():
            raise column.refusal(found == NO_ROW, "names no node", "Fill it in, or remove the example.")
        nodes.append(found)
    return np.stack(nodes, 1).astype(np.int64)
