"""All that planning, training and prediction know of a task."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Protocol

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from dist_dignn.config import Plan, Request
from dist_dignn.distributed import Group
from dist_dignn.errors import InputError
from dist_dignn.graph.encoding import LabelType
from dist_dignn.graph.info import EdgeInfo, GraphInfo
from dist_dignn.graph.store import GraphStore
from dist_dignn.graph.training_graph import Match, TrainingGraph
from dist_dignn.ingest.converter import Converter
from dist_dignn.job import Job
from dist_dignn.kernels import counter_rng
from dist_dignn.loaders.steps import Evaluated, LabeledBatch
from dist_dignn.loaders.worker_data import WorkerData, load_worker_data
from dist_dignn.models.config import WITH_EMBEDDINGS
from dist_dignn.models.registry import find_spec
from dist_dignn.models.spec import ModelSpec, Shape
from dist_dignn.needs import Lacks
from dist_dignn.stages.pipeline import Pipeline
from dist_dignn.storage import Location
from dist_dignn.tasks.classification import Classification, MultiLabel
from dist_dignn.tasks.continued import Continued
from dist_dignn.tasks.objective import Objective
from dist_dignn.tasks.query import Listing, OpenedGraph, Query, Question
from dist_dignn.tasks.regression import Regression

OBJECTIVES: dict[LabelType, type[Objective]] = {
    "classification": Classification,
    "multilabel": MultiLabel,
    "regression": Regression,
    "multiregression": Regression,
}


class OtherScores(Protocol):
    """Metrics that no single example has, such as those of a source's list. Every worker must make the same calls."""

    def after_epoch(self) -> dict[str, float]:
        """``val_<metric>``, of the pipeline as it is now. It may be an estimate."""

    def in_full(self) -> dict[str, dict[str, float]]:
        """``<set>_<metric>``, of the ``model``, and of subsets, rivals and scorers by their names."""


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingSet:
    """One worker's share of a split, as the training loop takes it.

    Attributes:
        objective: Fitted to the training labels.
        steps: In an epoch.
        labels: Those of this worker's training examples.
        batches: Gives one for each step from that number on, without end.
        evaluated: The examples that are scored, on each graph that they may see.
        node_scores: Each stage's for this worker's nodes, if the examples are nodes. They are stored with the model.
        rivals: The test scores of methods that need no training.
        subsets: Subsets of the test set, whose scores are reported apart.
        other_scores: If the task has any.
    """

    objective: Objective
    steps: int
    labels: Tensor
    batches: Callable[[int], Generator[LabeledBatch]]
    evaluated: list[Evaluated]
    node_scores: tuple[Tensor, ...] = ()
    rivals: dict[str, dict[str, float]] = field(default_factory=dict)
    subsets: dict[str, Evaluated] = field(default_factory=dict)
    other_scores: OtherScores | None = None


class Task:
    """What the examples are. The loss, the metrics and the prediction columns belong to its ``objective``.

    Args:
        graph: The manifest of the training graph, with the labels and the splits of the task's examples.

    Attributes:
        examples: Their name in messages.
        nodes_an_example: How many ids name one.
        pyfunc: Which one MLflow serves its models with.
        settings: Those that only some tasks take.
        chooses_model: Whether a preset or the graph's shape chooses the model.
        keeps_test_curves: Only to give the papers' figures beside ours.
    """

    examples: ClassVar[str]
    nodes_an_example: ClassVar[int] = 1
    pyfunc: ClassVar[str] = "nodes"
    settings: ClassVar[frozenset[str]] = frozenset()
    chooses_model: ClassVar[bool] = True
    keeps_test_curves: ClassVar[bool] = False

    def __init__(self, graph: GraphInfo) -> None:
        self.graph = graph
        self.objective = self._objective()
        self.blends_by_metric = bool(graph.node_types)
        """Whether ``Stage.must_improve_metric`` applies. Here the columns mix the node types and a forecast's base rate
        drifts, so a lower loss says less."""

    def _objective(self) -> Objective:
        raise NotImplementedError

    # Planning

    @property
    def default_metric(self) -> str:
        return "pr_auc" if self.objective.rare() else self.objective.metrics[0]

    def defaults(self, request: Request) -> dict[str, Any]:
        """Its own, which win over the model's."""
        return {"metric": self.default_metric}

    def lacks(self, config: Plan) -> Lacks:
        """What it cannot give other components, and why."""
        raise NotImplementedError

    def check(self, config: Plan) -> None:
        """Raises an ``InputError`` if the graph cannot be trained on with these settings."""
        raise NotImplementedError

    def note(self) -> str | None:
        """What the user should know of the labels."""
        raise NotImplementedError

    def spec(self, model: str) -> ModelSpec:
        spec = find_spec(model)
        return spec.for_relations if spec.for_relations and self.graph.relations else spec

    def reads_edge_table(self, config: Plan) -> bool:
        """Whether what is learned depends on more of the edges than the adjacency."""
        return config.edge_features

    def identity(self, config: Plan, graph: GraphInfo | None = None) -> str:
        """A fingerprint of all that a run reads of the graph, by default of the task's own."""
        return (graph or self.graph).identity(self.reads_edge_table(config))

    def has_embeddings(self, config: Plan) -> bool:
        """Whether the network learns one for each node."""
        encoders = config.encoder, self.spec(config.model).own_encoder
        return config.embeddings and any(encoder in WITH_EMBEDDINGS for encoder in encoders)

    def clustered_graph(self, store: GraphStore, cache: Location) -> GraphStore:
        """The graph that ``sampler=parts`` cuts into regions."""
        return store

    # Training

    @property
    def has_feature_baseline(self) -> bool:
        """Whether an MLP on the features alone can be scored beside the model."""
        return False

    @property
    def boosts_sets(self) -> bool:
        """Whether the features of a set of graphs say enough of its labels for boosted trees."""
        return False

    @property
    def hides_edges(self) -> bool:
        """Whether some examples are seen on a graph that lacks some of the edges."""
        raise NotImplementedError

    def example_bytes(self, config: Plan) -> float:
        """The least that all workers together hold on the host for the examples, beside the shards."""
        return 0

    def load(self, job: Job, group: Group, device: torch.device) -> WorkerData:
        """This worker's shard."""
        encoders = filter(None, [self.spec(job.config.model).own_encoder])
        return load_worker_data(
            job.partition, job.config, group, device, hides_edges=self.hides_edges, encoders=list(encoders)
        )

    def build(self, config: Plan, ids: Tensor, split: int = 0) -> Pipeline:
        """For a worker that owns the nodes ``ids``. The first weights depend on the seed and the split alone."""
        graph = self.graph
        shape = Shape(graph.nodes, ids, graph.features, graph.outputs, self.objective.regression)
        shape = replace(shape, relations=len(graph.relations))
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(counter_rng.stream(config.seed, split, "weights"))
            pipeline = self._pipeline(config, shape)
        return pipeline.to(ids.device, getattr(torch, config.dtype))

    def _pipeline(self, config: Plan, shape: Shape) -> Pipeline:
        raise NotImplementedError

    def training_set(self, job: Job, data: WorkerData, split: int, pipeline: Pipeline) -> TrainingSet:
        """Fit the objective and the stages of ``pipeline``, and give what its network is about to be trained on."""
        raise NotImplementedError

    # Prediction

    @property
    def trained_on(self) -> GraphInfo:
        """The manifest of the graph that the user has given to ``train``."""
        return self.graph

    def viewed(self, store: GraphStore, query: Query, converter: Converter, cache: Location) -> GraphStore:
        """What ``with_task`` has made of the training graph, for another one. It has the model's types already."""
        return store

    def match(self, training: TrainingGraph, store: GraphStore, types: np.ndarray | None) -> Match:
        """``types`` are those of the store's nodes, numbered as the training graph's."""
        return training.match(store, self.ids(store), types)

    def continued(
        self, given: GraphStore, training: TrainingGraph, types: np.ndarray | None, config: Plan, converter: Converter
    ) -> Continued:
        """The graph for a run that starts from this task's model. It is written below ``converter.cache``."""
        raise NotImplementedError

    def ids(self, store: GraphStore) -> pa.Array:
        """For each node of the store, the user's id that an example is listed under."""
        return store.ids()

    @property
    def id_column(self) -> str | None:
        """The imported column of those ids."""
        return self.graph.encoding.id_column if self.graph.encoding else None

    @property
    def has_node_types(self) -> bool:
        """Whether an id comes with a type."""
        return bool(self.graph.side_checksums)

    @property
    def reads_numbers_at_nodes(self) -> bool:
        """Whether the nodes' labels are regression targets, also if they are whole numbers."""
        return False

    def reads_labels(self, config: Plan) -> bool:
        """Whether a prediction depends on the labels of other nodes."""
        return False

    def query_columns(self) -> EdgeInfo:
        """The columns that an example of a query has beside its ids."""
        return EdgeInfo()

    def training_graph(self, store: GraphStore, config: Plan) -> TrainingGraph:
        """What the model keeps of ``store``, which it was trained on."""
        raise NotImplementedError

    def check_query(self, query: Query) -> None:
        """Raises an ``InputError`` for an argument of ``predict`` that is not for this task."""
        raise NotImplementedError

    def check_single_node(self, command: str) -> None:
        """Raises an ``InputError`` unless each node has a score of its own."""
        raise InputError(f"{command} takes a node's score, but this model scores {self.examples}.")

    def convert(self, store: GraphStore, config: Plan, converter: Converter) -> GraphStore:
        """Another graph, with the model's features and classes."""
        raise NotImplementedError

    def ask(self, query: Query, opened: OpenedGraph, config: Plan, scratch: Location) -> tuple[Question, Listing]:
        """It reads the user's tables whole, so that a mistake in them shows before any work."""
        raise NotImplementedError

    def own_question(self) -> Question:
        """What a model answers for its training graph, to be stored with it. ``ask`` lists it under ``scores_only``."""
        raise NotImplementedError
