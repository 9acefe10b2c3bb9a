"""One class for each node or graph, or any number of them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
import torch.nn.functional as F
from torch import Tensor

from dist_dignn.config import Config
from dist_dignn.data.block import offsets_of
from dist_dignn.errors import InputError, suggest
from dist_dignn.parallel import Group
from dist_dignn.tasks.metrics import ClassScorer, Scorer
from dist_dignn.tasks.objective import Objective

YES = ("1", "true", "t", "yes", "y", "positive")
NO = ("0", "-1", "false", "f", "no", "n", "negative")


@dataclass(frozen=True, eq=False)
class _Classes(Objective):
    weights: Tensor | None = None

    def check(self, config: Config) -> None:
        for name in config.class_weights if isinstance(config.class_weights, dict) else ():
            if name not in (classes := self.graph.classes):
                raise InputError(f"class_weights names {name!r}, which is no class. {suggest(name, classes[:100])}")

    def fitted(self, config: Config, labels: Tensor, group: Group) -> Self:
        if config.class_weights == "none":
            return self
        sizes = torch.bincount(labels, minlength=len(self.graph.classes)) if self.one_class_each else labels.sum(0)
        counts = group.sum(torch.cat([sizes, sizes.new_tensor([len(labels)])])).double()
        sizes, nodes = counts[:-1], counts[-1]
        if isinstance(config.class_weights, dict):
            weights = sizes.new_tensor([config.class_weights.get(name, 1.0) for name in self.graph.classes])
        else:
            weights = (nodes if self.one_class_each else nodes - sizes).clamp(min=1) / sizes.clamp(min=1)
        if self.one_class_each:
            weights *= nodes / (weights @ sizes)  # A training node's mean weight is 1, so the loss keeps its size.
        return replace(self, weights=weights.to(getattr(torch, config.dtype)))

    def positive_class(self) -> int | None:
        """Of two that exclude each other, the one that PR-AUC is about: the one that says yes, or else the rarer."""
        classes, sizes = self.graph.classes, self.graph.class_sizes
        if not self.one_class_each or len(classes) != 2:
            return None
        said = (place for place, name in enumerate(classes) if name.lower() in YES and classes[1 - place].lower() in NO)
        return next(said, int(sizes[1] <= sizes[0]))

    def scorer(self, metrics: Iterable[str], device: torch.device, classes: int = 0) -> Scorer:
        return ClassScorer(metrics, device, max(self.graph.outputs, classes), self.positive_class())

    def columns(self, answers: np.ndarray) -> dict[str, pa.Array]:
        names = (f"probability_{name}" for name in self.graph.classes)
        return {"prediction": self._predicted(answers), **dict(zip(names, map(pa.array, answers.T), strict=True))}

    def _predicted(self, answers: np.ndarray) -> pa.Array:
        raise NotImplementedError

    def _names(self) -> pa.Array:
        """Of the type that the labels had."""
        names = pa.array(self.graph.classes, pa.string())
        kind = self.graph.label_type
        try:
            return {"text": names, "boolean": pc.equal(names, "true")}.get(kind) or names.cast(pa.int64())
        except pa.ArrowInvalid:  # Beyond 64 bits.
            return names


class Classification(_Classes):
    metrics, one_class_each = ("accuracy", "macro_f1", "micro_f1", "roc_auc", "pr_auc"), True

    def check(self, config: Config) -> None:
        name, classes = self.graph.name, self.graph.classes
        if len(classes) < 2:
            raise InputError(
                f"{name} has only the class {classes[0]}. Classification needs labels of at least two classes."
            )
        super().check(config)
        for number, split in enumerate(self.graph.splits[: config.splits]):
            if split.train and len(classes) - split.untrained_classes < 2:
                raise InputError(f"The training nodes of split {number} are all of one class. Add some of another.")

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(outputs, labels.long(), self.weights, reduction="none")

    def answers(self, outputs: Tensor) -> Tensor:
        # In float32, confident nodes would all tie at 1, and lose their ranking.
        return outputs.double().softmax(1)

    def _predicted(self, answers: np.ndarray) -> pa.Array:
        return self.named(answers.argmax(1))

    def named(self, labels: np.ndarray) -> pa.Array:
        return self._names().take(labels)


class MultiLabel(_Classes):
    """A class's weight is that of the nodes that have it, against those that lack it."""

    metrics = ("micro_f1", "macro_f1", "accuracy", "roc_auc", "pr_auc")

    def check(self, config: Config) -> None:
        if not sum(self.graph.class_sizes):
            raise InputError(f"No node of {self.graph.name} has any class. Check the labels.")
        super().check(config)

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        wanted = labels.to(outputs.dtype)
        return F.binary_cross_entropy_with_logits(outputs, wanted, pos_weight=self.weights, reduction="none").mean(1)

    def answers(self, outputs: Tensor) -> Tensor:
        return outputs.double().sigmoid()

    def _predicted(self, answers: np.ndarray) -> pa.Array:
        return self.named(answers > 0.5)

    def named(self, labels: np.ndarray) -> pa.Array:
        offsets = offsets_of(labels.sum(1)).astype(np.int32)
        return pa.ListArray.from_arrays(offsets, self._names().take(labels.nonzero()[1]))
