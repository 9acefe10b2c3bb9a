"""A trained model on disk: the weights of the best epoch, with what is needed to build the model around them."""

import torch
from torch import Tensor

from dist_dignn.config import Config
from dist_dignn.data.info import GraphInfo
from dist_dignn.kernels import counter
from dist_dignn.manifest import Manifest
from dist_dignn.nn.base import LinearPath, Network
from dist_dignn.nn.bfloat16 import multiply_in_bfloat16
from dist_dignn.nn.build import build_network
from dist_dignn.parallel import Group
from dist_dignn.storage import Location
from dist_dignn.training.job import Job
from dist_dignn.training.tasks import Classification, MultiLabel, Regression, Task
from dist_dignn.training.tensor_files import load_tensors, save_tensors

MODEL_FOLDER = "model"
INDUCTIVE_FOLDER = "inductive"
"""Within it, if the table won a race: the model that serves other graphs."""


class ModelInfo(Manifest):
    KIND, VERSION, FILE = "model", 2, "model.json"
    REMEDY = "Restore it from the run's MLflow artifacts, or train again."

    config: Config
    graph: GraphInfo
    epoch: int
    files: dict[str, str]
    graph_places: list[str] = []
    center: float = 0.0
    scale: float = 1.0
    """With ``center``, what turns the output of a regression into the amount."""

    @property
    def task(self) -> Task:
        tasks: dict[str, Task] = {"classification": Classification(), "multilabel": MultiLabel()}
        return tasks.get(self.graph.task) or Regression(self.center, self.scale)


def build_model(config: Config, graph: GraphInfo, ids: Tensor, split: int) -> Network:
    """The initial weights depend on the seed and the split, not on the worker, the device or the precision."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(counter.stream(config.seed, split, "weights"))
        model = build_network(config, graph, ids)
    if config.linear_path:
        model.ridge = LinearPath(len(ids), graph.outputs, config.linear_path)
    if config.matmul == "bfloat16":
        multiply_in_bfloat16(model)
    return model.to(ids.device, getattr(torch, config.dtype))


def save_model(
    folder: Location, job: Job, task: Task, weights: dict[str, Tensor], epoch: int, ids: Tensor, group: Group
) -> None:
    files = save_tensors(folder, weights, ids, group)
    if group.rank == 0:
        known = {"config": job.config, "graph": job.partition.info.graph, "graph_places": job.graph_places}
        scales = vars(task) if isinstance(task, Regression) else {}
        ModelInfo.model_validate({**known, **scales, "epoch": epoch, "files": files}).write(folder)
        for child in folder.children():  # Those of an earlier start, on more workers.
            if child.name not in (*files, ModelInfo.FILE, INDUCTIVE_FOLDER):
                child.remove()
    group.gather(None)  # Nobody may load it before it is whole.


def load_model(folder: Location, ids: Tensor, *, linear_path: bool = True) -> Network:
    """The stored model, for a worker that owns the nodes ``ids``. It normalizes by the statistics stored with it.

    Its ``linear_path`` belongs to the graph that it was trained on, and the network does not need it.
    """
    info = ModelInfo.read(folder)
    model = build_model(info.config, info.graph, ids, split=0)
    model.load_state_dict(load_tensors(folder, info.files, ids, ModelInfo))
    if info.config.linear_path and not linear_path:
        del model.ridge
    for norm in model.norms():
        norm.frozen = True
    return model.eval()
