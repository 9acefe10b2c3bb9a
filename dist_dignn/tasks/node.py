"""A label for each node."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from dist_dignn.config import Plan, Request
from dist_dignn.errors import InputError
from dist_dignn.graph.block import TEST, TRAIN, UNUSED, VAL
from dist_dignn.graph.derived import edges_before
from dist_dignn.graph.examples import Answers
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.node_types import NodeTypes
from dist_dignn.graph.store import GraphStore
from dist_dignn.graph.training_graph import NodeLabels, TrainingGraph
from dist_dignn.ingest.converter import Converter
from dist_dignn.ingest.encode.labels import Labels
from dist_dignn.job import Job
from dist_dignn.loaders.batch import Batch, LabelInputs
from dist_dignn.loaders.steps import Evaluated, labeled_batches, steps_per_epoch, training_units
from dist_dignn.loaders.worker_data import WorkerData
from dist_dignn.models.assembly import assemble, chosen_head, replaces_head
from dist_dignn.models.heads import WithHead
from dist_dignn.models.layerwise import Piece, infer
from dist_dignn.models.spec import Shape
from dist_dignn.models.stack import Stack
from dist_dignn.needs import Lacks, Need
from dist_dignn.stages.label_counts import LabelCounts
from dist_dignn.stages.pipeline import Pipeline, stage_classes
from dist_dignn.stages.stage import View
from dist_dignn.storage import Location
from dist_dignn.tasks.continued import Continued, rewritten
from dist_dignn.tasks.node_listing import KnownLabels, NodeListing, labelled_type, labels_to_read, listed_nodes
from dist_dignn.tasks.objective import Objective
from dist_dignn.tasks.query import Inference, Listing, OpenedGraph, Query, Question
from dist_dignn.tasks.task import OBJECTIVES, Task, TrainingSet

MIN_SHARE = 1e-6
GRAPHS_A_BATCH = 128


class NodeTask(Task):
    examples = "nodes"

    def _objective(self) -> Objective:
        graph = self.graph
        return OBJECTIVES[graph.task](graph, graph.encoding.label_type if graph.encoding else "integer")

    def defaults(self, request: Request) -> dict[str, Any]:
        return super().defaults(request) | ({"batch_size": GRAPHS_A_BATCH} if self.graph.graphs else {})

    def lacks(self, config: Plan) -> Lacks:
        if not self.graph.graphs:
            return {}
        apart = f"{self.graph.name} is a set of graphs, and no edge leads from a training graph to a held-out one"
        return {
            Need.LABELLED_NODES: apart,
            Need.LABELLED_NEIGHBORS: apart,
            Need.SHARED_NODES: f"{self.graph.name} is a set of graphs, and a held-out one has no node that was trained",
            Need.LOCAL_EXAMPLES: f"{self.graph.name} is a set of graphs, whose batches are whole graphs",
        }

    def check(self, config: Plan) -> None:
        graph = self.graph
        if not graph.labelled:
            missing = "examples in its schema" if graph.node_types else "--label"
            remedy = f"Import it again with {missing}." if graph.encoding else "Give some nodes a label."
            raise InputError(f"{graph.name} has no labelled node. {remedy} To predict its links, pass --task link.")
        if config.task not in (None, "regression" if self.objective.regression else graph.task):
            raise InputError(
                f"task is {config.task}, but {graph.name} is stored for {graph.task}. Import it with --task."
            )
        if config.splits > len(graph.splits):
            raise InputError(
                f"splits is {config.splits}, but {graph.name} has {len(graph.splits)}. Ask for at most that."
            )

    def note(self) -> str | None:
        count = 0 if self.graph.examples else self.graph.unlabelled
        return f"{count:,} nodes have no label; they pass messages, but count in no loss or score" if count else None

    def clustered_graph(self, store: GraphStore, cache: Location) -> GraphStore:
        """No edge from after the training period may decide which nodes share a batch."""
        return edges_before(store, self.graph.cut_times[0], cache) if self.graph.cut_times else store

    @property
    def has_feature_baseline(self) -> bool:
        return not self.graph.featureless and self.graph.splits[0].val > 0

    @property
    def hides_edges(self) -> bool:
        return bool(self.graph.cut_times)

    def _pipeline(self, config: Plan, shape: Shape) -> Pipeline:
        def decode(body: Stack) -> Stack:
            return WithHead(body, chosen_head(config, body.width, shape.outputs))

        counts = None
        if config.known_labels:
            counts = LabelCounts(shape.outputs, binary=self.objective.one_class_each and shape.outputs == 2)
            shape = replace(shape, label_counts=counts.width)
        spec = self.spec(config.model)
        network = assemble(config, spec, shape, self.graph.edge_features, decode if replaces_head(config) else None)
        if not self.graph.graphs:
            for norm in network.norms():
                norm.most_rows = self.graph.nodes
        return Pipeline(network, counts, shape.features, shape.outputs, config)

    def view(self, batch: Batch, labels: LabelInputs | None, objective: Objective) -> View:
        """A worker's whole graph, as the stages see it."""
        return View(lambda: batch.features, labels, objective, batch.group, None if self.graph.graphs else batch)

    def training_set(self, job: Job, data: WorkerData, split: int, pipeline: Pipeline) -> TrainingSet:
        config = job.config
        group = data.whole.group
        roles = data.roles[:, split]
        labels = data.labels[roles == TRAIN]
        objective = self.objective.fitted(config, labels, group)
        if objective.one_class_each:
            pipeline.network.start_from(objective.trivial(labels, group).clamp(min=MIN_SHARE))
        known = training_labels(pipeline, objective, data, split)
        evaluated, views = list[Evaluated](), list[WorkerData]()
        for period, role in _periods(job, data):
            view = self.view(period.whole, known, objective)
            scores = pipeline.stage_scores(view) if views else pipeline.fit_transform(view)
            views.append(period.with_labels(pipeline.label_inputs(view)))
            own = roles if role is None else torch.where(roles == role, roles, UNUSED)
            evaluated.append(Evaluated(views[-1].for_evaluation(split), own, data.labels, role == TEST, scores))
        if numbers := pipeline.network.number_encoder:
            batch = evaluated[0].batch
            numbers.fit(batch, roles == TRAIN if batch.norm_rows is None else batch.norm_rows)
        units = int(group.sum(torch.tensor(len(training_units(data, split)))))
        demand = pipeline.network.demand()
        return TrainingSet(
            objective=objective,
            steps=steps_per_epoch(data, config, units),
            labels=labels,
            batches=partial(
                labeled_batches, views[0], config, split, units, pooled=self.graph.graph_level, demand=demand
            ),
            evaluated=evaluated,
            node_scores=evaluated[-1].stage_scores,
        )

    @property
    def reads_numbers_at_nodes(self) -> bool:
        return self.objective.regression

    def training_graph(self, store: GraphStore, config: Plan) -> TrainingGraph:
        return TrainingGraph.of(store, self.ids(store), keeps_labels=self.reads_labels(config))

    def reads_labels(self, config: Plan) -> bool:
        in_a_stage = any(stage.reads_labels for stage in stage_classes(config).values())
        return not self.graph.graphs and bool(config.label_inputs or config.known_labels or in_a_stage)

    def check_query(self, query: Query) -> None:
        query.check_untimed()
        if query.examples is not None and self.graph.examples is None:
            raise InputError("--examples needs a model of a graph with a schema. Leave it out, for every node's row.")
        if query.top_k is not None:
            raise InputError("--top-k lists new links, but this model predicts labels. Train one with --task link.")
        if query.pairs is not None:
            raise InputError("--pairs needs a model of --task link or --task edge. Train one, or leave --pairs out.")

    def check_single_node(self, command: str) -> None:
        """Each has one."""

    def convert(self, store: GraphStore, config: Plan, converter: Converter) -> GraphStore:
        info = store.info
        if self.graph.node_types:
            return store
        converter.check(info, config.edge_features)
        self._check_other_graph(info)
        same_edges = not config.edge_features or converter.has_same_edge_columns(info)
        if converter.has_same_features(info) and converter.has_same_labels(info) and same_edges:
            return store
        features = converter.features(store)
        labels = converter.in_trained_classes(self._example_labels(store, converter.node_labels(store)))
        edges = converter.edges(store, features=True) if config.edge_features else None
        return converter.write(store, features, labels, edges)

    def continued(
        self, given: GraphStore, training: TrainingGraph, types: np.ndarray | None, config: Plan, converter: Converter
    ) -> Continued:
        """A known node stays in its set. In a split by time the sets move on, but none tests what was trained on."""
        store = self.convert(given, config, converter)
        origins = self.match(training, given, types).origins
        nodes = NodeLabels.of(store)
        assert training.roles is not None
        earlier = np.where(nodes.labelled, np.append(training.roles, UNUSED)[origins], UNUSED)
        if given.info.cut_times:
            roles = np.where((earlier == TRAIN) & (nodes.roles != TRAIN), UNUSED, nodes.roles)
        else:
            roles = np.where(earlier == UNUSED, nodes.roles, earlier)
        store = rewritten(given, store, self.graph, converter.cache / "continued", roles=roles.astype(np.int8))
        return Continued(store, store, origins)

    def _check_other_graph(self, info: GraphInfo) -> None:
        if info.graph_level and info.labelled and info.encoding is None:
            raise InputError(f"The model labels nodes, but {info.name} has a label for each graph. Leave those out.")

    def _example_labels(self, store: GraphStore, labels: Labels) -> Labels:
        """From a label for each node."""
        return labels

    def ask(self, query: Query, opened: OpenedGraph, config: Plan, scratch: Location) -> tuple[Question, Listing]:
        known = labels_to_read(opened, self.graph.outputs) if opened.match and self.reads_labels(config) else None
        listed = listed_nodes(query, opened, self.graph, scratch) if self.graph.examples else None
        listing = NodeListing.of(query, opened, self.ids(opened.given), self.node_types(opened.given), known)
        return EveryNode(self, query.embeddings, known, listed), listing

    def node_to_explain(self, opened: OpenedGraph, node: Any, node_type: str | None) -> int:
        return opened.lookup.node(node, node_type, labelled_type(opened))

    def node_types(self, store: GraphStore) -> NodeTypes | None:
        return NodeTypes.of(store)

    def own_question(self) -> Question:
        return EveryNode(self)


def training_labels(pipeline: Pipeline, objective: Objective, data: WorkerData, split: int) -> LabelInputs | None:
    """What ``pipeline`` may read on its training graph, if it reads any labels."""
    if not pipeline.reads_labels:
        return None
    return objective.label_inputs(data.labels, data.roles[:, split] == TRAIN, data.whole.ids, data.whole.dtype)


def _periods(job: Job, data: WorkerData) -> Iterator[tuple[WorkerData, int | None]]:
    """In a split by time, the graph that each set is scored on, from training to test. Otherwise just one."""
    info = job.partition.info.graph
    if not (info.cut_times and data.edges):
        yield data, None
        return
    assert job.partition.store is not None
    times = job.partition.store.edges_at(data.edges.numbers).times
    assert times is not None
    for role, end in zip((TRAIN, VAL), info.cut_times, strict=True):
        yield data.restricted(times < end, info), role
    yield data, TEST


@dataclass(frozen=True, eq=False)
class EveryNode:
    """The question of what every node, or every graph of a set, is.

    Attributes:
        known: The labels that the model reads on another graph.
        listed: The nodes that get an answer, in its order, if not all do. By default, those of the graph's examples.
    """

    task: NodeTask
    embeddings: bool = False
    known: KnownLabels | None = None
    listed: np.ndarray | None = None

    def labels(self, inference: Inference) -> LabelInputs | None:
        """Those that this worker's nodes show."""
        data = inference.data
        if inference.match is None:
            return training_labels(inference.pipeline, inference.objective, data, 0)
        if self.known is None:
            return None
        nodes = data.shard.ids
        return self.known.inputs(self.known.labels[nodes], inference.match.keys[nodes], inference.objective, data.whole)

    def inputs(self, inference: Inference, data: WorkerData) -> tuple[Batch, View]:
        """What the network and the stages get of ``data``, which is this worker's shard with all or some edges."""
        view = self.task.view(data.whole, self.labels(inference), inference.objective)
        return replace(data.whole, labels=inference.pipeline.label_inputs(view)), view

    def _pieces(self, inference: Inference, data: WorkerData, stored: tuple[Tensor, ...] | None) -> Iterator[Piece]:
        pipeline = inference.pipeline
        job = inference.job
        batch, view = self.inputs(inference, data)
        scores = pipeline.stage_scores(view) if stored is None else stored
        most_rows = job.partition.info.most_rows
        pieces = infer(pipeline.network, batch, job.eval_budget, most_rows, embeddings=self.embeddings)
        return pipeline.blend_pieces(pieces, scores)

    def _in_own_periods(self, inference: Inference) -> Tensor | None:
        """In a split by time: the training and validation nodes' outputs on the graphs of their periods, else NaN."""
        data = inference.data
        outputs = None
        for period, role in _periods(inference.job, data):
            if role is None or role == TEST:
                break
            if outputs is None:
                outputs = data.whole.neighbor_scale.new_full((len(data.whole.ids), self.task.graph.outputs), torch.nan)
            own = data.roles[:, 0] == role
            for piece in self._pieces(inference, period, None):
                outputs[piece.rows] = torch.where(own[piece.rows, None], piece.outputs, outputs[piece.rows])
        return outputs

    def other_scores(self, inference: Inference) -> dict[str, float]:
        return {}

    def answer(self, inference: Inference) -> Iterator[Answers]:
        shard = inference.data.shard
        objective = inference.objective
        earlier = self._in_own_periods(inference)
        places = self._places(inference)
        for piece in self._pieces(inference, inference.data, inference.stage_scores):
            rows = piece.rows.cpu().numpy() if isinstance(piece.rows, Tensor) else piece.rows
            nodes = shard.ids[rows].astype(np.int64)
            answers = Answers(
                nodes[:, None],
                shard.block.labels[rows],
                shard.block.roles[rows, 0],
                order=nodes,
                values=objective.answers(piece.outputs).cpu().numpy(),
            )
            if earlier is not None:
                scored = torch.where(earlier[piece.rows].isnan(), piece.outputs, earlier[piece.rows])
                answers = replace(answers, scored_values=objective.answers(scored).cpu().numpy())
            if self.embeddings and piece.embedding is not None:
                answers = replace(answers, embeddings=piece.embedding.float().cpu().numpy())
            if places is not None:
                asked = places[nodes].tocoo()
                answers = replace(answers[asked.row], order=asked.col.astype(np.int64))
            yield answers

    def _places(self, inference: Inference) -> scipy.sparse.csr_array | None:
        """A row for each node, with an entry for each of its places in the listing."""
        store = inference.job.partition.store
        listed = self.listed
        if listed is None and store is not None and store.info.examples:
            listed = store.examples().nodes[:, 0]
        if listed is None:
            return None
        shape = inference.job.partition.info.graph.nodes, len(listed)
        return scipy.sparse.csr_array((np.ones(len(listed), bool), (listed, np.arange(len(listed)))), shape)
