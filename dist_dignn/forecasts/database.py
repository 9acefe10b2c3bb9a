"""A typed graph as a forecast walks it: from a node to its rows in other tables, and to the rows that it names."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow.compute as pc
import scipy.sparse

from dist_dignn.forecasts.timelines import Timeline
from dist_dignn.graph.block import Matrix
from dist_dignn.graph.typed import ALWAYS, EdgeSet, TypedGraph

NO_NODE = -1


@dataclass(frozen=True)
class Step:
    """One relation, followed from its sources if ``outgoing`` and else from its targets."""

    relation: int
    outgoing: bool


@dataclass(frozen=True, eq=False)
class StepRows:
    """The edges of a step: the nodes that each leads from and to, and from when on it is known."""

    near: np.ndarray
    far: np.ndarray
    times: np.ndarray


class Database:
    def __init__(self, graph: TypedGraph, moments: np.ndarray | None = None) -> None:
        """``moments`` are the ascending times that have any row, if the graph is only an excerpt."""
        self.graph = graph
        times = [*map(graph.times_of, graph.edges), *(own.times for own in graph.nodes if own.times is not None)]
        self.moments = np.unique(np.concatenate([[ALWAYS], *times])) if moments is None else moments
        self.rows = cache(self._rows)
        self.timeline = cache(self._timeline)
        self.ties = cache(self._ties)

    def edges(self, step: Step) -> EdgeSet:
        return self.graph.edges[step.relation]

    def far_type(self, step: Step) -> int:
        return self.edges(step).info.end(step.outgoing)

    def name(self, step: Step) -> str:
        """``orders``; or ``follows (as target)`` and ``posts (by editor)`` where a table is reached in two ways."""
        info = self.edges(step).info
        if not info.foreign_key:
            return f"{info.name} (as {info.keys[not step.outgoing]})" if info.source == info.target else info.name
        if step.outgoing:
            return info.keys[1]
        table = self.graph.nodes[info.source].info.name
        ways = sum((own.info.source, own.info.target) == (info.source, info.target) for own in self.graph.edges)
        return f"{table} (by {info.keys[1]})" if ways > 1 or info.source == info.target else table

    def steps(self, node_type: int) -> list[Step]:
        steps = (Step(number, outgoing) for number in range(len(self.graph.edges)) for outgoing in (True, False))
        return [step for step in steps if self.edges(step).info.end(not step.outgoing) == node_type]

    def to_parents(self, node_type: int, besides: Step | None = None) -> list[Step]:
        """The type's foreign keys, but for the one that ``besides`` has come by."""
        keys = [step for step in self.steps(node_type) if step.outgoing and self.edges(step).info.foreign_key]
        return [step for step in keys if besides is None or step.relation != besides.relation]

    def is_child(self, step: Step) -> bool:
        """Whether it leads to rows that each belong to one node."""
        return self.edges(step).info.foreign_key and not step.outgoing

    def to_many(self, node_type: int) -> list[Step]:
        return [step for step in self.steps(node_type) if step not in self.to_parents(node_type)]

    def _rows(self, step: Step) -> StepRows:
        edges = self.edges(step)
        ends = (edges.rows.sources, edges.rows.targets)[:: 1 if step.outgoing else -1]
        return StepRows(ends[0].astype(np.int64), ends[1].astype(np.int64), self.graph.times_of(edges))

    def _ties(self, step: Step) -> list[np.ndarray]:
        """Rows of one time are ordered by their values and then by their ids, and not as their table lists them."""
        far = self.graph.nodes[self.far_type(step)]
        nodes = self.rows(step).far
        values = _digest(far.features)[nodes] + _digest(self.edges(step).rows.features)
        return [pc.rank(far.ids).to_numpy()[nodes], values]

    def _timeline(self, step: Step) -> Timeline:
        rows = self.rows(step)
        owners = len(self.graph.nodes[self.edges(step).info.end(not step.outgoing)])
        return Timeline.of(rows.near, owners, rows.times, self.ties(step))

    def known(self, node_type: int, nodes: np.ndarray, times: np.ndarray) -> np.ndarray:
        """``nodes``, with ``NO_NODE`` for each that does not exist yet at its time."""
        born = self.graph.nodes[node_type].times_of(nodes)
        return np.where(born <= times, nodes, NO_NODE)

    def parents(self, step: Step, nodes: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The node that each one's foreign key names, or ``NO_NODE``."""
        timeline = self.timeline(step)
        asking, places = timeline.latest(nodes, times, 1)
        found = np.full(len(nodes), NO_NODE)
        found[asking] = self.rows(step).far[timeline.rows[places]]
        return found

    def last_time(self) -> float:
        return float(self.moments[-1]) if self.moments[-1] > ALWAYS else 0

    def as_seen(self, times: np.ndarray) -> np.ndarray:
        """For each time, that of the latest row up to it in any table. Ages and windows are counted back from there.

        Otherwise an export that ends a month before the example would show every entity as idle for that month.
        """
        latest = self.moments[np.searchsorted(self.moments, times, "right") - 1]
        return np.where(latest > ALWAYS, latest, times)

    def first_time(self, until: float) -> float:
        """When the rows up to that time begin, but for a few outliers."""
        times = np.concatenate([[until], *(self.graph.times_of(edges) for edges in self.graph.edges)])
        return float(np.quantile(times[(times > ALWAYS) & (times <= until)], 0.01))


def _digest(features: Matrix) -> np.ndarray:
    """A number for each row. A sparse product gives it the same bits wherever the row stands."""
    return scipy.sparse.csr_array(features).astype(np.float64) @ np.random.default_rng(0).random(features.shape[1])


def rows_of(features: Matrix, nodes: np.ndarray) -> scipy.sparse.csr_array:
    """The features of ``nodes``, with zeros for ``NO_NODE``."""
    present = np.flatnonzero(nodes != NO_NODE)
    taken = scipy.sparse.csr_array(features[nodes[present]])
    sizes = np.zeros(len(nodes) + 1, taken.indptr.dtype)
    sizes[present + 1] = np.diff(taken.indptr)
    offsets = sizes.cumsum(dtype=sizes.dtype)
    return scipy.sparse.csr_array((taken.data, taken.indices, offsets), (len(nodes), features.shape[1]))
