"""Which paths through the tables are summarized for an example. Each gives a few columns of its features."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import scipy.sparse

from dist_dignn.forecasts.database import NO_NODE, Database, Step
from dist_dignn.forecasts.summaries import BRIEF, FULL, OF_PARENTS, SHORT, UNTIMED, Recipe, Summary, Windows
from dist_dignn.forecasts.timelines import Timeline
from dist_dignn.forecasts.values import RowValues, table_values
from dist_dignn.graph.schema import HistoryInfo
from dist_dignn.graph.typed import ALWAYS

MAX_COLUMNS = 2048
FARTHER_VALUES = 10
"""So many of a table's values are aggregated beyond the first step."""
NEIGHBORS = 16
"""The latest rows of a step, whose other ends are summarized in turn."""


@dataclass(frozen=True)
class Aggregate:
    """``of(nodes, times)`` has a row for each node and a column for each name. It is zero for ``NO_NODE``."""

    names: list[str]
    of: Callable[[np.ndarray, np.ndarray], np.ndarray]


class Aggregates:
    """For examples that each name one node of each of ``types``. The nearer paths come first."""

    def __init__(self, database: Database, history: HistoryInfo, types: list[int], keys: list[str]) -> None:
        self._database = database
        self._graph = database.graph
        self._windows = Windows(history.windows, self._graph.dated)
        self._values = table_values(self._graph, history)
        self._summary = cache(self._summary_of)
        self._parts: list[tuple[int | None, Aggregate]] = []
        self.names: list[str] = []
        self.are_complete = True
        for key, aggregate in self._candidates(types):
            if len(self.names) + len(aggregate.names) > MAX_COLUMNS:
                self.are_complete = False
                break
            self._parts.append((key, aggregate))
            prefix = f"{keys[key]} > " if key is not None and len(keys) > 1 else ""
            self.names += [prefix + name for name in aggregate.names]

    def of(self, nodes: np.ndarray, times: np.ndarray) -> np.ndarray:
        """(examples, names), from ``nodes`` of shape (examples, keys)."""
        blocks = [own.of(nodes if key is None else nodes[:, key], times) for key, own in self._parts]
        return np.hstack([np.empty((len(nodes), 0), np.float32), *blocks])

    def _candidates(self, types: list[int]) -> Iterator[tuple[int | None, Aggregate]]:
        if len(types) == 2:
            yield from ((None, aggregate) for aggregate in self._between(*types))
        for paths in (self._own, self._of_parents, self._two_steps, self._of_neighbors):
            for key, node_type in enumerate(types):
                yield from ((key, aggregate) for aggregate in paths(node_type))

    # The rows of one step

    def _step_values(self, step: Step) -> RowValues:
        """For each edge, its own values and those of its far end."""
        of_edges = self._values[len(self._graph.nodes) + step.relation]
        return of_edges.beside(self._values[self._database.far_type(step)].take(self._database.rows(step).far))

    def _is_timed(self, *steps: Step) -> bool:
        """By the schema, and not by the rows, so that every graph gives the same columns."""
        relations = [self._database.edges(step).info for step in steps]
        ends = [self._graph.nodes[end].info for own in relations for end in (own.source, own.target)]
        return any(table.time for table in (*relations, *ends))

    def _summarized(self, name: str, timeline: Timeline, values: RowValues, recipe: Recipe) -> Aggregate:
        summary = Summary(name, timeline, values.take(timeline.rows), recipe, self._windows)
        return Aggregate(summary.names(), summary)

    def _summary_of(self, step: Step, recipe: Recipe) -> Aggregate:
        values = self._step_values(step)
        values = values if recipe is FULL else values.first(FARTHER_VALUES)
        recipe = recipe if self._is_timed(step) else UNTIMED
        return self._summarized(self._database.name(step), self._database.timeline(step), values, recipe)

    def _ages(self, node_type: int) -> Aggregate:
        """Of the node, and of each of its dates."""
        nodes = self._graph.nodes[node_type]
        dates = {nodes.info.time or "time": nodes.times} if nodes.times is not None else {}
        first = 0
        for column in nodes.info.columns:
            if column.kind == "date" and self._graph.dated:
                own = scipy.sparse.csr_array(nodes.features[:, first : first + column.features]).toarray()
                seconds = own[:, 0].astype(np.float64) * column.scale[0] + column.center[0]
                dates[column.name] = np.where(own[:, 1:].any(1), ALWAYS, seconds)
            first += column.features
        moments = np.column_stack([np.empty((len(nodes), 0)), *dates.values()])

        def ages(asked: np.ndarray, times: np.ndarray) -> np.ndarray:
            return self._windows.recency((times[:, None] - moments[asked]).clip(min=0)) * (asked != NO_NODE)[:, None]

        return Aggregate([f"recency of {name}" for name in dates], ages)

    def _own(self, node_type: int) -> Iterator[Aggregate]:
        yield self._ages(node_type)
        yield from (self._summary(step, FULL) for step in self._database.to_many(node_type))

    def _between(self, source: int, target: int) -> Iterator[Aggregate]:
        """The rows that join a pair: the edges of a relation, or the rows of a table with a key to each."""
        database = self._database
        for step in database.to_many(source):
            rows = database.rows(step)
            far = database.far_type(step)
            if not database.is_child(step):
                others = [rows.far] if far == target else []
            else:
                keys = [key for key in database.to_parents(far, step) if database.far_type(key) == target]
                others = [database.parents(key, rows.far, np.full(len(rows.far), np.inf)) for key in keys]
            for other in others:
                yield self._of_pairs(step, other, len(self._graph.nodes[target]))

    def _of_pairs(self, step: Step, targets: np.ndarray, count: int) -> Aggregate:
        rows = self._database.rows(step)
        pairs, owners = np.unique(np.where(targets == NO_NODE, -1, rows.near * count + targets), return_inverse=True)
        timeline = Timeline.of(owners, len(pairs) + 1, rows.times, self._database.ties(step))
        name = f"{self._database.name(step)} of the pair"
        summary = self._summarized(name, timeline, self._step_values(step), FULL if self._is_timed(step) else UNTIMED)

        def of(nodes: np.ndarray, times: np.ndarray) -> np.ndarray:
            keys = nodes[:, 0] * count + nodes[:, 1]
            places = np.searchsorted(pairs, keys)
            found = (np.append(pairs, -1)[places] == keys) & (nodes != NO_NODE).all(1)
            return summary.of(np.where(found, places, NO_NODE), times)

        return Aggregate(summary.names, of)

    # Farther

    def _node_values(self, node_type: int, count: int | None = None) -> Aggregate:
        values = self._values[node_type]
        values = values if count is None else values.first(count)
        return Aggregate(values.names, lambda nodes, times: values.scaled[nodes] * (nodes != NO_NODE)[:, None])

    def _of_parents(self, node_type: int) -> Iterator[Aggregate]:
        """Of the rows that the node names, as an order names its customer."""
        database = self._database
        for step in database.to_parents(node_type):
            parent = database.far_type(step)
            for own in (self._node_values(parent), *self._own(parent)):
                names = [f"{database.name(step)} > {name}" for name in own.names]
                yield Aggregate(names, partial(_at_parents, database, step, own))

    def _two_steps(self, node_type: int) -> Iterator[Aggregate]:
        """Through rows that belong to the node alone: what they name, and the rows that name them."""
        database = self._database
        for step in database.to_many(node_type):
            if not database.is_child(step):
                continue
            first = database.rows(step)
            middle = database.far_type(step)
            owners = np.full(len(self._graph.nodes[middle]), NO_NODE)
            owners[first.far] = first.near
            since = np.full(len(owners), ALWAYS)
            since[first.far] = first.times
            for onward in (*database.to_many(middle), *(keys := database.to_parents(middle, step))):
                second = database.rows(onward)
                owned = np.flatnonzero(owners[second.near] != NO_NODE)
                times = np.maximum(since[second.near], second.times)[owned]
                ties = [own[owned] for own in database.ties(onward)]
                timeline = Timeline.of(owners[second.near[owned]], len(self._graph.nodes[node_type]), times, ties)
                values = self._step_values(onward).first(FARTHER_VALUES).take(owned)
                recipe = UNTIMED if not self._is_timed(step, onward) else OF_PARENTS if onward in keys else SHORT
                yield self._summarized(f"{database.name(step)} > {database.name(onward)}", timeline, values, recipe)

    def _of_neighbors(self, node_type: int) -> Iterator[Aggregate]:
        """The state of the nodes that the latest rows lead to, such as a user's friends or a driver's team."""
        database = self._database
        for step in database.to_many(node_type):
            far = database.far_type(step)
            ways = database.to_parents(far, step) if database.is_child(step) else [None]
            for key in ways:
                reached = far if key is None else database.far_type(key)
                path = " > ".join(database.name(own) for own in (step, key) if own)
                for onward in database.to_many(reached):
                    state = self._summary(onward, BRIEF)
                    names = [f"{path} > {name}, on average" for name in state.names]
                    yield Aggregate(names, partial(_mean_of_latest, database, step, key, state))


def _at_parents(database: Database, step: Step, own: Aggregate, nodes: np.ndarray, times: np.ndarray) -> np.ndarray:
    return own.of(database.parents(step, nodes, times), times)


def _mean_of_latest(
    database: Database, step: Step, key: Step | None, state: Aggregate, nodes: np.ndarray, times: np.ndarray
) -> np.ndarray:
    timeline = database.timeline(step)
    asking, places = timeline.latest(nodes, times, NEIGHBORS)
    reached = database.rows(step).far[timeline.rows[places]]
    if key is not None:
        reached = database.parents(key, reached, times[asking])
    asking = asking[reached != NO_NODE]
    reached = reached[reached != NO_NODE]
    shares = (1 / np.bincount(asking)[asking]).astype(np.float32)
    means = scipy.sparse.csr_array((shares, (asking, np.arange(len(asking)))), (len(nodes), len(asking)))
    return means @ state.of(reached, times[asking])
