"""A network from its parts: input layers, a backbone and a head. Any encoder, input and head fits any backbone."""

from collections.abc import Callable
from dataclasses import replace

from torch import nn

from dist_dignn.config import Plan
from dist_dignn.models.config import ONE_HOP
from dist_dignn.models.custom import CustomHead
from dist_dignn.models.encoders import NeighborInputs, RelationInputs, one_hop_layer
from dist_dignn.models.heads import ResidualHead, WithContrast, WithLabelCounts
from dist_dignn.models.spec import ModelSpec, Shape
from dist_dignn.models.stack import Stack
from dist_dignn.nn.edge_features import POOLED, EdgeEncoder
from dist_dignn.nn.labels import LabelLinear
from dist_dignn.nn.numbers import NumberEncoder
from dist_dignn.spellings import is_address


def assemble(
    config: Plan, spec: ModelSpec, shape: Shape, edge_columns: int, decode: Callable[[Stack], Stack] | None
) -> Stack:
    """Build the network of ``spec``, with what ``config`` asks for and the backbone does not have itself.

    Args:
        shape: With the graph's own features.
        edge_columns: The features of the graph's edges.
        decode: Puts the task's head on the backbone. Without it, the backbone keeps its own.
    """
    encodes_edges = config.edge_features and spec.edge_features != "attribute"
    adds_encoder = config.encoder in ONE_HOP and config.encoder not in spec.encoders
    adds_labels = config.label_inputs > 0 and not spec.reads_labels(config)
    adds_contrast = config.head == "contrast" and not spec.has_contrast

    numbers = NumberEncoder(shape.features, config.bins) if config.bins else None
    shape = replace(shape, features=shape.features + (numbers.width if numbers else 0) + POOLED * encodes_edges)
    by_relation = RelationInputs(shape, config.hidden) if shape.relations and spec.adds_relations else None
    shape = replace(shape, features=shape.features + config.hidden * (by_relation is not None))
    features = shape.features + config.hidden * (adds_encoder + adds_labels)
    network = spec.build(config, replace(shape, features=features, new_head=bool(decode) or adds_contrast))
    if adds_contrast:
        network = WithContrast(network, shape.outputs, config.dropout)
    if decode:
        network = decode(network)
    if shape.label_counts and not spec.reads_label_counts:
        network = WithLabelCounts(network, shape.label_counts, config.hidden, shape.outputs)

    network.number_encoder = numbers
    network.relation_inputs = by_relation
    if encodes_edges:
        network.edge_encoder = EdgeEncoder(edge_columns, spec.edge_features == "weights")
    if adds_encoder or adds_labels:
        layer = one_hop_layer(config, shape, config.dropout, None) if adds_encoder else None
        labels = LabelLinear(shape.outputs, config.hidden, config.label_inputs) if adds_labels else None
        network.neighbor_inputs = NeighborInputs(layer, labels)
    network.outputs = shape.outputs
    return network


def replaces_head(config: Plan) -> bool:
    """Whether ``config.head`` takes the place of the usual one. The contrast head only goes before it."""
    return config.head == "residual" or is_address(config.head)


def chosen_head(config: Plan, width: int, outputs: int) -> nn.Module:
    """The head that ``replaces_head`` tells of, for nodes or whole graphs."""
    if is_address(config.head):
        return CustomHead(config, width, outputs)
    return ResidualHead(width, outputs, config.dropout)
