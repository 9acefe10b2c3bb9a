"""A label for a node, or a pair of nodes, as of a time. It is trained on the graphs of ``forecasts/example_graph``."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from dist_dignn.config import Plan, Request
from dist_dignn.errors import InputError
from dist_dignn.forecasts.database import Database
from dist_dignn.forecasts.example_graph import ExampleGraphs, fit_history
from dist_dignn.graph.block import TRAIN, UNUSED, VAL, as_rows, is_labelled
from dist_dignn.graph.examples import Answers, Examples
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.node_types import ENDS, TYPE
from dist_dignn.graph.schema import HistoryInfo
from dist_dignn.graph.store import GraphStore, write_store
from dist_dignn.graph.training_graph import NEW, Match, TrainingGraph
from dist_dignn.graph.typed import ExampleSet, TypedGraph
from dist_dignn.ingest.converter import Converter
from dist_dignn.ingest.encode.labels import Labels
from dist_dignn.ingest.query_tables import as_file, nodes_table, pairs_table
from dist_dignn.ingest.schema.asked import read_examples, read_time
from dist_dignn.ingest.schema.keys import find_ids
from dist_dignn.ingest.text_hashes import text_hashes
from dist_dignn.ingest.times import shown_time
from dist_dignn.loaders.batch import Batch, LabelInputs
from dist_dignn.needs import Lacks, Need
from dist_dignn.pairs.keys import HASH_FACTOR, among
from dist_dignn.stages.stage import View
from dist_dignn.storage import Location
from dist_dignn.tasks.continued import Continued
from dist_dignn.tasks.node import EveryNode, NodeTask
from dist_dignn.tasks.objective import Objective
from dist_dignn.tasks.query import Listing, OpenedGraph, Query, Question, split_masks, split_names

DERIVATION = 2
"""Part of every cache key. Raise it when the examples' graphs change."""
ASKED = "asked.parquet"
"""The file of a store of examples that has their ids and times, as the predictions list them."""
TIME = "time"
NETWORK = {"lr": 2e-3, "weight_decay": 1e-3, "dropout": 0.2, "norm": "layer", "ranges": 1, "mu": 1.0}
STEPS = 800
SMALL_BATCH, LARGE_BATCH = 256, 1024
MANY_EXAMPLES = 2**15


class ForecastTask(NodeTask):
    examples = "examples"
    pyfunc = "forecasts"

    @property
    def database(self) -> GraphInfo:
        assert self.graph.database is not None
        return self.graph.database

    @property
    def history(self) -> HistoryInfo:
        assert self.graph.history is not None
        return self.graph.history

    @classmethod
    def prepared(cls, store: GraphStore, cache: Location) -> GraphStore:
        """The graphs of the store's own examples."""
        if GraphInfo.is_in(place := _cached_at(store.info, cache)):
            return GraphStore.open(place)
        database = Database(TypedGraph.read(store))
        assert database.graph.examples is not None
        history = fit_history(database).model_copy(update={"key": store.info.fingerprint})
        return write_examples(database, store.info, history, database.graph.examples, place)

    @property
    def default_metric(self) -> str:
        """The share of the positives drifts with time, so accuracy would say little."""
        return "roc_auc" if self.objective.one_class_each and self.graph.outputs == 2 else super().default_metric

    def defaults(self, request: Request) -> dict[str, Any]:
        training = self.graph.splits[0].train
        batch = LARGE_BATCH if training > MANY_EXAMPLES else SMALL_BATCH
        steps = -(-training // (request["batch_size"] or batch))
        epochs = min(max(STEPS // max(steps, 1), 3), 30)
        own = {"batch_size": batch, "epochs": epochs, "patience": max(epochs // 4, 2), "schedule": "cosine"}
        return super().defaults(request) | own | NETWORK

    def lacks(self, config: Plan) -> Lacks:
        unknown = "the label of a forecast is not known at its time, so no example may read one"
        apart = "each example of a forecast has a graph of its own"
        return {
            Need.LABELLED_NODES: unknown,
            Need.LABELLED_NEIGHBORS: unknown,
            Need.SHARED_NODES: apart,
            Need.LOCAL_EXAMPLES: apart,
        }

    def check(self, config: Plan) -> None:
        super().check(config)
        if not config.batch_size:
            raise InputError("A forecast trains in batches, so that none holds a later example. Give a --batch-size.")

    def note(self) -> str | None:
        aggregates = len(self.history.kept)
        return (
            f"Each example sees only the rows up to its time: {aggregates:,} aggregates of them, and the latest "
            f"{self.history.latest_rows} of each relation"
        )

    @property
    def has_feature_baseline(self) -> bool:
        return False

    @property
    def boosts_sets(self) -> bool:
        return True

    def view(self, batch: Batch, labels: LabelInputs | None, objective: Objective) -> View:
        assert batch.first_rows is not None
        examples = torch.zeros_like(batch.ids, dtype=torch.bool).index_fill_(0, batch.first_rows, True)
        return replace(super().view(batch, labels, objective), examples=examples)

    def identity(self, config: Plan, graph: GraphInfo | None = None) -> str:
        graph = graph or self.graph
        return graph.history.key if graph.history else graph.fingerprint

    @property
    def trained_on(self) -> GraphInfo:
        return self.database

    @property
    def has_node_types(self) -> bool:
        return False

    def check_query(self, query: Query) -> None:
        if query.top_k is not None or query.pairs is not None or query.node_type is not None:
            raise InputError("This model forecasts. Give --examples FILE or --at TIME, or neither for the graph's own.")
        if query.at is not None and len(self._asked_types) > 1:
            raise InputError("--at scores every entity, but this model forecasts pairs. Give them as --examples.")

    @property
    def _asked_types(self) -> list[int]:
        assert self.database.examples is not None
        return self.database.examples.types

    def check_single_node(self, command: str) -> None:
        if len(self._asked_types) > 1:
            raise InputError(f"{command} takes a node's score, but this model forecasts pairs.")

    def viewed(self, store: GraphStore, query: Query, converter: Converter, cache: Location) -> GraphStore:
        """The graphs of the examples that are asked."""
        if query.examples is None and query.at is None and query.about is None:
            if GraphInfo.is_in(kept := _cached_at(store.info, cache)) and GraphInfo.read(kept).history == self.history:
                return GraphStore.open(kept)
            if store.info.examples is None:
                raise InputError(f"{store.info.name} has no examples. Give --at TIME, or --examples FILE.")
        database = Database(TypedGraph.read(store))
        examples = self.asked(database, query, converter)
        own = examples is database.graph.examples
        history = self.history.model_copy(update={"key": store.info.fingerprint if own else ""})
        return write_examples(database, store.info, history, examples, converter.cache / "examples")

    def asked(self, database: Database, query: Query, converter: Converter) -> ExampleSet:
        graph = database.graph
        ids = [graph.nodes[kind].ids for kind in self._asked_types]
        usual = self.history.last_time
        if query.examples is not None:
            file = as_file(
                query.examples, converter.cache / "examples.parquet", (nodes_table, pairs_table)[len(ids) - 1]
            )
            return read_examples(file, ids, converter, usual)
        if query.at is None and query.about is None:
            assert graph.examples is not None
            return graph.examples
        nodes = np.arange(len(ids[0]))
        if query.about is not None:
            nodes = find_ids(pa.array([str(query.about).strip()], pa.large_string()), ids[0]).astype(np.int64)
            if nodes[0] < 0:
                raise InputError(
                    f"{query.about!r} is no id of {graph.nodes[self._asked_types[0]].info.name}. Check it."
                )
        time = _latest_time(database, nodes) if query.at is None else read_time(query.at, self.database, usual)
        return self.as_of(database, nodes, time)

    def as_of(self, database: Database, nodes: np.ndarray, time: float) -> ExampleSet:
        """An example for each of the entities ``nodes`` that exists at that time."""
        (kind,) = self._asked_types
        nodes = nodes[database.known(kind, nodes, np.full(len(nodes), time)) >= 0]
        if not len(nodes):
            name = database.graph.nodes[kind].info.name
            raise InputError(
                f"At {shown_time(time, self.database.dated)}, no such row of {name} exists yet. Give a later time."
            )
        labels = Labels.none(len(nodes), self.graph.task, self.graph.classes)
        rows = Examples(
            nodes[:, None], labels.values, np.full((len(nodes), 1), UNUSED, np.int8), np.full(len(nodes), time)
        )
        assert self.database.examples is not None
        return ExampleSet(self.database.examples, rows, labels.task, labels.classes)

    def training_graph(self, store: GraphStore, config: Plan) -> TrainingGraph:
        roles = store.examples().roles
        assert roles is not None
        hashes = _hashes(store.table(ASKED))[np.isin(roles[:, 0], (TRAIN, VAL))]
        return TrainingGraph(store.info.nodes, trained_pairs=np.unique(hashes))

    def match(self, training: TrainingGraph, store: GraphStore, types: np.ndarray | None) -> Match:
        nodes = np.arange(store.info.nodes)
        return Match(np.full(len(nodes), NEW), nodes, training.nodes, trained_pairs=training.trained_pairs)

    def convert(self, store: GraphStore, config: Plan, converter: Converter) -> GraphStore:
        return store

    def continued(
        self, given: GraphStore, training: TrainingGraph, types: np.ndarray | None, config: Plan, converter: Converter
    ) -> Continued:
        """The examples keep their own split, but none that the earlier model has learned from is held out."""
        database = Database(TypedGraph.read(given))
        if (examples := database.graph.examples) is None:
            raise InputError(f"{given.info.name} has no examples to train on. Import it with them.")
        assert examples.rows.roles is not None and examples.rows.times is not None
        is_past = examples.rows.times[:, None] <= self.history.last_time
        roles = np.where(is_past & (examples.rows.roles != TRAIN), UNUSED, examples.rows.roles).astype(np.int8)
        examples = replace(examples, rows=replace(examples.rows, roles=roles))
        last_time = examples.rows.times[roles[:, 0] == TRAIN].max(initial=self.history.last_time)  # type: ignore[index]
        history = self.history.model_copy(update={"key": given.info.fingerprint, "last_time": float(last_time)})
        place = converter.cache / "continued"
        is_made = GraphInfo.is_in(place)
        store = GraphStore.open(place) if is_made else write_examples(database, given.info, history, examples, place)
        return Continued(given, store, np.full(store.info.nodes, NEW))

    def node_to_explain(self, opened: OpenedGraph, node: Any, node_type: str | None) -> int:
        return 0

    def ask(self, query: Query, opened: OpenedGraph, config: Plan, scratch: Location) -> tuple[Question, Listing]:
        asked = opened.given.table(ASKED).combine_chunks()
        trained = opened.match.trained_pairs if opened.match else None
        unseen = None if trained is None else ~among(_hashes(asked), trained)
        listing = ForecastListing(asked, self.graph.node_types[0].name, query.unlabelled, unseen)
        return EveryNode(self, query.embeddings), listing


def _cached_at(database: GraphInfo, cache: Location) -> Location:
    return cache / "graphs" / f"{database.name}-examples-{DERIVATION}-{database.fingerprint}"


def _latest_time(database: Database, nodes: np.ndarray) -> float:
    """That of the node's last example, or else of the graph's last row."""
    examples = database.graph.examples.rows if database.graph.examples else None
    if examples is not None and examples.times is not None and (own := np.isin(examples.nodes[:, 0], nodes)).any():
        return float(examples.times[own].max())
    return database.last_time()


def asked_columns(graph: TypedGraph, examples: ExampleSet) -> pa.Table:
    """The ids and the time of each example, as the predictions have them."""
    rows = examples.rows
    assert rows.times is not None
    titles = ENDS if len(examples.info.types) > 1 else ("id",)
    ends = zip(titles, examples.info.types, rows.nodes.T, strict=True)
    columns = {title: graph.nodes[kind].ids.take(nodes) for title, kind, nodes in ends}
    if graph.dated:
        whole = not (rows.times % 1).any()
        times = pa.array(
            (rows.times * (1 if whole else 1e6)).round().astype(np.int64), pa.timestamp("s" if whole else "us")
        )
    else:
        times = pa.array(rows.times if (rows.times % 1).any() else rows.times.astype(np.int64))
    return pa.table(columns | {TIME: times})


def write_examples(
    database: Database, source: GraphInfo, history: HistoryInfo, examples: ExampleSet, place: Location
) -> GraphStore:
    with ExampleGraphs(database, history, examples.info).graph(examples).as_graph() as graph:
        described = {**graph.described, "database": source, "history": history}
        tables = {ASKED: asked_columns(database.graph, examples)}
        return write_store(replace(graph, described=described, tables=tables), place)


def _hashes(asked: pa.Table) -> np.ndarray:
    """For each example, an int64 that is the same in any graph."""
    times = asked[TIME].combine_chunks()
    times = times.cast(pa.timestamp("us")).cast(pa.int64()) if pa.types.is_timestamp(times.type) else times
    hashes = times.to_numpy().astype(np.float64).view(np.int64)
    for title in asked.column_names[:-1]:
        hashes = hashes * HASH_FACTOR + text_hashes(asked[title].combine_chunks().cast(pa.large_string())).view(
            np.int64
        )
    return hashes


@dataclass(frozen=True, eq=False)
class ForecastListing:
    """A row for each example.

    Attributes:
        asked: Their ids and times.
        unlabelled: Whether only those without a label get a row.
        unseen: On another graph, whether the model has neither trained nor validated on each.
    """

    asked: pa.Table
    node_type: str
    unlabelled: bool = False
    unseen: np.ndarray | None = None

    def rows(self, answers: Answers, objective: Objective) -> pa.RecordBatch:
        assert answers.labels is not None and answers.roles is not None
        asked = {name: self.asked[name].take(answers.order).combine_chunks() for name in self.asked.column_names}
        time = asked.pop(TIME)
        columns = asked | objective.columns(answers.values) | {"split": split_names(answers.roles)}
        if answers.embeddings is not None:
            columns["embedding"] = as_rows(answers.embeddings, np.float32)
        rows = pa.record_batch(columns | {TYPE: pa.repeat(self.node_type, len(answers)), TIME: time})
        return rows.filter(~is_labelled(answers.labels)) if self.unlabelled else rows

    def scored_sets(self, answers: Answers) -> dict[str, np.ndarray]:
        assert answers.roles is not None
        sets = split_masks(answers.roles)
        if self.unseen is None:
            return sets
        unseen = self.unseen[answers.order]
        return {name: chosen & unseen for name, chosen in sets.items()} | {"all": unseen}
