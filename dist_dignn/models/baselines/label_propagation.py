"""Label propagation (Zhu, Ghahramani and Lafferty, 2003). It reads no features."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from dist_dignn.config import Plan
from dist_dignn.errors import InputError
from dist_dignn.graph.info import GraphInfo
from dist_dignn.loaders.batch import Batch
from dist_dignn.models.spec import ModelSpec, Shape
from dist_dignn.models.stack import Block, Mixer, Stack, Tiling
from dist_dignn.nn.constrained import propagate_labels
from dist_dignn.nn.labels import shown

SMALLEST_SHARE = 1e-6


class PlainPropagation(Stack):
    """All that it learns is how sure to be, which changes no prediction."""

    def __init__(self, config: Plan, shape: Shape) -> None:
        super().__init__()
        self.width = shape.outputs
        self._share = config.label_inputs
        self.log_sharpness = nn.Parameter(torch.zeros(()))

    def blocks(self) -> list[Block]:
        return [Block(mixer=self._solver, hops=math.inf, channelwise=False)]

    def _solver(self, nothing: Any, batch: Batch, tiling: Tiling) -> Mixer:
        assert batch.input_labels is not None
        labels = torch.where(shown(batch, self._share), batch.input_labels, -1) if self.training else batch.input_labels
        return lambda _: torch.add(*propagate_labels(batch.graph, labels, self.width))

    def classify(self, z: Tensor, batch: Batch) -> Tensor:
        return self.log_sharpness.exp() * z.clamp(min=SMALLEST_SHARE).log()


def _check(config: Plan, graph: GraphInfo) -> None:
    if not config.label_inputs:
        raise InputError("label-propagation needs label_inputs, and so one graph whose nodes have one class each.")


SPEC = ModelSpec(
    build=PlainPropagation,
    encoders=("mlp",),
    heads=("linear",),
    defaults=lambda config, graph: {"label_inputs": 0.9, "epochs": 1},
    takes_labels=True,
    edge_features=None,
    check=_check,
)
