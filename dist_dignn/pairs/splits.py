"""The rules that split an edge table. Each is drawn up from all of the table's parts, and then applied to any one."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from dist_dignn.distributed import Group
from dist_dignn.distributed.ranking import Places, Quantiles, Run
from dist_dignn.graph.block import TEST, TRAIN, UNUSED, VAL
from dist_dignn.graph.splits import cuts_among
from dist_dignn.pairs.rows import EdgeSplit, PairRows
from dist_dignn.spill import spilled

Rule = Callable[[PairRows], EdgeSplit]


def split_rule(group: Group, parts: Iterable[PairRows], number: int) -> Rule:
    """The user's own split, or else by time, or else the random one of that ``number``.

    ``parts`` are this worker's. There is one at least, and they can be gone through more than once.
    """
    first = next(iter(parts))
    if first.edges.roles is not None:
        return _as_marked
    if first.edges.times is not None:
        times = Quantiles(group, (spilled(np.sort(rows.first_times()[rows.groups_of(rows.asked)])) for rows in parts))
        cuts = find_cuts(times.run_at, times.size, first.HELD_OUT)
        return partial(_by_time, cuts) if cuts else _unused
    places = Places(group, (rows.homes(rows.groups_of(rows.asked)) for rows in parts), first.keys.nodes)
    if not (cuts := find_cuts(lambda index: Run(index, index, index + 1), places.size, first.HELD_OUT)):
        return _unused
    roles = np.array([TRAIN, VAL, TEST], np.int8).repeat(np.diff([0, *map(int, cuts), places.size]))
    np.random.default_rng(number).shuffle(roles)
    return partial(_as_drawn, places, roles)


def find_cuts(run_at: Callable[[int], Run], size: int, held_out: tuple[float, float]) -> tuple[float, float] | None:
    """What ``cuts_by_time`` gives for ``size`` values, from only the few runs that can be a cut."""
    begins: dict[float, int] = {}

    def look_at(index: float, runs: int) -> tuple[float, float] | None:
        for _ in range(runs):
            if 0 <= index < size:
                value, begins[value], index = run_at(int(index))
        moments = sorted(begins)
        later = np.array([(size - begins[moment]) / size for moment in moments])
        return cuts_among(np.array(moments), later, held_out)

    val, test = held_out
    look_at(0, 3)
    cuts = look_at((1 - test) * size, 2)
    return cuts and look_at(begins[cuts[1]] - val * size, 2)


def _as_marked(rows: PairRows) -> EdgeSplit:
    assert rows.edges.roles is not None
    roles = np.zeros(rows.group_count, np.int8)
    np.maximum.at(roles, rows.groups, rows.edges.roles)
    return rows.split(roles)


def _by_time(cuts: tuple[float, float], rows: PairRows) -> EdgeSplit:
    times = rows.first_times()
    return rows.split(np.select([times >= cuts[1], times >= cuts[0]], [TEST, VAL], TRAIN).astype(np.int8), cuts[0])


def _as_drawn(places: Places, drawn: np.ndarray, rows: PairRows) -> EdgeSplit:
    examples = rows.groups_of(rows.asked)
    roles = np.full(rows.group_count, TRAIN, np.int8)
    roles[examples] = drawn[places.of(rows.homes(examples))]
    return rows.split(roles)


def _unused(rows: PairRows) -> EdgeSplit:
    return rows.split(np.full(rows.group_count, UNUSED, np.int8))
