"""Encoders: what a network makes of a node's features, its neighbors' and their labels, before its backbone."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from dist_dignn.loaders.batch import Batch, with_columns
from dist_dignn.models.config import ModelConfig
from dist_dignn.models.spec import Shape
from dist_dignn.models.stack import Block
from dist_dignn.nn.dropout import NodeDropout
from dist_dignn.nn.labels import LabelLinear
from dist_dignn.nn.linear import FeatureLinear
from dist_dignn.nn.norm import BatchNorm
from dist_dignn.nn.one_hop import AdjacencyLinear, NeighborLinear, OneHop, TableLinear
from dist_dignn.nn.ops.edges import product
from dist_dignn.nn.relations import RelationHop

MIXER_DROPOUT = 0.5


def one_hop_block(layer: OneHop, then: Callable[[Tensor, Batch], Tensor]) -> Block:
    def send(h: None, batch: Batch) -> Tensor:
        return layer.message(batch)

    if isinstance(layer, NeighborLinear):  # Its update treats each channel alone, so it can be part of the hop.
        return Block(
            before=send,
            mixer=lambda m, batch, tiling: lambda x: layer.update(product(batch.links or batch.graph, x), batch),
            after=lambda updated, h, batch: then(updated, batch),
            hops=1,
            from_sums=layer.from_sums if layer.labels is None else None,
        )
    return Block(
        before=send,
        mixer=lambda m, batch, tiling: partial(product, batch.links or batch.graph),
        after=lambda received, h, batch: then(layer.update(received, batch), batch),
        hops=1,
    )


def one_hop_layer(config: ModelConfig, shape: Shape, dropout: float, labels: LabelLinear | None) -> OneHop | None:
    """That of ``config.encoder``, if it multiplies by A. The ``linkx`` encoder does not read the ``labels``."""
    match config.encoder:
        case "linkx":
            return AdjacencyLinear(shape.ids, shape.nodes, config.hidden)
        case "neighbors":
            return NeighborLinear(shape.features, config.hidden, dropout, labels)
        case "table":
            return TableLinear(shape.ids, config.hidden, labels)
    return None


class NeighborInputs(nn.Module):
    """Gives any backbone an encoder or label inputs that it does not have itself, as more columns of its features.

    Args:
        layer: The encoder's hop.
        labels: What the neighbors' labels send along the edges.
    """

    def __init__(self, layer: OneHop | None, labels: LabelLinear | None) -> None:
        super().__init__()
        self.layer = layer
        self.labels = labels

    def forward(self, batch: Batch) -> Batch:
        graph = batch.links or batch.graph
        columns = []
        if self.layer:
            columns.append(self.layer.update(product(graph, self.layer.message(batch)), batch))
        if self.labels:
            columns.append(product(graph, self.labels(batch.linked or batch)) * batch.neighbor_scale[:, None])
        return replace(batch, features=with_columns(batch.features, torch.cat(columns, 1)))


class RelationInputs(nn.Module):
    """Gives a backbone that does not tell relations apart one hop along each, as more columns of its features."""

    def __init__(self, shape: Shape, width: int) -> None:
        super().__init__()
        self.linear = FeatureLinear(shape.features, width)
        self.hop = RelationHop(shape.relations, width)

    def forward(self, batch: Batch) -> Batch:
        received = self.hop(batch.graph, self.linear(batch.features, batch))
        linked = batch.linked
        if linked is not None:  # The nodes of a sampled batch's extra hop have no edges there.
            none = received.new_zeros(len(linked.features), received.shape[1])
            linked = replace(linked, features=with_columns(linked.features, none))
        return replace(batch, features=with_columns(batch.features, received), linked=linked)


class LinkxEncoder(nn.Module):
    """``relu(f([a, b])) + a/2 + b/2``, with ``a = Linear(A)`` and ``b = Linear(X)`` (Lim et al., 2021)."""

    def __init__(self, features: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.feature_dropout = NodeDropout(dropout, "linkx features")
        self.features = FeatureLinear(features, hidden)
        self.mix = nn.Linear(2 * hidden, 2 * hidden)
        self.mix_norm = BatchNorm(2 * hidden)
        self.mix_dropout = NodeDropout(MIXER_DROPOUT, "linkx mixer")
        self.reduce = nn.Linear(2 * hidden, hidden)

    def forward(self, batch: Batch, a: Tensor) -> Tensor:
        b = self.features(self.feature_dropout(batch.features, batch), batch)
        mixed = self.mix_norm(self.mix(torch.cat([a, b], dim=1)).relu_(), batch, then=self.mix_dropout)
        return torch.add(self.reduce(mixed).relu_(), a + b, alpha=0.5)
