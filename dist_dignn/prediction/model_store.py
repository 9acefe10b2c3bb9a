"""A trained model on disk: the pipeline at its best epoch, with what is needed to build it again."""

from contextlib import suppress
from dataclasses import replace

import torch
from pydantic import Field
from torch import Tensor

from dist_dignn.config import Plan
from dist_dignn.distributed import Group
from dist_dignn.errors import DamagedError
from dist_dignn.graph.info import GraphInfo
from dist_dignn.job import Job
from dist_dignn.manifest import Manifest
from dist_dignn.migrations.models import LAST_VERSION, lift_limits
from dist_dignn.migrations.tensors import upgraded_model
from dist_dignn.prediction.tensor_files import load_tensors, save_tensors
from dist_dignn.stages.calibration import Calibration
from dist_dignn.stages.pipeline import Pipeline
from dist_dignn.storage import Location
from dist_dignn.tasks.objective import Objective
from dist_dignn.tasks.registry import task_of
from dist_dignn.tasks.task import Task

MODEL_FOLDER = "model"
PREDICTIONS_FILE = "predictions.parquet"
"""In a model's folder: what it predicts for the graph that it was trained on."""
SCORES = "scores."
"""The prefix of the stages' scores for the training graph's nodes."""


class ModelInfo(Manifest):
    KIND = "model"
    VERSION = 7
    FILE = "model.json"
    REMEDY = "Restore it from the run's MLflow artifacts, or train again."

    version: int = VERSION
    config: Plan
    graph: GraphInfo
    epoch: int
    files: dict[str, str]
    graph_places: list[str] = Field(default_factory=list)
    center: float | list[float] = 0.0
    scale: float | list[float] = 1.0
    class_weights: list[float] | None = None
    calibration: Calibration | None = None
    """These last four are what the objective has fitted."""

    @property
    def task(self) -> Task:
        return task_of(self.graph)

    @property
    def objective(self) -> Objective:
        weights = None if self.class_weights is None else torch.tensor(self.class_weights, dtype=torch.float64)
        fitted = replace(self.task.objective, center=self.center, scale=self.scale, weights=weights)
        return replace(fitted, calibration=self.calibration)


def save_model(
    folder: Location,
    job: Job,
    pipeline: Pipeline,
    objective: Objective,
    node_scores: tuple[Tensor, ...],
    epoch: int,
    ids: Tensor,
    group: Group,
) -> None:
    """Every worker must call it. ``node_scores`` are those of the ``TrainingSet``, and ``ids`` this worker's nodes."""
    scores = {SCORES + name: rows for name, rows in zip(pipeline.stages, node_scores, strict=False)}
    files = save_tensors(folder, pipeline.state_dict() | scores, [*pipeline.sharded_names(), *scores], ids, group)
    if group.rank == 0:
        ModelInfo(
            config=job.config,
            graph=job.partition.info.graph,
            graph_places=list(job.graph_places),
            epoch=epoch,
            files=files,
            center=objective.center,
            scale=objective.scale,
            class_weights=None if objective.weights is None else objective.weights.tolist(),
            calibration=objective.calibration,
        ).write(folder)
        for child in folder.children():  # Those of an earlier start.
            if child.name not in (*files, ModelInfo.FILE):
                child.remove()
    group.gather(None)  # Nobody may load it before it is whole.


def is_whole(folder: Location) -> bool:
    with suppress(DamagedError):
        if ModelInfo.is_in(folder):
            load_tensors(folder, ModelInfo.read(folder).files, torch.empty(0, dtype=torch.int64), ModelInfo)
            return True
    return False


def load_pipeline(folder: Location, info: ModelInfo, origins: Tensor) -> tuple[Pipeline, tuple[Tensor, ...]]:
    """The stored pipeline, in evaluation mode. It normalizes by the statistics that are stored with it.

    Args:
        origins: (rows,), on the device: for each of a worker's nodes, its number in the training graph. A negative one
            marks a new node, whose embeddings are zero.

    Returns:
        The pipeline, and what its stages have scored those nodes on the training graph.
    """
    pipeline = info.task.build(info.config, origins)
    tensors = load_tensors(folder, info.files, origins, ModelInfo)
    if info.version <= LAST_VERSION:
        tensors = upgraded_model(tensors, pipeline.label_counts is not None)
        lift_limits(pipeline.network.norms())
    pipeline.load_fitted(tensors)
    for norm in pipeline.network.norms():
        norm.frozen = True
    scores = (tensors.get(SCORES + name) for name in pipeline.stages)
    return pipeline.eval(), tuple(rows.to(origins.device) for rows in scores if rows is not None)
