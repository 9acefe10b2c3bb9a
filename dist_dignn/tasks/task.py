"""All that the trainer knows of a task."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa
import torch
from torch import Tensor

from dist_dignn.config import Plan
from dist_dignn.graph.block import TEST, TRAIN, UNUSED, VAL
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.store import GraphStore
from dist_dignn.job import Job
from dist_dignn.kernels import counter_rng
from dist_dignn.loaders.steps import Evaluated, LabeledBatch, labeled_batches, steps_per_epoch, training_units
from dist_dignn.loaders.worker_data import WorkerData
from dist_dignn.models.linear_path import LinearPath
from dist_dignn.models.propagation import LabelPropagation
from dist_dignn.models.registry import find_spec
from dist_dignn.models.spec import ModelSpec, Shape
from dist_dignn.models.stack import Stack
from dist_dignn.nn.edge_features import POOLED, EdgeEncoder
from dist_dignn.tasks.classification import Classification, MultiLabel
from dist_dignn.tasks.objective import Objective
from dist_dignn.tasks.regression import Regression

LEAST_SHARE = 1e-6
OBJECTIVES: dict[str, type[Objective]] = {
    "classification": Classification,
    "multilabel": MultiLabel,
    "regression": Regression,
    "multiregression": Regression,
}


@dataclass(frozen=True, eq=False)
class Examples:
    """One worker's share of a split."""

    steps: int
    """In an epoch."""
    labels: Tensor
    """Those that train."""
    batches: Callable[[int], Generator[LabeledBatch]]
    """From the step of that number on, without end."""
    evaluated: list[Evaluated]
    rivals: dict[str, dict[str, float]] = field(default_factory=dict)
    """The test scores of methods that need no training."""
    subsets: dict[str, Evaluated] = field(default_factory=dict)
    """Parts of the test set, whose scores are reported apart."""


class Task:
    """The head and the batches are its own. The loss, the scorer and the prediction columns are its objective's."""

    keeps_test_curves = False
    """Only to give the papers' figures beside ours."""
    labels_nodes = True

    def __init__(self, graph: GraphInfo) -> None:
        self.graph = graph
        self.objective = OBJECTIVES[graph.task](graph)

    @property
    def default_metric(self) -> str:
        return "pr_auc" if self.objective.rare() else self.objective.metrics[0]

    def spec(self, config: Plan) -> ModelSpec:
        return find_spec(config.model)

    def build_model(self, config: Plan, ids: Tensor, split: int) -> Stack:
        """For a worker that owns the nodes ``ids``. The first weights depend on the seed and the split alone."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(counter_rng.stream(config.seed, split, "weights"))
            model = self._with_head(config, ids)
            if self._encodes_edges(config):
                model.edge_encoder = EdgeEncoder(self.graph.edge_features, self.spec(config).edge_features == "weights")
        model.outputs = self.graph.outputs
        if config.linear_path:
            model.ridge = LinearPath(len(ids), self.graph.outputs, config.linear_path)
        if config.label_propagation:
            model.propagation = LabelPropagation(len(ids), self.graph.outputs)
        return model.to(ids.device, getattr(torch, config.dtype))

    def _shape(self, config: Plan, ids: Tensor, new_head: bool) -> Shape:
        graph = self.graph
        features = self.graph.features + POOLED * self._encodes_edges(config)
        return Shape(graph.nodes, ids, features, graph.outputs, self.objective.amounts, new_head)

    def _encodes_edges(self, config: Plan) -> bool:
        return config.edge_features and config.embeddings and self.spec(config).edge_features != "attribute"

    def _with_head(self, config: Plan, ids: Tensor) -> Stack:
        raise NotImplementedError

    def examples(self, job: Job, data: WorkerData, split: int, model: Stack) -> Examples:
        """What ``model`` is about to be trained on."""
        config = job.config
        roles = data.roles[:, split]
        labels = data.labels[roles == TRAIN]
        if self.objective.one_class_each:
            model.start_from(self.objective.trivial(labels, data.whole.group).clamp(min=LEAST_SHARE))
        evaluated = []
        trained_on = None
        for view, scored in scoring_views(job, data):
            view = replace(view, whole=model.prepared(view.for_split(split)))
            own = roles if scored is None else torch.where(roles == scored, roles, UNUSED)
            evaluated.append(Evaluated(view.for_evaluation(split), own, data.labels, frozen_norms=scored == TEST))
            trained_on = trained_on or view
        assert trained_on is not None
        units = int(data.whole.group.sum(torch.tensor(len(training_units(data, split)))))
        batches = partial(labeled_batches, trained_on, config, split, units, pooled=self.graph.graph_level)
        return Examples(steps_per_epoch(data, config, units), labels, batches, evaluated)

    def ids(self, store: GraphStore) -> pa.Array:
        """For each node of the store, the user's id of what is predicted there."""
        return store.row_ids(self.graph.graph_level)

    def note(self) -> str | None:
        """What the user should know of the labels."""
        raise NotImplementedError


def scoring_views(job: Job, data: WorkerData) -> Iterator[tuple[WorkerData, int | None]]:
    """The graph that each role is scored on, from training to test; or the one graph of all roles."""
    info = job.partition.info.graph
    if not info.cut_times:
        yield data, None
        return
    assert job.partition.store is not None
    times = job.partition.store.edges().times
    assert times is not None
    for role, end in zip((TRAIN, VAL), info.cut_times, strict=True):
        yield data.restricted(times < end, info), role
    yield data, TEST
