"""Our models as the trainer builds them, and models as users write them."""

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from dist_dignn.distributed import Group
from dist_dignn.nn import ImplicitDiffusion, diffuse
from dist_dignn.prediction.model_store import ModelInfo, load_pipeline
from dist_dignn.tasks.registry import task_of


def build_model(config, graph, ids, split):
    return task_of(graph).build(config, ids, split).network


def stored_model(folder, ids):
    return load_pipeline(folder, ModelInfo.read(folder), ids)[0].network


def training_set(job):
    """Of the first split, on one worker, with its stages fitted and the labels that the network reads."""
    task = task_of(job.partition.info.graph)
    data = task.load(job, Group(), torch.device("cpu"))
    return task.training_set(job, data, 0, task.build(job.config, data.whole.ids))


class Attention(nn.Module):
    """Dot-product attention with two heads, and then a hop with one learned weight an edge."""

    def __init__(self, features, outputs, settings):
        super().__init__()
        self.project, self.head = nn.Linear(features, 3 * 2 * 4), nn.Linear(2 * 4, outputs)

    def forward(self, x, graph):
        queries, keys, values = self.project(x).view(len(x), 3, 2, 4).unbind(1)
        x = graph.aggregate(values, graph.edge_softmax(graph.edge_dot(queries, keys))).flatten(1)
        return self.head(x + graph.aggregate(x, graph.edge_dot(x, x).sigmoid()))


class TwoLayers(nn.Module):
    checkpointed = None
    """The options of ``checkpoint``, if it is used."""

    def __init__(self, features, outputs, settings):
        super().__init__()
        self.embed, self.head = nn.Linear(features, 8), nn.Linear(8, outputs)
        self.layers = nn.ModuleList(nn.Linear(8, 8) for _ in range(2))

    def forward(self, x, graph):
        x = self.embed(graph.dropout(x, 0.3))
        for layer in self.layers:

            def block(x, layer=layer):
                return graph.dropout(graph.aggregate(layer(x)).tanh(), 0.5).square()

            x = block(x) if self.checkpointed is None else checkpoint(block, x, **self.checkpointed)
        return self.head(x)


class Checkpointed(TwoLayers):
    checkpointed = {"use_reentrant": False}  # noqa: RUF012


class Reentrant(TwoLayers):
    checkpointed = {"use_reentrant": True}  # noqa: RUF012


class WithoutRngState(TwoLayers):
    checkpointed = {"use_reentrant": False, "preserve_rng_state": False}  # noqa: RUF012


class ThreeSolves(nn.Module):
    """They stop at caps of 2, 2 and 3 sweeps."""

    def __init__(self, features, outputs, settings):
        super().__init__()
        self.embed = nn.Linear(features, outputs)
        self.layer = ImplicitDiffusion(outputs, laplacian="random_walk", tol=1e-30, solver="jacobi", max_sweeps=2)

    def forward(self, x, graph):
        x = self.layer(self.layer(self.embed(x), graph), graph)
        return diffuse(x, graph, graph.edge_weight, torch.ones_like(graph.degree), tol=1e-30, max_sweeps=3)
