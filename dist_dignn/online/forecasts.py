"""A forecast within a request. An example's graph is its own, so the answer is exact."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse
import torch

from dist_dignn.errors import InputError
from dist_dignn.forecasts.database import Database, Step
from dist_dignn.forecasts.example_graph import ExampleGraphs
from dist_dignn.graph.block import as_rows
from dist_dignn.graph.edge_rows import EdgeRows
from dist_dignn.graph.node_types import TYPE
from dist_dignn.graph.store import GraphStore, write_store
from dist_dignn.graph.typed import ALWAYS, ExampleSet, NodeSet, TypedGraph
from dist_dignn.ingest.converter import Converter
from dist_dignn.ingest.schema.asked import read_time
from dist_dignn.ingest.schema.keys import joined_ids
from dist_dignn.online.changes import Changes
from dist_dignn.online.overlay import Overlay, StoredGraph
from dist_dignn.online.reader import RequestReader
from dist_dignn.online.region import Region
from dist_dignn.online.served import RESIDUAL, Served
from dist_dignn.online.tables import MAX_NODES, RequestTable
from dist_dignn.pairs.keys import among, index_in
from dist_dignn.prediction.model_store import load_pipeline
from dist_dignn.storage import temporary
from dist_dignn.tasks.forecast import ForecastTask, asked_columns
from dist_dignn.tasks.query import Query

MAX_ROWS = 2**21
"""Of the rows that the forecasts of one request with new rows may read."""


class OnlineForecasts:
    def __init__(self, served: Served, store: GraphStore) -> None:
        """``store`` is the database, with the model's schema."""
        info = served.predictor.info
        task = info.task
        assert isinstance(task, ForecastTask) and task.database.examples is not None
        self._served = served
        self._task = task
        self._examples = task.database.examples
        self._database = Database(TypedGraph.read(store))
        self._graphs = ExampleGraphs(self._database, task.history, self._examples)
        self._reader = RequestReader(store, task.database, self._examples.types[0], True, task.history.last_time)
        self._pipeline, _ = load_pipeline(served.predictor.folder, info, torch.empty(0, dtype=torch.int64))
        self._latest = self._database.last_time()

    def predict(self, nodes: Any, edges: Any, at: Any, embeddings: bool) -> pa.RecordBatch:
        if len(self._examples.types) > 1:
            raise InputError("This model forecasts pairs. Give them to pairs, each with its time.")
        changes = self._reader.read(nodes, edges)
        asked = changes.asked(self._examples.types[0])
        times = [table.times for table in changes.tables] + [rows.times for _, rows in changes.edges]
        given = [own for own in times if own is not None]
        latest = max([self._latest, *(own.max(initial=ALWAYS) for own in given)])
        time = latest if at is None else read_time(at, self._task.database, self._task.history.last_time)
        graphs = self._graphs
        database = self._database
        entities = asked.nodes - database.graph.starts[asked.node_type]
        if changes:
            excerpt = _Excerpt(database, changes, asked.node_type, asked.nodes)
            moments = np.unique(np.concatenate([[ALWAYS], database.as_seen(np.array([time])), *given]))
            database = Database(excerpt.graph(), moments)
            graphs = ExampleGraphs(database, self._task.history, self._examples)
            entities = index_in(asked.nodes, excerpt.nodes[asked.node_type])
        examples = self._task.as_of(database, entities, time)
        if len(examples.rows) < len(entities):
            raise InputError("Some of these nodes do not exist yet at that time. Give a later one as at.")
        return self._answers(database, graphs, examples, embeddings)

    def pairs(self, pairs: Any) -> pa.RecordBatch:
        """Any examples, as ``predict --examples`` takes them."""
        are_bare = isinstance(pairs, list) and not all(isinstance(row, dict) for row in pairs)
        if are_bare and len(self._examples.types) == 1:
            raise InputError("This model forecasts single entities, and no pairs. Use predict.")
        table = RequestTable.of(pairs, "pairs", MAX_NODES)
        query = Query(examples=pa.table({column.name: column.values for column in table.columns}))
        with temporary(self._served.scratch) as scratch:
            examples = self._task.asked(self._database, query, Converter(self._task.database, scratch))
        return self._answers(self._database, self._graphs, examples, False)

    @torch.no_grad()
    def _answers(
        self, database: Database, graphs: ExampleGraphs, examples: ExampleSet, embeddings: bool
    ) -> pa.RecordBatch:
        served = self._served
        count = len(examples.rows)
        with temporary(served.scratch) as scratch, graphs.graph(examples).as_graph() as graph:
            stored = StoredGraph.of(write_store(graph, scratch), self._task.graph, False)
        overlay = Overlay(stored, Changes(stored.info.nodes))
        batch = Region.of(overlay, np.arange(overlay.nodes)).batch(served.config, None)
        batch = replace(batch, first_rows=torch.arange(count))
        scores = self._pipeline.stage_scores(self._task.view(batch, None, served.predictor.info.objective))
        z = self._pipeline.network.represent(batch)
        outputs = self._pipeline.blend(self._pipeline.network.classify(z, batch), scores)[:count]
        *ids, time = (
            asked_columns(database.graph, examples).combine_chunks().to_batches()[0].to_struct_array().flatten()
        )
        columns = dict(zip(("id",) if len(ids) == 1 else ("source", "target"), ids, strict=True)) | served.columns(
            outputs
        )
        if embeddings:
            columns["embedding"] = as_rows(z[:count].numpy(), np.float32)
        kind = pa.repeat(self._task.graph.node_types[0].name, count)
        return pa.record_batch(columns | {TYPE: kind, "time": time, RESIDUAL: pa.repeat(0.0, count)})


class _Excerpt:
    """The rows that the aggregates of some entities can reach, with those of a request. Nodes have the store's numbers.

    Attributes:
        nodes: For each type, ascending.
    """

    def __init__(self, database: Database, changes: Changes, node_type: int, entities: np.ndarray) -> None:
        self._database = database
        self._changes = changes
        self._starts = database.graph.starts
        self._rows: list[list[np.ndarray]] = [[np.empty(0, np.int64)] for _ in database.graph.edges]
        self._found: list[list[np.ndarray]] = [[np.empty(0, np.int64)] for _ in database.graph.nodes]
        self._found[node_type].append(entities)
        for number, rows in changes.edges:
            info = database.graph.edges[number].info
            self._found[info.source].append(rows.sources.astype(np.int64))
            self._found[info.target].append(rows.targets.astype(np.int64))
        for step, near in self._follow(database.steps(node_type), entities):
            for onward, farther in self._follow(database.steps(database.far_type(step)), near):
                if database.is_child(step) and onward in database.to_parents(database.far_type(step), step):
                    list(self._follow(database.to_many(database.far_type(onward)), farther))
        self.nodes = [np.unique(np.concatenate(found)) for found in self._found]

    def _follow(self, steps: list[Step], nodes: np.ndarray) -> Iterator[tuple[Step, np.ndarray]]:
        """Take each step's edges from these nodes, and give the nodes that they lead to."""
        database = self._database
        for step in steps:
            info = database.edges(step).info
            timeline = database.timeline(step)
            old = nodes[nodes < self._changes.first_new] - self._starts[info.end(not step.outgoing)]
            if (timeline.offsets[old + 1] - timeline.offsets[old]).sum() > MAX_ROWS:
                raise InputError(f"These nodes lead to over {MAX_ROWS:,} rows of {info.name}. Use `predict --graph`.")
            rows = timeline.rows[timeline.latest(old, np.full(len(old), np.inf), MAX_ROWS)[1]]
            far = [database.rows(step).far[rows] + self._starts[database.far_type(step)]]
            for number, new in self._changes.edges:
                ends = (new.sources, new.targets)[:: 1 if step.outgoing else -1]
                far += [ends[1][among(ends[0], np.sort(nodes))]] * (number == step.relation)
            self._rows[step.relation].append(rows)
            self._found[database.far_type(step)].append(reached := np.unique(np.concatenate(far)))
            yield step, reached

    def graph(self) -> TypedGraph:
        graph = self._database.graph
        edges = []
        for number, own in enumerate(graph.edges):
            ends = own.info.source, own.info.target
            rows = own.rows[np.unique(np.concatenate(self._rows[number]))]
            rows = replace(
                rows, sources=rows.sources + self._starts[ends[0]], targets=rows.targets + self._starts[ends[1]]
            )
            rows = EdgeRows.join([rows, *(new for relation, new in self._changes.edges if relation == number)])
            sources, targets = map(index_in, (rows.sources, rows.targets), (self.nodes[end] for end in ends))
            edges.append(replace(own, rows=replace(rows, sources=sources, targets=targets)))
        return replace(graph, nodes=list(map(self._node_set, range(len(graph.nodes)))), edges=edges, examples=None)

    def _node_set(self, kind: int) -> NodeSet:
        stored = self._database.graph.nodes[kind]
        nodes = self.nodes[kind]
        old = nodes[nodes < self._changes.first_new] - self._starts[kind]
        ids = [stored.ids.take(old)]
        features = [scipy.sparse.csr_array(stored.features[old])]
        times = [stored.times_of(old)]
        order = np.arange(len(nodes))
        for table in self._changes.tables:
            if table.node_type == kind:
                places = index_in(table.nodes, nodes)
                order[places[places >= 0]] = len(old) + np.flatnonzero(places >= 0)
                ids.append(table.ids)
                features.append(scipy.sparse.csr_array(table.features))
                times.append(np.full(len(table.nodes), ALWAYS) if table.times is None else table.times)
        joined = scipy.sparse.vstack(features, "csr")[order]
        own_times = None if stored.times is None else np.concatenate(times)[order]
        return NodeSet(stored.info, joined_ids(ids).take(order), joined, own_times)
