"""Which columns of an edge table are its source, its target and its weight.

The options decide, then the names. Position decides only if no other column could be an end.
"""

from collections.abc import Collection
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from dist_dignn.errors import InputError
from dist_dignn.ingest import names
from dist_dignn.ingest.column import TEXT, Column, listed, shown
from dist_dignn.ingest.encode import dates, lists
from dist_dignn.ingest.ids import FORMATTED_INTEGER, without_formatting
from dist_dignn.ingest.options import ImportOptions
from dist_dignn.ingest.read.formats import ADJACENCY_REMEDY
from dist_dignn.ingest.read.table import Table

MAX_LEVELS = 10
"""A column with no more values than this may be a rating or a type."""
MIN_ROWS = 20
"""In fewer rows than this, all values may differ by chance."""
FRACTION = r"^[-+]?\d*[.,]\d+([eE](-\d+|\+0\d))?$"
UNIX_TIME = r"^([3-9]\d{8}|[12]\d{9})(\d{3}){0,3}$"
LIST_OF_IDS = r"^\[.*\]$|^\w*\d(([,;|] ?| )\w*\d)+$"
ASK = "Pass --source and --target."


@dataclass(frozen=True, eq=False)
class _Sample:
    """A column's first rows."""

    name: str
    rows: int
    distinct: pa.Array
    """The distinct values, as text. It is empty if the column cannot hold ids, as one of dates cannot."""

    @classmethod
    def of(cls, column: Column) -> "_Sample":
        kind = column.values.type
        plain = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
        usable = not dates.looks_like_dates(column, None) if column.is_text else plain
        distinct = pc.unique(column.values.cast(TEXT)).drop_null() if usable else pa.array([], TEXT)
        return cls(column.name, len(column.values), without_formatting(distinct))

    def share(self, pattern: str) -> float:
        return pc.mean(pc.match_substring_regex(self.distinct, pattern)).as_py() or 0

    def shares_ids_with(self, other: "_Sample") -> bool:
        common = pc.is_in(self.distinct, other.distinct).true_count
        return 2 * common > len(self.distinct) + len(other.distinct) - common

    @property
    def is_key(self) -> bool:
        return len(self.distinct) == self.rows


def choose_columns(table: Table, options: ImportOptions, taken: Collection[int] = ()) -> list[int]:
    """The indices of the source, the target and, if there is one, the weight. Those ``taken`` have another use."""
    header = table.names
    source, target, weight = (
        None if (name := getattr(options, option)) is None else names.find(header, name, table.name, f"--{option}")
        for option in ("source", "target", "weight")
    )
    free = [index for index in range(len(header)) if index not in (source, target, weight, *taken)]
    needed = (source is None) + (target is None)
    if 0 < needed <= len(free):
        free = _by_name(table, free, source, target) or _by_position(table, free, needed)
    source = free.pop(0) if source is None and free else source
    target = free.pop(0) if target is None and free else target
    if source is None or target is None or len({source, target, weight}) < 3:
        raise InputError(
            f"{table.name} ({table.describe()}) has the columns {', '.join(map(repr, header[:10]))}, but an "
            "edge needs one for its source and another for its target. Pass --separator, or --source and --target."
        )
    if needed == 2:
        _check_one_id_a_cell(table, source, target)
    return [source, target] + ([] if weight is None else [weight])


def _by_name(table: Table, free: list[int], source: int | None, target: int | None) -> list[int]:
    """The ends that the options leave open, if the table has names like ``from`` and ``to``."""
    given = {source, target} - {None}
    pairs = [pair for pair in names.end_pairs(table.names) if given <= set(pair) <= {*free, *given}]
    if len(pairs) > 1:
        raise _question(table, sorted({index for pair in pairs for index in pair}))
    return [index for pair in pairs for index in pair if index not in given]


def _by_position(table: Table, free: list[int], needed: int) -> list[int]:
    if len(free) == needed:
        return free
    columns = dict(zip(free, next(table.batches(free), []), strict=False))
    if not columns or not len(columns[free[0]].values):
        return free
    samples = {index: _Sample.of(column) for index, column in columns.items()}
    has_header = not all(name.isdecimal() for name in table.names if name)
    if not has_header and len(table.names) >= max(samples[free[0]].rows, 5):
        raise InputError(
            f"{table.name} has {len(table.names):,} columns and no header, so it looks like a matrix and not like "
            f"a list with a row for each edge. Save it as such a list. If it is one: {ASK}"
        )
    candidates = [index for index in free if _can_be_end(samples[index])]
    if len(candidates) > needed and _is_own_key(samples[candidates[0]], table.names):
        candidates = candidates[1:]
    if len(candidates) < needed:
        raise _question(table, free)
    ends = [samples[index] for index in candidates[:needed]]
    if all(_is_attribute(samples[index], ends, has_header) for index in candidates[needed:]):
        return candidates
    if not has_header and ends[0].is_key:
        cause = f" If it is an adjacency list, with a node and then all of its neighbors in a row: {ADJACENCY_REMEDY}"
        raise _question(table, candidates, cause)
    raise _question(table, candidates)


def _question(table: Table, candidates: list[int], more: str = "") -> InputError:
    columns = listed([shown(table.names[index]) for index in candidates], 12)
    return InputError(f"In {table.name}, any of the columns {columns} may be the ends of an edge. {ASK}{more}")


def _check_one_id_a_cell(table: Table, source: int, target: int) -> None:
    if not (ends := table.head([source, target])):
        return
    sources, targets = map(_Sample.of, ends)
    joined = targets.share(LIST_OF_IDS) - targets.share(FORMATTED_INTEGER) > 0.5 and sources.share(LIST_OF_IDS) < 0.5
    if lists.is_list(ends[1].values.type) or (joined and sources.is_key):
        raise InputError(
            f"{table.name} is an adjacency list: the column {targets.name!r} holds several ids in a cell. "
            f"{ADJACENCY_REMEDY} If each cell is one id: {ASK}"
        )


def _can_be_end(sample: _Sample) -> bool:
    if names.key(sample.name) in names.ROW_NUMBERS or names.names_an_attribute(sample.name):
        return False
    return len(sample.distinct) > 0 and sample.share(FRACTION) < 0.2


def _is_own_key(sample: _Sample, header: list[str]) -> bool:
    """Beside a column like ``parent_id``, which refers to the table's own rows, the key may be an end."""
    return sample.is_key and names.key(sample.name) in names.OWN_KEYS and not any(map(names.names_a_peer, header))


def _is_attribute(later: _Sample, ends: list[_Sample], has_header: bool) -> bool:
    """Whether a column after the ``ends`` can only describe an edge, as a rating, a weight or a time does."""
    one_kind = len(ends) == 2 and ends[0].shares_ids_with(ends[1])
    if names.names_an_id(later.name) or (later.rows >= MIN_ROWS and ends[0].is_key and not one_kind):
        return False
    fewer = all(len(later.distinct) < len(end.distinct) for end in ends)
    few = len(later.distinct) <= MAX_LEVELS
    if has_header or later.share(r"^-?\d+$") < 1:
        return few and fewer
    # Without a header, edge lists have the form "source target weight time".
    like_ids = any(later.shares_ids_with(end) for end in ends)
    return few or (not like_ids and (fewer or one_kind or later.share(UNIX_TIME) == 1))
