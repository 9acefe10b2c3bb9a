"""One class for each node or graph, or any number of them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
import torch.nn.functional as F
from torch import Tensor

from dist_dignn.config import Plan
from dist_dignn.distributed import Group
from dist_dignn.errors import InputError, suggest
from dist_dignn.graph.block import offsets_of
from dist_dignn.kernels.transfer import upload
from dist_dignn.loaders.batch import LabelInputs
from dist_dignn.stages.calibration import fit_calibration
from dist_dignn.tasks.metrics import RANKED, ClassScorer, Scorer
from dist_dignn.tasks.objective import Objective

COMMON = 0.9
"""Beside a class with such a share, the others are rare."""
YES = ("1", "true", "t", "yes", "y", "positive")
NO = ("0", "-1", "false", "f", "no", "n", "negative")


LOGITS_AN_ESTIMATE = 3
"""What an estimated share of 1 is worth as a logit."""
SUREST_ESTIMATE = 0.02


class Classes(Objective):
    def check(self, config: Plan) -> None:
        for name in config.class_weights if isinstance(config.class_weights, dict) else ():
            if name not in (classes := self.graph.classes):
                raise InputError(f"class_weights names {name!r}, which is no class. {suggest(name, classes[:100])}")

    def fitted(self, config: Plan, labels: Tensor, group: Group) -> Self:
        if config.class_weights == "none":
            return self
        sizes = (
            torch.bincount(labels, minlength=len(self.graph.classes)) if self.one_class_each else (labels > 0).sum(0)
        )
        counts = group.sum(torch.cat([sizes, sizes.new_tensor([len(labels)])])).double()
        sizes = counts[:-1]
        nodes = counts[-1]
        if isinstance(config.class_weights, dict):
            weights = sizes.new_tensor([config.class_weights.get(name, 1.0) for name in self.graph.classes])
        else:
            weights = (nodes if self.one_class_each else nodes - sizes).clamp(min=1) / sizes.clamp(min=1)
        if self.one_class_each:
            weights *= nodes / (weights @ sizes)  # A training node's mean weight is 1, so the loss keeps its size.
        return replace(self, weights=weights.to(getattr(torch, config.dtype)))

    def calibrated(self, config: Plan, outputs: Tensor, labels: Tensor, group: Group) -> Self:
        """It must not change the score that chose the epoch, nor undo what class weights do to the predictions."""
        weighted = self.weights is not None
        ranked = self.positive_class() is not None and config.metric in RANKED
        offsets = self.weight_offsets(outputs).double()
        found = fit_calibration(
            outputs, labels, group, offsets=offsets, shifted=weighted or ranked, predicts=ranked and not weighted
        )
        return replace(self, calibration=found)

    def answers(self, outputs: Tensor) -> Tensor:
        # In float32, confident nodes would all tie at 1, and lose their ranking.
        logits = outputs.double()
        calibration = self.calibration
        return self.expected(calibration(logits) if calibration and calibration.predicts else logits)

    def expected(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(1) if self.one_class_each else outputs.sigmoid()

    def probabilities(self, answers: np.ndarray) -> np.ndarray:
        """Calibrated."""
        if not self.calibration or self.calibration.predicts:
            return answers
        given = torch.tensor(answers).clamp(1e-300, 1 - 2**-53)
        return self.expected(self.calibration(given.log() if self.one_class_each else given.logit())).numpy()

    def positive_class(self) -> int | None:
        """Of two that exclude each other, the one that PR-AUC is about: the one that says yes, or else the rarer."""
        classes = self.graph.classes
        sizes = self.graph.class_sizes
        if not self.one_class_each or len(classes) != 2:
            return None
        predicted = (
            index for index, name in enumerate(classes) if name.lower() in YES and classes[1 - index].lower() in NO
        )
        return next(predicted, int(sizes[1] <= sizes[0]))

    def scorer(self, metrics: Iterable[str], device: torch.device, classes: int = 0) -> Scorer:
        return ClassScorer(metrics, device, max(self.graph.outputs, classes), self.positive_class())

    def columns(self, answers: np.ndarray) -> dict[str, pa.Array]:
        names = (f"probability_{name}" for name in self.graph.classes)
        columns = map(pa.array, self.probabilities(answers).T)
        return {"prediction": self._predicted(answers), **dict(zip(names, columns, strict=True))}

    def _predicted(self, answers: np.ndarray) -> pa.Array:
        raise NotImplementedError

    def _names(self) -> pa.Array:
        """Of the type that the labels had."""
        names = pa.array(self.graph.classes, pa.string())
        kind = self.label_type
        try:
            return {"text": names, "boolean": pc.equal(names, "true")}.get(kind) or names.cast(pa.int64())
        except pa.ArrowInvalid:  # Beyond 64 bits.
            return names


class Classification(Classes):
    metrics = ("accuracy", "macro_f1", "micro_f1", "roc_auc", "pr_auc")
    one_class_each = True

    def check(self, config: Plan) -> None:
        name = self.graph.name
        classes = self.graph.classes
        if len(classes) < 2:
            raise InputError(
                f"{name} has only the class {classes[0]}. Classification needs labels of at least two classes."
            )
        super().check(config)
        for number, split in enumerate(self.graph.splits[: config.splits]):
            if split.train and len(classes) - split.untrained_classes < 2:
                raise InputError(f"The training nodes of split {number} are all of one class. Add some of another.")

    def label_inputs(self, labels: Tensor, readable: Tensor, keys: Tensor, dtype: torch.dtype) -> LabelInputs:
        return LabelInputs(torch.where(readable, labels.long(), -1), keys)

    def targets(self, values: Tensor, dtype: torch.dtype, columns: Tensor | None = None) -> Tensor:
        columns = torch.arange(self.graph.outputs, device=values.device) if columns is None else columns
        return torch.where(values[:, None] < 0, torch.nan, (values[:, None] == columns).to(dtype))

    def from_estimates(self, estimates: Tensor) -> Tensor:
        return LOGITS_AN_ESTIMATE * estimates + self.weight_offsets(estimates)

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(outputs, labels.long(), self.weights, reduction="none")

    def rare(self) -> bool:
        sizes = np.array(self.graph.class_sizes)
        return (
            len(sizes) > 1 and bool(sizes.max() >= COMMON * sizes.sum() > 0) and self.positive_class() != sizes.argmax()
        )

    def trivial(self, labels: Tensor, group: Group) -> Tensor:
        sizes = group.sum(torch.bincount(labels.long(), minlength=self.graph.outputs)).double()
        return sizes / sizes.sum()

    def _predicted(self, answers: np.ndarray) -> pa.Array:
        return self.named(answers.argmax(1))

    def named(self, labels: np.ndarray) -> pa.Array:
        return self._names().take(labels)


class MultiLabel(Classes):
    """A class's weight is that of the nodes that have it, against those that lack it."""

    metrics = ("micro_f1", "macro_f1", "accuracy", "roc_auc", "pr_auc")

    def check(self, config: Plan) -> None:
        if not sum(self.graph.class_sizes):
            raise InputError(f"No node of {self.graph.name} has any class. Check the labels.")
        super().check(config)

    def fitted(self, config: Plan, labels: Tensor, group: Group) -> Self:
        return replace(super().fitted(config, labels, group), center=self.trivial(labels, group).tolist())

    def _shares(self, like: Tensor, dtype: torch.dtype) -> Tensor:
        return upload(torch.tensor(self.center, dtype=dtype), like.device)

    def label_inputs(self, labels: Tensor, readable: Tensor, keys: Tensor, dtype: torch.dtype) -> LabelInputs:
        centered = labels.to(dtype) - self._shares(labels, dtype)
        return LabelInputs(torch.where(readable[:, None] & (labels >= 0), centered, torch.nan), keys)

    def targets(self, values: Tensor, dtype: torch.dtype, columns: Tensor | None = None) -> Tensor:
        return super().targets((values + self._shares(values, dtype)).round(), dtype, columns)

    def from_estimates(self, estimates: Tensor) -> Tensor:
        return estimates.logit(SUREST_ESTIMATE) + self.weight_offsets(estimates)

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        wanted = (labels > 0).to(outputs.dtype)
        each = F.binary_cross_entropy_with_logits(outputs, wanted, pos_weight=self.weights, reduction="none")
        return (each * (labels >= 0)).mean(1)

    def _predicted(self, answers: np.ndarray) -> pa.Array:
        return self.named(answers > 0.5)

    def named(self, labels: np.ndarray) -> pa.Array:
        labels = labels > 0
        offsets = offsets_of(labels.sum(1)).astype(np.int32)
        return pa.ListArray.from_arrays(offsets, self._names().take(labels.nonzero()[1]))
