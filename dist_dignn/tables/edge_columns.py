"""Which columns of an edge table are its source, its target and its weight."""

import itertools
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from dist_dignn.errors import InputError
from dist_dignn.tables import names
from dist_dignn.tables.column import TEXT, Column
from dist_dignn.tables.encode import dates
from dist_dignn.tables.options import ImportOptions
from dist_dignn.tables.read.table import Table

MOST_CANDIDATES = 12
ASK = "Pass --source and --target."


def choose_columns(table: Table, options: ImportOptions, taken: Collection[int] = ()) -> list[int]:
    """The places of the source, the target and, if there is one, the weight. Those ``taken`` have another use."""
    header = table.names
    source, target, weight = (
        None if (name := getattr(options, option)) is None else names.find(header, name, table.name, f"--{option}")
        for option in ("source", "target", "weight")
    )
    free = [place for place in range(len(header)) if place not in (source, target, weight, *taken)]
    needed = (source is None) + (target is None)
    usual = [place for place in names.edge_ends(header) or () if place in free]
    if len(usual) >= needed:
        free = usual
    elif len(free) > needed:
        free = _by_content(table, free, needed)
    source = free.pop(0) if source is None and free else source
    target = free.pop(0) if target is None and free else target
    if source is None or target is None or len({source, target, weight}) < 3:
        raise InputError(
            f"{table.name} ({table.describe()}) has the columns {', '.join(map(repr, header[:10]))}, but an "
            "edge needs one for its source and another for its target. Pass --separator, or --source and --target."
        )
    return [source, target] + ([] if weight is None else [weight])


def _by_content(table: Table, free: list[int], needed: int) -> list[int]:
    """The first ones that can hold ids, unless the rows speak for others."""
    sample = dict(zip(free, next(table.batches(free[:MOST_CANDIDATES]), []), strict=False))
    if not sample:
        return free
    rows = len(sample[free[0]].values)
    if table.names == names.positions(len(table.names)):
        if len(table.names) >= max(rows, 5):
            raise InputError(
                f"{table.name} has {len(table.names):,} columns and no header, so it looks like a matrix and not like "
                f"a list with a row for each edge. Save it as such a list. If it is one: {ASK}"
            )
        return free
    possible = [place for place, column in sample.items() if not _is_no_end(column)]
    if len(possible) < needed:
        return free
    ids = {place: set(sample[place].values[:100_000].cast(TEXT).drop_null().to_pylist()) for place in possible}
    # Two columns of few values, such as a rating and a count, share values too.
    sharing = [
        (a, b) for a, b in itertools.combinations(possible, 2) if len(ids[a] & ids[b]) > max(10, len(ids[a]) / 20)
    ]
    if needed == 2 and sharing and not ids[possible[0]] & ids[possible[1]]:
        first, other = (" and ".join(repr(table.names[place]) for place in pair) for pair in (possible[:2], sharing[0]))
        raise InputError(f"In {table.name}, {first} share no ids, but {other} do. Which are an edge's ends? {ASK}")
    return possible


def _is_no_end(column: Column) -> bool:
    """A date, a fraction, or the row's own number."""
    values, key = column.values, names.key(column.name)
    if not (column.is_text or pa.types.is_integer(values.type)):
        return not (pa.types.is_floating(values.type) and pc.all(pc.equal(values, pc.floor(values))).as_py())
    if key in (*names.ROW_NUMBERS, "edgeid") or (column.is_text and dates.looks_like_dates(column, None)):
        return True
    numbers = values.cast(TEXT)[:1000].to_pylist()
    first = int(numbers[0]) if numbers and numbers[0] and numbers[0].isdecimal() else -1
    return len(numbers) >= 5 and first >= 0 and numbers == [str(first + row) for row in range(len(numbers))]
