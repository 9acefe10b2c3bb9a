"""Label propagation (Zhu, Ghahramani and Lafferty, 2003). It reads no features."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dist_dignn.config import Plan
from dist_dignn.errors import InputError
from dist_dignn.graph.info import GraphInfo
from dist_dignn.loaders.batch import Batch
from dist_dignn.models.config import ModelConfig
from dist_dignn.models.spec import ModelSpec, Shape
from dist_dignn.models.stack import Block, Mixer, Stack, Tiling
from dist_dignn.needs import Need
from dist_dignn.nn.constrained import propagate_labels
from dist_dignn.nn.labels import shown

SMALLEST_SHARE = 1e-6


class PlainPropagation(Stack):
    """All that it learns is how sure to be, which changes no prediction."""

    def __init__(self, config: ModelConfig, shape: Shape) -> None:
        super().__init__()
        self.width = shape.outputs
        self._share = config.label_inputs
        self.log_sharpness = nn.Parameter(torch.zeros(()))

    def blocks(self) -> list[Block]:
        return [Block(mixer=self._solver, hops=math.inf, channelwise=False)]

    def _solver(self, nothing: Any, batch: Batch, tiling: Tiling) -> Mixer:
        labels = batch.labels
        assert labels is not None
        held = labels.known & shown(batch, self._share) if self.training else labels.known
        one_hot = held[:, None] * F.one_hot(labels.values.clamp(min=0), self.width).double()
        sizes = batch.group.sum(one_hot.sum(0))
        shares = sizes / sizes.sum().clamp(min=1)
        return lambda _: propagate_labels(batch.graph, one_hot - shares, held) + shares.to(batch.dtype)

    def classify(self, z: Tensor, batch: Batch) -> Tensor:
        return self.log_sharpness.exp() * z.clamp(min=SMALLEST_SHARE).log()


def _check(config: Plan, graph: GraphInfo) -> None:
    if not config.label_inputs:
        raise InputError("label-propagation reads nothing but labels, so label_inputs must be above 0. Leave it out.")
    if graph.label_format.is_matrix or graph.label_format.is_regression:
        raise InputError(
            "The model label-propagation gives a distribution over classes. For other labels, blend propagation into "
            "any model with --set label_propagation=true."
        )


SPEC = ModelSpec(
    build=PlainPropagation,
    defaults=lambda request, graph: {"label_inputs": 0.9, "epochs": 1},
    reads_labels=lambda config: True,
    needs=frozenset({Need.LABELLED_NODES}),
    lacks={
        Need.FEATURES: "label-propagation reads no features",
        Need.HISTORY: "label-propagation is one solve over the whole graph",
    },
    check=_check,
    adds_relations=False,
)
