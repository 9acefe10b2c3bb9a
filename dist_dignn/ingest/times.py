"""Time columns: those of the edges, and those by which the nodes are split."""

from dataclasses import dataclass

import numpy as np

from dist_dignn.errors import InputError
from dist_dignn.graph.block import TEST, TRAIN, UNUSED, VAL
from dist_dignn.graph.edge_rows import EdgeRows
from dist_dignn.graph.splits import HELD_OUT, cuts_by_time
from dist_dignn.ingest.column import Column
from dist_dignn.ingest.encode.values import ValueReader

UNIT_RATIO = 100
"""Times that are this many times as large as others are in another unit."""
MAX_GAP = 10
MIN_UNIX_TIME = 1e8
DAY = 86_400


def read_times(column: Column, reader: ValueReader, needed: np.ndarray | bool, remedy: str) -> np.ndarray:
    """Dates, or any numbers that grow with time. A row that is not ``needed`` may have none."""
    dated = reader.kind(column) == "date"
    times = reader.read(column, "date").matrix[:, 0] if dated else reader.numbers(column, "Give a date or a number.")
    if (missing := needed & ~np.isfinite(times)).any():
        raise column.refusal(missing, "is no time", remedy)
    unix = np.unique(times[times >= MIN_UNIX_TIME])
    if not dated and len(jumps := np.flatnonzero(unix[1:] > UNIT_RATIO * unix[:-1])):
        problem = f"is in another unit than {unix[jumps[0]]:.0f}"
        raise column.refusal(times > unix[jumps[0]], problem, "Give all times in one unit, such as Unix seconds.")
    return np.asarray(times, np.float64)


def shown_time(time: float, dated: bool) -> str:
    return str(np.datetime_as_string(np.datetime64(int(time), "s"), "auto")) if dated else f"{time:.15g}"


@dataclass(frozen=True, eq=False)
class NodeTimes:
    name: str
    dated: bool
    times: np.ndarray
    """A node without a time has −∞, so it exists from the start."""
    cuts: tuple[float, float]
    splits: np.ndarray

    @classmethod
    def of(cls, column: Column, reader: ValueReader, labelled: np.ndarray) -> "NodeTimes":
        times = read_times(column, reader, labelled, "With --node-time, every labelled node needs one. Fill it in.")
        if not (cuts := cuts_by_time(times[labelled], HELD_OUT)):
            raise InputError(
                f"The labelled nodes have fewer than three different times in {column.name!r}, so they cannot be split "
                "by it. Leave --node-time out, or check --label."
            )
        splits = np.select([~labelled, times >= cuts[1], times >= cuts[0]], [UNUSED, TEST, VAL], TRAIN).astype(np.int8)
        return cls(column.name, reader.kind(column) == "date", np.where(np.isnan(times), -np.inf, times), cuts, splits)

    def check_edge_times(self, name: str, times: np.ndarray, *, dated: bool) -> None:
        """Refuse edge times in another unit, since training would see no edge, or those of the test period too."""
        if dated != self.dated:
            raise InputError(f"Only one of {name!r} and {self.name!r} holds dates. Write both alike.")
        own = self.times[np.isfinite(self.times)]
        apart = not dated and any(
            np.median(abs(large)) > UNIT_RATIO * abs(small).max() for large, small in ((times, own), (own, times))
        )
        # Labels may be dated after the last edge, but not by far longer than all edges span.
        apart |= not dated and own.min() - times.max() > MAX_GAP * max(np.ptp(times), np.ptp(own), 1)
        if apart:
            remedy = "Give both in the same unit, and from the same origin."
        elif times.min() >= self.cuts[0]:
            remedy = (
                f"No edge is older than the first validation node ({self._shown(self.cuts[0])}), so the training would "
                "see none. Give both in the same unit, add the earlier edges, or leave --node-time out."
            )
        else:
            return
        edges, nodes = (f"from {self._shown(each.min())} to {self._shown(each.max())}" for each in (times, own))
        raise InputError(f"The edges' times in {name!r} run {edges}, but the nodes' in {self.name!r} {nodes}. {remedy}")

    def are_label_dates(self, edges: EdgeRows) -> bool:
        """Whether some labelled node has an edge before its own time, which so cannot be that of its appearance."""
        assert edges.times is not None
        first = np.full(len(self.times), np.inf)
        np.minimum.at(first, edges.sources, edges.times)
        np.minimum.at(first, edges.targets, edges.times)
        # An edge that has a day but no hour may be from any time of that day.
        latest = first + (DAY - 1e-3) if self.dated and not (edges.times % DAY).any() else first
        return bool(((latest < self.times) & (self.splits != UNUSED)).any())

    def _shown(self, time: float) -> str:
        return shown_time(time, self.dated)

    def __str__(self) -> str:
        val, test = map(self._shown, self.cuts)
        return f"{self.name}: validation from {val}, test from {test}"
