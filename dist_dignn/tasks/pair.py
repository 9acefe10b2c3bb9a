"""What the tasks on pairs of nodes share."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import torch

from dist_dignn.config import Plan, Request
from dist_dignn.errors import InputError
from dist_dignn.graph.block import TEST, TRAIN, UNUSED, VAL, distinct
from dist_dignn.graph.edge_rows import EdgeData, EdgeRows
from dist_dignn.graph.info import EARLIER_SPLIT, EdgeInfo, GraphInfo, SplitSizes
from dist_dignn.graph.splits import RANDOM_SPLITS
from dist_dignn.graph.store import GraphStore
from dist_dignn.graph.training_graph import TrainingGraph
from dist_dignn.ingest import names
from dist_dignn.ingest.column import listed
from dist_dignn.ingest.converter import Converter
from dist_dignn.ingest.encode.labels import Labels
from dist_dignn.ingest.node_lookup import NodeLookup
from dist_dignn.ingest.pair_table import read_pairs
from dist_dignn.ingest.query_tables import as_file, pairs_table
from dist_dignn.job import Job
from dist_dignn.kernels import counter_rng
from dist_dignn.loaders.steps import Evaluated
from dist_dignn.loaders.worker_data import WorkerData
from dist_dignn.models.assembly import assemble
from dist_dignn.models.pair_head import NoEmbeddings, PairModel
from dist_dignn.models.spec import Shape
from dist_dignn.models.stack import Stack
from dist_dignn.needs import Lacks, Need
from dist_dignn.pairs.attributes import feature_sums
from dist_dignn.pairs.config import PairConfig
from dist_dignn.pairs.examples import PairExamples
from dist_dignn.pairs.folds import FOLDS
from dist_dignn.pairs.graph import PairGraph
from dist_dignn.pairs.keys import among
from dist_dignn.pairs.rows import EdgeSplit
from dist_dignn.pairs.signatures import RANGES
from dist_dignn.pairs.table import FirstSplit, SplitCounts
from dist_dignn.spill import sorted_on_disk
from dist_dignn.stages.pipeline import Pipeline
from dist_dignn.stages.stage import View
from dist_dignn.storage import Location
from dist_dignn.tasks.continued import Continued, rewritten
from dist_dignn.tasks.pair_questions import GivenPairs, HeldOut, PairListing
from dist_dignn.tasks.query import Inference, Listing, OpenedGraph, Query, Question
from dist_dignn.tasks.task import OtherScores, Task, TrainingSet

MIN_EDGES = 20
SLOW_START = 10**5
WIDEST = 1024
NARROWEST = 32
SIGNATURE_NUMBERS = 2**26
SIGNATURE_WORK = 2**29
"""Signatures are as wide as keeps nodes × width, and entries × width, below the last two."""
BATCH = 2**11
BATCH_WITH_EMBEDDINGS = 2**14
"""By default, a fold with more training edges is cut into batches."""
STEPS = 3000
PATIENT_STEPS = 400


def _held_out_among(unseen: np.ndarray, rows: int, hashes: np.ndarray, shares: tuple[float, float]) -> np.ndarray:
    """Roles that hold out the ``shares`` of so many ``rows``, or as many as are ``unseen``, by their pairs' hashes."""
    chances = (counter_rng.row_keys(counter_rng.stream("continued"), hashes) % 2**20) / 2**20
    val, test = np.array(shares) * min(rows / max(unseen.sum(), 1), 1 / sum(shares))
    return np.select([~unseen, chances < val, chances < val + test], [TRAIN, VAL, TEST], TRAIN).astype(np.int8)


class PairTask(Task):
    GRAPH: ClassVar[type[PairGraph]]
    examples = "edges"
    nodes_an_example = 2
    pyfunc = "pairs"
    settings = frozenset(PairConfig.model_fields)
    chooses_model = False

    @classmethod
    def _labels(cls, graph: GraphInfo) -> dict[str, Any]:
        """What takes the place of the nodes' labels in the graph's manifest."""
        raise NotImplementedError

    @classmethod
    def _facts(cls, split: FirstSplit, counts: SplitCounts) -> dict[str, Any]:
        """What else the task adds to the graph's manifest. Raises an ``InputError`` if there is nothing to learn."""
        raise NotImplementedError

    @classmethod
    def _check_one_graph(cls, info: GraphInfo, config: Plan) -> None:
        if info.graphs:
            raise InputError(f"--task {config.task} needs one graph, but {info.name} is a set of them. Give one.")

    @classmethod
    def _usual_relation(cls, info: GraphInfo) -> int | None:
        """The one whose edges are the examples, if the user names none."""
        raise NotImplementedError

    @classmethod
    def with_relation(cls, store: GraphStore, name: str | None) -> GraphStore:
        """In a graph with a schema, the pairs are the edges of one relation."""
        info = store.info
        if not info.node_types:
            if name is not None:
                raise InputError(f"{info.name} has no schema, and so only one relation. Leave --relation out.")
            return store
        titles = [relation.name for relation in info.relations]
        if name is None:
            found = [] if (usual := cls._usual_relation(info)) is None else [usual]
        else:
            parts = [number for number, title in enumerate(titles) if names.lookup(title.split("."), name)]
            found = names.lookup(titles, name) or parts
        if len(found) != 1:
            problem = "Say with --relation which to predict" if name is None else f"{name!r} must name just one"
            raise InputError(f"{info.name} has the relations {listed(titles, 30) or '(none)'}. {problem}.")
        return store.of_relation(found[0])

    @classmethod
    def described(cls, store: GraphStore, config: Plan) -> GraphInfo:
        """The store's manifest, with the labels and the splits of the task's pairs."""
        info = store.info
        table = store.info.edge_table
        cls._check_one_graph(info, config)
        task = {"pair_task": config.task, "node_fingerprint": info.fingerprint, **cls._labels(info)}
        split = FirstSplit(cls.GRAPH.ROWS, store)
        counts = split.counts()
        by = table and (table.split or table.time)
        if counts.groups < MIN_EDGES:
            raise InputError(
                f"{info.name} has too few edges to split: --task {config.task} can learn from {counts.groups}, and "
                f"needs at least {MIN_EDGES}. Give a larger graph."
            )
        if (size := counts.training_groups) < FOLDS:
            remedy = "Mark more as train." if table and table.split else "Give more different times, or no --time."
            raise InputError(f"The split by {by!r} leaves {size} edges to train on, and {FOLDS} are needed. {remedy}")
        sizes = SplitSizes(train=counts.train, val=counts.val, test=counts.test, untrained_classes=0)
        labelled = {"labelled_nodes": counts.examples, "splits": [sizes] * (1 if by else RANDOM_SPLITS)}
        return info.model_copy(update=task | labelled | cls._facts(split, counts))

    def defaults(self, request: Request) -> dict[str, Any]:
        graph = self.graph
        has_inputs = not graph.featureless or graph.weighted or graph.edge_features > 0
        names_network = "model" in request or "encoder" in request or request["head"] != "linear"
        embeddings = request.suggest({"embeddings": has_inputs or names_network})["embeddings"]
        fold = -(-graph.splits[0].train // FOLDS)
        batch = BATCH_WITH_EMBEDDINGS if embeddings else BATCH
        steps = FOLDS * -(-fold // (request["batch_size"] or batch))
        room = min(WIDEST, SIGNATURE_NUMBERS // graph.nodes, SIGNATURE_WORK // max(graph.entries, 1))
        defaults = {
            "embeddings": embeddings,
            "edge_features": graph.edge_features > 0,
            "signatures": 2 ** (max(room, NARROWEST).bit_length() - 1),
            "batch_size": batch if fold > batch else None,
            "epochs": max(STEPS // steps, 5),
            "patience": max(PATIENT_STEPS // steps, 2),
        }
        if "neighbors" in self.spec(request["model"]).encoders:
            defaults["encoder"] = "neighbors"
        return super().defaults(request) | defaults

    def lacks(self, config: Plan) -> Lacks:
        return {
            Need.LABELLED_NODES: f"the labels of --task {config.task} belong to pairs, and no node has one to send",
            Need.LOCAL_EXAMPLES: "the two ends of a pair may lie in any two parts",
        }

    def check(self, config: Plan) -> None:
        graph = self.graph
        if config.splits > len(graph.splits):
            why = f", by the column {self._split_column!r}" if self._split_column else ""
            raise InputError(
                f"splits is {config.splits}, but {graph.name} has {len(graph.splits)}{why}. Ask for at most that."
            )

    @property
    def _split_column(self) -> str | None:
        table = self.graph.edge_table
        return (table.split or table.time) if table else None

    def note(self) -> str | None:
        split = self.graph.splits[0]
        how = f"by {self._split_column!r}" if self._split_column else "at random"
        sizes = f"{split.train:,} to train, {split.val:,} to validate, {split.test:,} to test"
        wait = ". Diffusing each fold's signatures comes before the first step" if split.train > SLOW_START else ""
        return f"The edges are split {how}: {sizes}{wait}"

    def reads_edge_table(self, config: Plan) -> bool:
        return True

    @property
    def hides_edges(self) -> bool:
        return True

    def example_bytes(self, config: Plan) -> float:
        """Those of the signatures and the pairs' features. A recommender may train on only a few of its links."""
        graph = self.graph
        pairs = graph.splits[0].val + graph.splits[0].test + (0 if graph.two_sided else graph.splits[0].train)
        return 4 * (RANGES * config.signatures * graph.nodes + self.GRAPH.width(graph, config) * pairs)

    def _pipeline(self, config: Plan, shape: Shape) -> Pipeline:
        width = self.GRAPH.width(self.graph, config)

        def decode(body: Stack) -> Stack:
            return PairModel(body, config, width, shape.outputs)

        if config.embeddings:
            network = assemble(config, self.spec(config.model), shape, self.graph.edge_features, decode)
        else:
            network = decode(NoEmbeddings())
            network.outputs = shape.outputs
        return Pipeline(network, None, width, shape.outputs, config)

    def training_set(self, job: Job, data: WorkerData, split: int, pipeline: Pipeline) -> TrainingSet:
        network = pipeline.network
        assert job.partition.store is not None and isinstance(network, PairModel)
        group = data.whole.group
        graph = self.GRAPH(job.partition.store, self.graph, job.config, data=data)
        pairs = PairExamples(graph, data, split)
        labels = pairs.labels()
        objective = self.objective.fitted(job.config, labels, group)
        head = network.head
        head.standardize(*(values.to(data.device) for values in pairs.statistics()))
        if pipeline.blended:
            features, targets = pairs.unbiased()
            keys = torch.arange(len(targets), device=data.device)
            known = objective.label_inputs(targets, keys >= 0, keys, features.dtype)
            pipeline.fit_transform(View(lambda: head.standardized(features), known, objective, group))

        def with_scores(evaluated: Evaluated) -> Evaluated:
            inputs = evaluated.batch.pairs
            assert inputs is not None
            view = View(lambda: head.standardized(inputs.features), None, objective, group)
            return replace(evaluated, stage_scores=pipeline.stage_scores(view))

        evaluated = [with_scores(each) for each in pairs.evaluated()]
        if network.number_encoder:
            batch = evaluated[-1].batch
            network.number_encoder.fit(batch, torch.ones_like(batch.ids, dtype=torch.bool))
        subsets = {
            name: replace(evaluated[-1], roles=data.upload(np.where(chosen, pairs.held_out.roles, UNUSED)))
            for name, chosen in self._subsets(graph, pairs).items()
        }
        return TrainingSet(
            objective=objective,
            steps=pairs.steps,
            labels=labels,
            batches=partial(pairs.batches, demand=network.demand()),
            evaluated=evaluated,
            rivals=self._rivals(graph, pairs, data),
            subsets=subsets,
            other_scores=self._other_scores(graph, pairs.split, Inference(pipeline, objective, job, data)),
        )

    def _other_scores(self, graph: PairGraph, split: EdgeSplit, inference: Inference) -> OtherScores | None:
        return None

    def _subsets(self, graph: PairGraph, pairs: PairExamples) -> dict[str, np.ndarray]:
        """Masks of this worker's held-out pairs. Every worker gives the same names."""
        return {}

    def _rivals(self, graph: PairGraph, pairs: PairExamples, data: WorkerData) -> dict[str, dict[str, float]]:
        return {}

    def training_graph(self, store: GraphStore, config: Plan) -> TrainingGraph:
        parts = FirstSplit(self.GRAPH.ROWS, store)
        hashes = (distinct(rows.hashes()[np.isin(split.roles, (TRAIN, VAL))]) for rows, split in parts)
        return replace(
            TrainingGraph.of(store, store.ids(), keeps_labels=False),
            roles=None,
            feature_sums=None if self.graph.featureless else feature_sums(store),
            trained_pairs=sorted_on_disk(hashes),
        )

    def viewed(self, store: GraphStore, query: Query, converter: Converter, cache: Location) -> GraphStore:
        return store if self.graph.relation is None else store.of_relation(self.graph.relation)

    def check_query(self, query: Query) -> None:
        query.check_untimed()
        if query.unlabelled:
            raise InputError("--unlabelled chooses among nodes, but this model answers for pairs. Give --pairs.")
        if query.node_type is not None and query.pairs is None and query.top_k is None and query.examples is None:
            raise InputError("--type chooses among nodes, but these rows are edges or whole graphs. Leave it out.")

    def convert(self, store: GraphStore, config: Plan, converter: Converter) -> GraphStore:
        info = store.info
        if self.graph.node_types:
            return store
        converter.check(info, reads_edge_table=True)
        self._check_one_graph(info, config)
        if converter.has_same_features(info) and converter.has_same_edge_columns(info):
            return store
        labels = Labels.none(info.nodes, self.graph.task, self.graph.classes)
        return converter.write(store, converter.features(store), labels, self._convert_edges(store, config, converter))

    def continued(
        self, given: GraphStore, training: TrainingGraph, types: np.ndarray | None, config: Plan, converter: Converter
    ) -> Continued:
        """Unless times or the user split the edges, those that the earlier model has learned from go on training."""
        store = self.convert(given, config, converter)
        match = self.match(training, given, types)
        viewed = self.viewed(store, Query(), converter, converter.cache).info
        table = viewed.edge_table or EdgeInfo()
        edges = None
        if not (table.split or table.time):
            rows = store.edges()
            hashes = self.GRAPH.ROWS(self.GRAPH.ROWS.keys_for(viewed, self.graph, match), rows, np.empty(0)).hashes()
            assert training.trained_pairs is not None
            own = np.ones(len(rows), bool) if rows.relations is None else rows.relations == viewed.relation
            roles = _held_out_among(
                own & ~among(hashes, training.trained_pairs), own.sum(), hashes, self.GRAPH.ROWS.HELD_OUT
            )
            info = (store.info.edge_table or EdgeInfo()).model_copy(update={"split": EARLIER_SPLIT})
            edges = EdgeData(info, replace(rows, roles=roles), pa.table({}))
        store = rewritten(given, store, self.graph, converter.cache / "continued", edges=edges)
        return Continued(store, store, match.origins)

    def _convert_edges(self, store: GraphStore, config: Plan, converter: Converter) -> EdgeData:
        return converter.edges(store, features=config.edge_features)

    def ask(self, query: Query, opened: OpenedGraph, config: Plan, scratch: Location) -> tuple[Question, Listing]:
        listing = PairListing.of(opened.lookup)
        if query.scores_only:
            if opened.match:
                self.described(opened.store, config)  # It refuses a graph that is too small to split.
            return self.own_question(), listing
        lookup = opened.lookup
        side = None if query.node_type is None else lookup.type_of(query.node_type)
        given = query.examples if query.pairs is None else query.pairs
        if given is None:
            return self._without_pairs(query, lookup, side, listing, scratch)
        file = as_file(given, scratch / "pairs.parquet", pairs_table)
        ends = [query.source, query.target]
        columns = self.query_columns() if config.edge_features else EdgeInfo()
        pairs = EdgeRows.join(read_pairs(file, lookup, columns, ends, side, allow_drift=query.allow_drift))
        return GivenPairs(self.GRAPH, self.graph, pairs), listing

    def _without_pairs(
        self, query: Query, lookup: NodeLookup, side: int | None, listing: PairListing, scratch: Location
    ) -> tuple[Question, Listing]:
        raise NotImplementedError

    def own_question(self) -> Question:
        return HeldOut(self.GRAPH, self.graph)
