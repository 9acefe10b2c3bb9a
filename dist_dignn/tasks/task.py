"""All that the trainer knows of a task."""

from collections.abc import Generator

import pyarrow as pa
import torch
from torch import Tensor

from dist_dignn.config import Config
from dist_dignn.data.info import GraphInfo
from dist_dignn.data.store import GraphStore
from dist_dignn.kernels import counter_rng
from dist_dignn.models.linear_path import LinearPath
from dist_dignn.models.propagation import LabelPropagation
from dist_dignn.models.registry import find_spec
from dist_dignn.models.spec import ModelSpec, Shape
from dist_dignn.models.stack import Stack
from dist_dignn.sampling.loaders import LabeledBatch
from dist_dignn.sampling.worker_data import WorkerData
from dist_dignn.tasks.classification import Classification, MultiLabel
from dist_dignn.tasks.objective import Objective
from dist_dignn.tasks.regression import Regression

OBJECTIVES: dict[str, type[Objective]] = {
    "classification": Classification,
    "multilabel": MultiLabel,
    "regression": Regression,
}


class Task:
    """The head and the batches are its own. The loss, the scorer and the prediction columns are its objective's."""

    keeps_test_curves = False
    """Only to give the papers' figures beside ours."""

    def __init__(self, graph: GraphInfo) -> None:
        self.graph, self.objective = graph, OBJECTIVES[graph.task](graph)

    def spec(self, config: Config) -> ModelSpec:
        return find_spec(config.model)

    def build_model(self, config: Config, ids: Tensor, split: int) -> Stack:
        """For a worker that owns the nodes ``ids``. The first weights depend on the seed and the split alone."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(counter_rng.stream(config.seed, split, "weights"))
            model = self._with_head(config, ids)
        model.outputs = self.graph.outputs
        if config.linear_path:
            model.ridge = LinearPath(len(ids), self.graph.outputs, config.linear_path)
        if config.label_propagation:
            model.propagation = LabelPropagation(len(ids), self.graph.outputs)
        return model.to(ids.device, getattr(torch, config.dtype))

    def _shape(self, ids: Tensor, new_head: bool) -> Shape:
        graph = self.graph
        return Shape(graph.nodes, ids, graph.features, graph.outputs, self.objective.amounts, new_head)

    def _with_head(self, config: Config, ids: Tensor) -> Stack:
        raise NotImplementedError

    def batches(
        self, data: WorkerData, config: Config, split: int, units: int, first_step: int
    ) -> Generator[LabeledBatch]:
        """As ``labeled_batches``."""
        raise NotImplementedError

    def ids(self, store: GraphStore) -> pa.Array:
        """For each node of the store, the user's id of what is predicted there."""
        raise NotImplementedError

    def unlabelled_note(self) -> str:
        raise NotImplementedError
