"""A graph for each example, with only what was known at its time.

Its first node has the entity's columns and the aggregates. Around that lie the entity's latest rows of each relation,
and the rows that those name. No edge joins two examples, so none depends on which others are asked.
"""

import logging
from dataclasses import replace

import numpy as np
import scipy.sparse

from dist_dignn.errors import InputError
from dist_dignn.forecasts.aggregates import MAX_COLUMNS, Aggregates
from dist_dignn.forecasts.database import NO_NODE, Database, Step, rows_of
from dist_dignn.forecasts.summaries import Windows
from dist_dignn.forecasts.values import fit_values, tables_of
from dist_dignn.graph.block import TRAIN
from dist_dignn.graph.edge_rows import EdgeRows
from dist_dignn.graph.encoding import ColumnEncoding
from dist_dignn.graph.examples import Examples
from dist_dignn.graph.schema import ExampleInfo, HistoryInfo, NodeType, Relation
from dist_dignn.graph.typed import EdgeSet, ExampleSet, NodeSet, TypedGraph
from dist_dignn.long_steps import with_progress

log = logging.getLogger(__name__)
WINDOWS = 5
WINDOW_RATIO = 4
LATEST_ROWS = 4, 2, 1
MAX_CONTEXT_NODES = 2**19
"""The most of ``LATEST_ROWS`` are taken that keep the training examples' graphs near this size."""
MAX_STEPS = 16
SAMPLE = 2**13
EXAMPLES_AT_ONCE = 2**14
AGE = ColumnEncoding(name="(recency)", kind="number", width=1)


def fit_history(database: Database) -> HistoryInfo:
    """It reads no row from after the last training example, and no label."""
    graph = database.graph
    assert graph.examples is not None
    examples = graph.examples.rows
    assert examples.times is not None and examples.roles is not None
    training = examples[examples.roles[:, 0] == TRAIN]
    if not len(training):
        raise InputError(f"{graph.name} has no labelled training example. Give the examples a label, and mark some.")
    assert training.times is not None
    end = training.times.max()
    fitted = [fit_values(table, features[times <= end]) for table, features, times in tables_of(graph)]
    history = HistoryInfo(
        windows=_windows(examples.times, end - database.first_time(end)),
        last_time=end,
        latest_rows=LATEST_ROWS[-1],
        summarized=[chosen for chosen, _ in fitted],
        sizes=[sizes for _, sizes in fitted],
    )
    sample = training[np.sort(np.random.default_rng(0).permutation(len(training))[:SAMPLE])]
    graphs = ExampleGraphs(database, history, graph.examples.info)
    if not graphs.aggregates.are_complete:
        log.warning("The aggregates along the farthest keys are left out, to stay within %d columns.", MAX_COLUMNS)
    most = MAX_CONTEXT_NODES * len(sample) / len(training)
    fitting = (rows for rows in LATEST_ROWS if graphs.context_size(sample, rows) <= most)
    kept = _varying(graphs.aggregated(sample))
    return history.model_copy(update={"latest_rows": next(fitting, LATEST_ROWS[-1]), "kept": kept})


def _windows(times: np.ndarray, span: float) -> list[float]:
    """The longest is at most the ``span`` of the past. Where examples recur, one is the time between them."""
    gaps = np.diff(np.unique(times))
    period = float(np.median(gaps)) if len(gaps) else 0
    span = span or period or 1
    longest = period * WINDOW_RATIO ** np.floor(np.log(span / period) / np.log(WINDOW_RATIO)) if period else span
    return [float(longest / WINDOW_RATIO**power) for power in reversed(range(WINDOWS))]


def _varying(columns: np.ndarray) -> list[int]:
    """Those that are neither constant nor a copy of an earlier one."""
    first = {own.tobytes(): index for index, own in reversed(list(enumerate(np.ascontiguousarray(columns.T))))}
    return sorted(index for index in first.values() if np.ptp(columns[:, index]) > 0)


class ExampleGraphs:
    """For examples of the kind that ``info`` describes."""

    def __init__(self, database: Database, history: HistoryInfo, info: ExampleInfo) -> None:
        self._database = database
        self._graph = database.graph
        self._history = history
        self._info = info
        self._windows = Windows(history.windows, self._graph.dated)
        self.aggregates = Aggregates(database, history, info.types, info.keys)

    def _known(self, examples: Examples) -> np.ndarray:
        assert examples.times is not None
        ends = zip(self._info.types, examples.nodes.T, strict=True)
        return np.stack([self._database.known(kind, nodes, examples.times) for kind, nodes in ends], 1)

    def aggregated(self, examples: Examples) -> np.ndarray:
        assert examples.times is not None
        return self.aggregates.of(self._known(examples), self._database.as_seen(examples.times))

    def _steps(self) -> list[tuple[int, Step]]:
        """Each with the key that it starts from."""
        database = self._database
        steps = [
            (key, step)
            for key, kind in enumerate(self._info.types)
            for step in (*database.to_parents(kind), *database.to_many(kind))
        ]
        return steps[:MAX_STEPS]

    def context_size(self, examples: Examples, latest_rows: int) -> int:
        return sum(map(len, _Context(self, examples, latest_rows).nodes))

    def graph(self, examples: ExampleSet) -> TypedGraph:
        """A set of graphs, whose first nodes are the examples in their order."""
        rows = examples.rows
        context = _Context(self, rows, self._history.latest_rows)
        own = np.arange(len(rows))
        listed = replace(
            examples, info=ExampleInfo(types=[0], keys=["id"]), rows=Examples(own[:, None], rows.labels, rows.roles)
        )
        nodes = [self._roots(rows), *context.nodes]
        members = np.concatenate([own, *context.members]).astype(np.int32)
        return replace(self._graph, nodes=nodes, edges=context.edges, examples=listed, members=members)

    def _roots(self, examples: Examples) -> NodeSet:
        kept = self._history.kept
        starts = range(0, len(examples), EXAMPLES_AT_ONCE)
        entities = [self._graph.nodes[kind] for kind in self._info.types]
        pieces = []
        for first in with_progress("Summarizing each example's past", starts, len(starts)):
            some = examples[first : first + EXAMPLES_AT_ONCE]
            own = [rows_of(each.features, nodes) for each, nodes in zip(entities, self._known(some).T, strict=True)]
            aggregated = scipy.sparse.csr_array(self.aggregated(some)[:, kept])
            pieces.append(scipy.sparse.hstack([*own, aggregated], "csr", np.float32))
        columns = [column for each in entities for column in each.info.columns]
        columns += [ColumnEncoding(name=self.aggregates.names[index], kind="number", width=1) for index in kept]
        info = NodeType(name=entities[0].info.name, columns=columns)
        return NodeSet(info, entities[0].ids.take(examples.nodes[:, 0]), scipy.sparse.vstack(pieces, "csr"))


class _Context:
    """The nodes around the examples, as types after the examples' own.

    Attributes:
        members: For each of ``nodes``, the example that each node belongs to.
    """

    def __init__(self, graphs: ExampleGraphs, examples: Examples, latest_rows: int) -> None:
        assert examples.times is not None
        self._database = database = graphs._database
        self._windows = graphs._windows
        self._times = database.as_seen(examples.times)
        self.nodes: list[NodeSet] = []
        self.members: list[np.ndarray] = []
        self.edges: list[EdgeSet] = []
        known = graphs._known(examples)
        named: dict[int, list[tuple[Relation, np.ndarray, np.ndarray, np.ndarray]]] = {}
        for key, step in graphs._steps():
            timeline = database.timeline(step)
            asking, places = timeline.latest(known[:, key], self._times, latest_rows)
            edges = timeline.rows[places]
            far = database.rows(step).far[edges]
            kind = self._add(database.far_type(step), far, asking, timeline.times[places], database.edges(step), edges)
            name = f"{graphs._info.keys[key]} > {database.name(step)}"
            self._join(Relation(name=name, source=0, target=kind), asking, np.arange(len(asking)))
            for onward in database.to_parents(database.far_type(step), step):
                parents = database.parents(onward, far, self._times[asking])
                rows = np.flatnonzero(parents != NO_NODE)
                relation = Relation(name=f"{name} > {database.name(onward)}", source=kind, target=0)
                named.setdefault(database.far_type(onward), []).append((relation, rows, asking[rows], parents[rows]))
        for node_type, ways in named.items():
            self._add_named(node_type, ways)

    def _add_named(self, node_type: int, ways: list[tuple[Relation, np.ndarray, np.ndarray, np.ndarray]]) -> None:
        """A row that several of an example's rows name is one node."""
        source = self._database.graph.nodes[node_type]
        keys = [asking * len(source) + parents for _, _, asking, parents in ways]
        distinct = np.unique(np.concatenate(keys))
        asking, parents = np.divmod(distinct, len(source))
        kind = self._add(node_type, parents, asking, source.times_of(parents))
        for (relation, rows, _, _), own in zip(ways, keys, strict=True):
            self._join(relation.model_copy(update={"target": kind}), rows, np.searchsorted(distinct, own))

    def _add(
        self,
        node_type: int,
        nodes: np.ndarray,
        asking: np.ndarray,
        since: np.ndarray,
        via: EdgeSet | None = None,
        edges: np.ndarray | None = None,
    ) -> int:
        """Copies of ``nodes``, with their age and the columns of the ``edges`` that lead there. Returns their type."""
        source = self._database.graph.nodes[node_type]
        parts = [rows_of(source.features, nodes), self._windows.recency(self._times[asking] - since)[:, None]]
        columns = [*source.info.columns, AGE]
        if via is not None:
            parts.append(via.rows.features[edges])
            columns += via.info.titled_columns()
        features = scipy.sparse.hstack(list(map(scipy.sparse.csr_array, parts)), "csr", np.float32)
        self.nodes.append(NodeSet(NodeType(name=source.info.name, columns=columns), source.ids.take(nodes), features))
        self.members.append(asking)
        return len(self.nodes)

    def _join(self, relation: Relation, sources: np.ndarray, targets: np.ndarray) -> None:
        self.edges.append(EdgeSet(relation, EdgeRows.plain(sources, targets)))
