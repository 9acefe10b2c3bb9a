"""A trained model on disk: the weights of the best epoch, with what is needed to build the model around them."""

import torch
from torch import Tensor

from dist_dignn.config import Config
from dist_dignn.data.store import GraphInfo
from dist_dignn.kernels import counter
from dist_dignn.manifest import Manifest
from dist_dignn.nn.models import Dignn
from dist_dignn.parallel import Group
from dist_dignn.storage import Location
from dist_dignn.training.job import Job
from dist_dignn.training.tensor_files import load_tensors, save_tensors

MODEL_FOLDER = "model"


class ModelInfo(Manifest):
    KIND, VERSION, FILE = "model", 1, "model.json"
    REMEDY = "Restore it from the run's MLflow artifacts, or train again."

    config: Config
    graph: GraphInfo
    epoch: int
    files: dict[str, str]


def build_model(config: Config, graph: GraphInfo, ids: Tensor, split: int) -> Dignn:
    """The initial weights depend on the seed and the split, not on the worker, the device or the precision."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(counter.stream(config.seed, split, "weights"))
        model = Dignn(config, ids, graph.nodes, graph.features, len(graph.classes))
    return model.to(ids.device, getattr(torch, config.dtype))


def save_model(job: Job, weights: dict[str, Tensor], epoch: int, ids: Tensor, group: Group) -> None:
    folder = job.out / MODEL_FOLDER
    files = save_tensors(folder, weights, ids, group)
    if group.rank == 0:
        ModelInfo(config=job.config, graph=job.partition.info.graph, epoch=epoch, files=files).write(folder)
        for child in folder.children():  # Those of an earlier start, on more workers.
            if child.name not in (*files, ModelInfo.FILE):
                child.remove()


def load_model(folder: Location, ids: Tensor) -> Dignn:
    """The stored model, for a worker that owns the nodes ``ids``."""
    info = ModelInfo.read(folder)
    model = build_model(info.config, info.graph, ids, split=0)
    model.load_state_dict(load_tensors(folder, info.files, ids, ModelInfo))
    return model.eval()
