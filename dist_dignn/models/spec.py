"""All that the trainer knows of a model."""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from typing import Any, Literal

from torch import Tensor, nn

from dist_dignn.config import Plan
from dist_dignn.graph.info import GraphInfo
from dist_dignn.models.stack import Stack


@dataclass(frozen=True, eq=False)
class Shape:
    nodes: int
    ids: Tensor
    """Those that this worker owns."""
    features: int
    outputs: int
    amounts: bool
    """Whether the outputs are amounts, and not scores of classes."""
    new_head: bool
    """Whether another head will take the place of the model's own."""


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """
    Attributes:
        settings: Those that it takes, of the ones that only some models take.
        encoders: Those that it can have.
        default_encoder: What ``auto`` stands for; without it, the first.
        defaults: Its own, for settings that are not given.
        takes_labels: Whether it reads ``label_inputs`` with any encoder.
        counts_labels: Whether it reads ``known_labels``.
        takes_parts: Whether its mixing reads the boundary of a batch of parts.
        edge_features: What it makes of them: nothing; the ``attribute`` of its graph alone; ``messages`` to the
            edges' ends; or those and learned ``weights``.
        check: Raises an ``InputError`` for settings that cannot work.
        heads: The values of the setting `head` that it can have.
        parameter_groups: Parameters with a rate and a weight decay of their own, as ``torch.optim`` takes them.
        search_space: What a sweep varies by default, beyond what all models have.
        for_graphs: The variant for labels of whole graphs, if it has one.
        graph_head: What follows that variant's pooling, if not the usual head.
    """

    build: Callable[[Plan, Shape], Stack]
    settings: Set[str] = frozenset()
    encoders: tuple[str, ...] = ("mlp", "ax")
    default_encoder: Callable[[Plan, GraphInfo], str] | None = None
    defaults: Callable[[Plan, GraphInfo], Mapping[str, Any]] = lambda config, graph: {}
    takes_labels: bool = False
    counts_labels: bool = False
    takes_parts: bool = True
    edge_features: Literal["attribute", "messages", "weights"] | None = "weights"
    check: Callable[[Plan, GraphInfo], None] = lambda config, graph: None
    heads: tuple[str, ...] = ("linear", "residual")
    parameter_groups: Callable[[Plan, nn.Module], list[dict[str, Any]]] = lambda config, model: []
    search_space: Callable[[Plan], Mapping[str, Any]] = lambda config: {}
    for_graphs: "ModelSpec | None" = None
    graph_head: Callable[[Plan, Shape], nn.Module] | None = None


IMPLICIT_RATES = frozenset({"implicit_lr", "implicit_weight_decay"})


def implicit_group(config: Plan, model: nn.Module) -> list[dict[str, Any]]:
    """The parameters of every module that is named ``implicit``."""
    decay = config.weight_decay if config.implicit_weight_decay is None else config.implicit_weight_decay
    members = [parameter for name, parameter in model.named_parameters() if "implicit" in name.split(".")]
    return [{"params": members, "lr": config.implicit_lr or config.lr, "weight_decay": decay}]
