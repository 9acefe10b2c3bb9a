"""Stacks of one-hop blocks, as Luo, Shi and Wu (2024) tune them: a convolution, a norm, ReLU and dropout."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from dist_dignn.config import Plan
from dist_dignn.errors import InputError
from dist_dignn.graph.info import GraphInfo
from dist_dignn.loaders.batch import Batch, Features
from dist_dignn.models.config import ModelConfig
from dist_dignn.models.heads import LinearHead
from dist_dignn.models.relational import relational
from dist_dignn.models.spec import ModelSpec, Shape
from dist_dignn.models.stack import Block, Mixer, Stack, Tiling
from dist_dignn.nn.dropout import NodeDropout
from dist_dignn.nn.labels import LabelLinear
from dist_dignn.nn.linear import FeatureLinear
from dist_dignn.nn.norm import BatchNorm
from dist_dignn.nn.ops.propagation import attend, average, propagate

SETTINGS = frozenset({"layers", "residual", "norm"})


class Convolution(nn.Module):
    """``dropout(relu(norm(hop(message(h)) + own(h))))``. The first block's h is the features.

    GraphSAGE always has ``own``, and the others if they are ``residual``. h itself is not added: on a path that has no
    dropout, a deep stack overfits.
    """

    def __init__(self, kind: str, number: int, config: ModelConfig, shape: Shape) -> None:
        super().__init__()
        width = config.hidden
        inputs = config.hidden if number else shape.features
        self._kind = kind
        self._first = not number
        self.message = FeatureLinear(inputs, width)
        self.own = FeatureLinear(inputs, width) if config.residual or kind == "sage" else None
        self.attention = nn.Linear(width, 2, bias=False) if kind == "gat" else None
        shown = config.label_inputs if self._first else 0
        self.labels = LabelLinear(shape.outputs, width, shown) if shown else None
        self.batch_norm = BatchNorm(width) if config.norm == "batch" else None
        self.layer_norm = nn.LayerNorm(width) if config.norm == "layer" else nn.Identity()
        self.dropout = NodeDropout(config.dropout, f"block {number}")

    def block(self) -> Block:
        skip = not self._first and self.own is not None
        from_sums = self.mean_message if self._kind == "sage" and self.labels is None else None
        return Block(
            before=self.send, mixer=self.hop, after=self.update, hops=1, skip=skip, trims=True, from_sums=from_sums
        )

    def inputs(self, h: Tensor | None, batch: Batch) -> Features:
        return batch.features if h is None else h

    def send(self, h: Tensor | None, batch: Batch) -> Tensor:
        sent = self.message(self.inputs(h, batch), batch)
        return sent if self.labels is None else sent + self.labels(batch)

    def mean_message(self, sums: Tensor, batch: Batch) -> Tensor:
        degree = batch.graph.degree
        return self.message.summed(sums, degree, 1 / torch.where(degree > 0, degree, 1))

    def hop(self, m: Tensor, batch: Batch, tiling: Tiling) -> Mixer:
        if self.attention:
            return attend(batch.graph, self.attention(m))
        return partial(average if self._kind == "sage" else propagate, batch.graph)

    def update(self, m: Tensor, h: Any, batch: Batch) -> Tensor:
        m = self.layer_norm(m if self.own is None else m.add_(self.own(self.inputs(h, batch), batch)))
        # Dropout commutes with ReLU, and BatchNorm applies it in its own pass.
        return (self.batch_norm(m, batch, then=self.dropout) if self.batch_norm else self.dropout(m, batch)).relu_()


class ConvolutionStack(Stack):
    """``layers`` blocks, and a Linear."""

    def __init__(
        self, make: Callable[[int, ModelConfig, Shape], Convolution], config: ModelConfig, shape: Shape
    ) -> None:
        super().__init__()
        self.width = config.hidden
        self.layers = nn.ModuleList(make(number, config, shape) for number in range(config.layers or 2))
        self.head = LinearHead(self.width, shape.outputs, 0)

    def blocks(self) -> list[Block]:
        return [layer.block() for layer in self.layers if isinstance(layer, Convolution)]


def search_space(config: ModelConfig) -> dict[str, Any]:
    """It holds the published recipes."""
    return {
        "hidden": [32, 64, 256, 512],
        "layers": [1, 2, 3, 4, 5, 6, 8, 10, 12, 15],
        "residual": [True, False],
        "norm": ["batch", "layer", "none"],
        "weight_decay": [0, 5e-5, 5e-4, 1e-3],
    }


def reads_labels(config: ModelConfig) -> bool:
    """They travel with the first block's messages."""
    return config.label_inputs > 0


def check_batch_size(config: Plan, graph: GraphInfo) -> None:
    if config.batch_size == 1 and config.norm == "batch" and config.sampler == "neighbors" and not graph.graphs:
        raise InputError("BatchNorm takes the statistics of a batch's seeds, and one has none. Raise --batch-size.")


def baseline(kind: str) -> ModelSpec:
    build = partial(ConvolutionStack, partial(Convolution, kind))
    return ModelSpec(
        build=build,
        settings=SETTINGS,
        check=check_batch_size,
        reads_labels=reads_labels,
        search_space=search_space,
        for_relations=None if kind == "gat" else relational(diffuses=False, root=kind == "gcn"),
    )
