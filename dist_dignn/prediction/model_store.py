"""A trained model on disk: the weights of the best epoch, with what is needed to build the model around them."""

from contextlib import suppress
from dataclasses import replace

import torch
from torch import Tensor

from dist_dignn.config import Plan
from dist_dignn.distributed import Group
from dist_dignn.errors import DamagedError
from dist_dignn.graph.info import GraphInfo
from dist_dignn.job import Job
from dist_dignn.manifest import Manifest
from dist_dignn.models.stack import Stack
from dist_dignn.prediction.tensor_files import load_tensors, save_tensors
from dist_dignn.storage import Location
from dist_dignn.tasks import task_of
from dist_dignn.tasks.calibration import Calibration
from dist_dignn.tasks.objective import Objective

MODEL_FOLDER = "model"
INDUCTIVE_FOLDER = "inductive"
"""Within it, if the table won a race: the model that serves other graphs."""


class ModelInfo(Manifest):
    KIND = "model"
    VERSION = 4
    FILE = "model.json"
    REMEDY = "Restore it from the run's MLflow artifacts, or train again."

    config: Plan
    graph: GraphInfo
    epoch: int
    files: dict[str, str]
    graph_places: list[str] = []
    center: float | list[float] = 0.0
    scale: float | list[float] = 1.0
    """With ``center``, what turns the output of a regression into the amount."""
    calibration: Calibration | None = None

    @property
    def objective(self) -> Objective:
        return replace(
            task_of(self.graph).objective, center=self.center, scale=self.scale, calibration=self.calibration
        )

    def of_network(self) -> "ModelInfo":
        """Where the network answers alone, the calibration of its blend with other paths does not hold."""
        blended = self.config.linear_path or self.config.label_propagation
        return self.model_copy(update={"calibration": None}) if blended else self


def save_model(
    folder: Location, job: Job, objective: Objective, weights: dict[str, Tensor], epoch: int, ids: Tensor, group: Group
) -> None:
    files = save_tensors(folder, weights, ids, group)
    if group.rank == 0:
        known = {"config": job.config, "graph": job.partition.info.graph, "graph_places": job.graph_places}
        scales = {"center": objective.center, "scale": objective.scale, "calibration": objective.calibration}
        ModelInfo.model_validate({**known, **scales, "epoch": epoch, "files": files}).write(folder)
        for child in folder.children():  # Those of an earlier start, on more workers.
            if child.name not in (*files, ModelInfo.FILE, INDUCTIVE_FOLDER):
                child.remove()
    group.gather(None)  # Nobody may load it before it is whole.


def is_whole(folder: Location) -> bool:
    with suppress(DamagedError):
        if ModelInfo.is_in(folder):
            load_tensors(folder, ModelInfo.read(folder).files, torch.empty(0, dtype=torch.int64), ModelInfo)
            return True
    return False


def load_model(folder: Location, ids: Tensor, *, own_graph: bool = True) -> Stack:
    """The stored model, for a worker that owns the nodes ``ids``. It normalizes by the statistics stored with it.

    Its linear path and label propagation belong to the graph that it was trained on. The network needs neither.
    """
    info = ModelInfo.read(folder)
    model = task_of(info.graph).build_model(info.config, ids, split=0)
    model.load_state_dict(load_tensors(folder, info.files, ids, ModelInfo))
    if not own_graph:
        model.ridge = model.propagation = None
    for norm in model.norms():
        norm.frozen = True
    return model.eval()
