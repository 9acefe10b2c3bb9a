"""All that the trainer knows of a model."""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field
from typing import Any, Literal

from torch import Tensor, nn

from dist_dignn.config import Plan, Request
from dist_dignn.graph.info import GraphInfo
from dist_dignn.models.config import ModelConfig
from dist_dignn.models.stack import Stack
from dist_dignn.needs import Lacks, Need
from dist_dignn.training.config import OptimizerConfig


@dataclass(frozen=True, eq=False)
class Shape:
    """The sizes that a network is built for.

    Attributes:
        nodes: Those of the whole graph.
        ids: (rows,), the nodes that this worker owns.
        features: The columns that the first block reads.
        outputs: The classes or the regression targets.
        regression: Whether the outputs are regression targets, and not logits.
        new_head: Whether another head will take the place of the model's own.
        label_counts: The columns of ``batch.labels.counts``, or 0.
        relations: Their number, in a graph with a schema.
    """

    nodes: int
    ids: Tensor
    features: int
    outputs: int
    regression: bool
    new_head: bool = False
    label_counts: int = 0
    relations: int = 0


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """A backbone, and what it has built in. ``assembly.py`` adds any encoder, input or head that it does not have.

    Attributes:
        build: Makes the network from the settings and the sizes.
        settings: Those that it takes, of the ones that only some models take.
        defaults: Its own, for settings that are not given.
        needs: What it needs of the task.
        lacks: What it cannot give other components, and why.
        check: Raises an ``InputError`` for values of its own settings that cannot work.
        encoders: The one-hop encoders that it builds itself.
        own_encoder: One that it has whatever ``encoder`` says.
        reads_labels: Whether it reads the ``label_inputs`` of these settings itself.
        reads_label_counts: Whether it reads those of ``known_labels`` itself.
        has_contrast: Whether it builds the contrast head itself.
        edge_features: What it makes of them: the ``attribute`` of its graph alone; ``messages`` to the edges' ends; or
            those and learned ``weights``.
        parameter_groups: Parameters with a rate and a weight decay of their own, as ``torch.optim`` takes them.
        search_space: What a sweep varies by default, beyond what all models have.
        for_graphs: The variant for labels of whole graphs, if it has one.
        for_relations: The variant for a graph with relations, if it has one.
        adds_relations: Whether, on such a graph, it gets one hop along each relation as more features.
        graph_head: What follows that variant's pooling, if not the usual head.
    """

    build: Callable[[Plan, Shape], Stack]
    settings: Set[str] = frozenset()
    defaults: Callable[[Request, GraphInfo], Mapping[str, Any]] = lambda request, graph: {}
    needs: frozenset[Need] = frozenset()
    lacks: Lacks = field(default_factory=dict)
    check: Callable[[Plan, GraphInfo], None] = lambda config, graph: None
    encoders: tuple[str, ...] = ()
    own_encoder: str | None = None
    reads_labels: Callable[[ModelConfig], bool] = lambda config: False
    reads_label_counts: bool = False
    has_contrast: bool = False
    edge_features: Literal["attribute", "messages", "weights"] = "weights"
    parameter_groups: Callable[[OptimizerConfig, nn.Module], list[dict[str, Any]]] = lambda config, model: []
    search_space: Callable[[Plan], Mapping[str, Any]] = lambda config: {}
    for_graphs: "ModelSpec | None" = None
    for_relations: "ModelSpec | None" = None
    adds_relations: bool = True
    graph_head: Callable[[ModelConfig, Shape], nn.Module] | None = None


IMPLICIT_RATES = frozenset({"implicit_lr", "implicit_weight_decay"})


def implicit_group(config: OptimizerConfig, model: nn.Module) -> list[dict[str, Any]]:
    """The parameters of every module that is named ``implicit``."""
    decay = config.weight_decay if config.implicit_weight_decay is None else config.implicit_weight_decay
    members = [parameter for name, parameter in model.named_parameters() if "implicit" in name.split(".")]
    return [{"params": members, "lr": config.implicit_lr or config.lr, "weight_decay": decay}]
