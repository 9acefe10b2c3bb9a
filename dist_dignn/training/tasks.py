"""What a model's outputs mean: classes, several classes at once, or an amount."""

from dataclasses import dataclass
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from dist_dignn.config import Config
from dist_dignn.data.block import TRAIN
from dist_dignn.data.info import GraphInfo
from dist_dignn.parallel import Group


class Task(Protocol):
    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """One for each of these labelled nodes."""

    def answers(self, outputs: Tensor) -> Tensor:
        """For each node, the probability of each class, or one column with the amount."""


@dataclass(frozen=True, eq=False)
class Classification:
    weights: Tensor | None = None

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(outputs, labels.long(), self.weights, reduction="none")

    def answers(self, outputs: Tensor) -> Tensor:
        # In float32, confident nodes would all tie at 1, and lose their ranking.
        return outputs.double().softmax(1)


@dataclass(frozen=True, eq=False)
class MultiLabel:
    weights: Tensor | None = None
    """Of the nodes that have a class, against those that lack it."""

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        wanted = labels.to(outputs.dtype)
        return F.binary_cross_entropy_with_logits(outputs, wanted, pos_weight=self.weights, reduction="none").mean(1)

    def answers(self, outputs: Tensor) -> Tensor:
        return outputs.double().sigmoid()


@dataclass(frozen=True, eq=False)
class Regression:
    """The model works on standardized amounts, so that one learning rate serves any unit."""

    center: float = 0.0
    scale: float = 1.0

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return (outputs[:, 0] - ((labels - self.center) / self.scale).to(outputs.dtype)).square()

    def answers(self, outputs: Tensor) -> Tensor:
        return outputs.double() * self.scale + self.center


def make_task(config: Config, graph: GraphInfo, labels: Tensor, roles: Tensor, group: Group) -> Task:
    """Weights and scales come from the training nodes alone."""
    labels = labels[roles == TRAIN]
    if graph.task == "regression":
        total, count = group.sum(torch.stack([labels.sum(), labels.new_tensor(len(labels))])).tolist()
        spread = (float(group.sum((labels - total / count).square().sum())) / count) ** 0.5
        return Regression(total / count, spread or 1.0)
    kind = MultiLabel if graph.task == "multilabel" else Classification
    if config.class_weights == "none":
        return kind()
    sizes = labels.sum(0) if graph.task == "multilabel" else torch.bincount(labels, minlength=len(graph.classes))
    counts = group.sum(torch.cat([sizes, sizes.new_tensor([len(labels)])])).double()
    sizes, nodes = counts[:-1], counts[-1]
    if isinstance(config.class_weights, dict):
        weights = sizes.new_tensor([config.class_weights.get(name, 1.0) for name in graph.classes])
    else:
        weights = (nodes - sizes if graph.task == "multilabel" else nodes).clamp(min=1) / sizes.clamp(min=1)
    if graph.task == "classification":
        weights *= nodes / (weights @ sizes)  # A training node's mean weight is 1, so the loss keeps its size.
    return kind(weights.to(getattr(torch, config.dtype)))
