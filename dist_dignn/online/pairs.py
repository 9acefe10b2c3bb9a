"""A model of links or edges, which keeps its signatures and its embeddings between requests."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from dist_dignn.distributed import Group
from dist_dignn.graph.block import NodeBlock, no_labels
from dist_dignn.graph.edge_rows import EdgeData, EdgeRows
from dist_dignn.graph.store import Graph, GraphStore, write_store
from dist_dignn.graph.training_graph import NEW, Match, new_node_hashes
from dist_dignn.ingest.column import TEXT
from dist_dignn.ingest.ids import as_integers
from dist_dignn.ingest.schema.keys import joined_ids
from dist_dignn.job import Job
from dist_dignn.online.changes import Changes
from dist_dignn.online.overlay import Overlay, StoredGraph
from dist_dignn.online.reader import RequestReader
from dist_dignn.online.region import Region
from dist_dignn.online.served import Served
from dist_dignn.partition import ensure_partition
from dist_dignn.prediction.predictions import Predictions
from dist_dignn.storage import Location, temporary
from dist_dignn.tasks.query import Inference, OpenedGraph, Query


class OnlinePairs:
    def __init__(self, served: Served) -> None:
        self._served = served = _private_copy(served)
        self._task = served.predictor.info.task
        self._inference = self._inference_on(served.opened, served.scratch)

    def _inference_on(self, opened: OpenedGraph, scratch: Location) -> Inference:
        job = Job(self._served.config, ensure_partition(opened.store, 1, scratch), scratch)
        data = self._task.load(job, Group(), torch.device("cpu"))
        return replace(self._served.predictor.inference(job, data, opened.match), kept={})

    def answer(self, query: Query, nodes: Any = None, edges: Any = None) -> pa.Table:
        served = self._served
        self._task.check_query(query)
        with temporary(served.scratch) as scratch, self._with_changes(nodes, edges, scratch) as (opened, inference):
            question, listing = self._task.ask(query, opened, served.config, scratch)
            answers = list(served.predictor.answer(question, inference))
            rows = list(Predictions(answers, listing, inference.objective).batches())
        order = np.argsort(np.concatenate([some.order for some in answers]), kind="stable")
        return pa.Table.from_batches(rows).take(order)

    @contextmanager
    def _with_changes(self, nodes: Any, edges: Any, scratch: Location) -> Iterator[tuple[OpenedGraph, Inference]]:
        opened = self._served.opened
        changes = None if nodes is None and edges is None else self._reader.read(nodes, edges, adds_sources=True)
        if not changes:
            yield opened, self._inference
            return
        store = _extended(opened, Overlay(self._stored, changes), scratch / "graph")
        extended = replace(opened, given=store, store=store, match=self._match(changes))
        yield extended, self._inference_on(extended, scratch)

    @cached_property
    def _reader(self) -> RequestReader:
        served = self._served
        return RequestReader(served.opened.given, self._task.graph, None, served.config.edge_features)

    @cached_property
    def _stored(self) -> StoredGraph:
        return StoredGraph.of(self._served.opened.store, self._task.graph, self._served.config.edge_features)

    def _match(self, changes: Changes) -> Match:
        opened = self._served.opened
        training = opened.training
        old = np.arange(changes.first_new)
        match = opened.match or Match(old, old, training.nodes, training.feature_sums)
        types = np.array(changes.new_types) if opened.given.info.side_checksums else None
        hashes = np.array(new_node_hashes(pa.array(changes.new_ids, TEXT), types), np.int64)
        origins = np.append(match.origins, np.full(len(hashes), NEW))
        return replace(match, origins=origins, keys=np.append(match.keys, training.nodes + hashes))


def _private_copy(served: Served) -> Served:
    """Requests read the model's files and the graph's, whose folders may soon hold the next ones."""
    opened = served.opened
    training = opened.training

    def copied(store: GraphStore, name: str) -> GraphStore:
        return replace(store, location=store.location.copy_files_to(served.scratch / name))

    given = copied(opened.given, "given")
    store = given if opened.store == opened.given else copied(opened.store, "store")
    opened = replace(opened, given=given, store=store, read_training_graph=lambda: training)
    folder = served.predictor.folder.copy_files_to(served.scratch / "model")
    return replace(served, opened=opened, predictor=replace(served.predictor, folder=folder))


def _extended(opened: OpenedGraph, overlay: Overlay, place: Location) -> GraphStore:
    """The graph with the request's nodes and edges."""
    store = opened.store
    info = store.info
    changes = overlay.changes
    region = Region.of(overlay, np.arange(overlay.nodes))
    rows = region.rows
    features = overlay.features(region.nodes, np.diff(rows.indptr))
    labels = no_labels(np.empty(0, np.int32), overlay.nodes)
    weights = rows.data if info.weighted else None
    block = NodeBlock(rows.indptr, rows.indices, weights, features, labels, np.zeros((overlay.nodes, 1), np.int8))
    types = opened.given.types()
    kept = info.model_dump(include={"node_types", "relations", "dated"})
    graph = Graph(
        info.name,
        [block],
        [],
        info.symmetric,
        info.cleaning,
        featureless=info.featureless,
        encoding=opened.given.info.encoding,
        ids=joined_ids([opened.given.ids(), as_integers(pa.array(changes.new_ids, TEXT))]),
        edges=EdgeData(info.edge_table, _edge_rows(store, overlay), pa.table({})) if info.edge_table else None,
        end_names=tuple(opened.given.info.end_names),
        types=None if types is None else np.append(types, changes.new_types).astype(types.dtype),
        described={key: getattr(info, key) for key in (*kept, "relation")},
    )
    return write_store(graph, place)


def _edge_rows(store: GraphStore, overlay: Overlay) -> EdgeRows:
    """A new edge has no label, and without a time it is the latest."""
    old = store.edges()
    new = overlay.edges
    latest = -np.inf if old.times is None else old.times.max(initial=-np.inf)
    times = [np.full(len(rows), latest) if rows.times is None else rows.times for _, rows in overlay.changes.edges]
    new = replace(
        new,
        features=new.features if new.features.shape[1] else np.zeros((len(new), old.features.shape[1]), np.float32),
        weights=np.ones(len(new), np.float32) if new.weights is None else new.weights,
        labels=None if old.labels is None else no_labels(old.labels, len(new)),
        times=np.concatenate([np.empty(0), *times]),
        roles=np.zeros(len(new), np.int8),
    )
    return EdgeRows.join([old, new])
