"""What a model's outputs mean."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from dist_dignn.config import Plan
from dist_dignn.distributed import Group
from dist_dignn.errors import InputError, suggest
from dist_dignn.graph.info import GraphInfo
from dist_dignn.loaders.batch import LabelInputs
from dist_dignn.needs import Lacks
from dist_dignn.stages.calibration import Calibration
from dist_dignn.tasks.metrics import Scorer


@dataclass(frozen=True, eq=False)
class Objective:
    """The loss, the metrics and the prediction columns for one kind of label. ``fitted`` gives one that can be used."""

    metrics: ClassVar[tuple[str, ...]]
    """With the default first."""
    regression: ClassVar[bool] = False
    one_class_each: ClassVar[bool] = False

    graph: GraphInfo
    label_type: str = "integer"
    """What predicted classes are written as."""
    center: float | list[float] = 0.0
    scale: float | list[float] = 1.0
    """With ``center``, what standardizes the targets."""
    weights: Tensor | None = None
    """(classes,), if there are class weights."""
    calibration: Calibration | None = None

    @property
    def lacks(self) -> Lacks:
        return {}

    def check(self, config: Plan) -> None:
        """Raises an ``InputError`` if the labels cannot be learned with these settings."""

    def fitted(self, config: Plan, labels: Tensor, group: Group) -> Self:
        """With weights and scales from ``labels``, which are this worker's of the training nodes."""
        raise NotImplementedError

    def label_inputs(self, labels: Tensor, readable: Tensor, keys: Tensor, dtype: torch.dtype) -> LabelInputs:
        """The ``readable`` ones of ``labels``, as the network and the stages get them."""
        raise NotImplementedError

    def targets(self, values: Tensor, dtype: torch.dtype, columns: Tensor | None = None) -> Tensor:
        """(rows, outputs) or only those ``columns``, with NaN for a gap, from the values of ``label_inputs``."""
        return values if columns is None else values[:, columns]

    def expected(self, outputs: Tensor) -> Tensor:
        """The expected ``targets`` under these outputs, which is the inverse link of a generalized linear model."""
        return outputs

    def from_estimates(self, estimates: Tensor) -> Tensor:
        """Outputs, from least-squares estimates of the ``targets``."""
        return estimates

    def weight_offsets(self, like: Tensor) -> Tensor:
        """(outputs,), what the class weights add to the best logits. ``like`` is (rows, outputs)."""
        return like.new_zeros(like.shape[1]) if self.weights is None else self.weights.to(like).log()

    def index_of(self, name: object) -> int:
        """Of a class, or of one of several regression targets, in any letter case."""
        classes = self.graph.classes
        found = [index for index, own in enumerate(classes) if own.lower() == str(name).lower()]
        if str(name) not in classes and len(found) != 1:
            remedy = (
                suggest(str(name), classes[:100])
                if classes
                else "It predicts one regression target, so leave --class out."
            )
            raise InputError(f"{name!r} is no class of the model. {remedy}")
        return classes.index(str(name)) if found[1:] else found[0]

    def rare(self) -> bool:
        """Whether what is looked for is so rare that always saying no would be very accurate."""
        return False

    def trivial(self, labels: Tensor, group: Group) -> Tensor:
        """The best answer for all nodes at once, by the training ``labels``: the classes' shares, or the mean."""
        rows = labels.double().reshape(len(labels), self.graph.outputs)
        known = ~rows.isnan() if self.regression else rows >= 0
        totals, counts = group.sum(torch.stack([torch.where(known, rows, 0).sum(0), known.sum(0).double()]))
        return totals / counts.clamp(min=1)

    def calibrated(self, config: Plan, outputs: Tensor, labels: Tensor, group: Group) -> Self:
        """By this worker's validation nodes."""
        return self

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """One for each of these labelled nodes."""
        raise NotImplementedError

    def answers(self, outputs: Tensor) -> Tensor:
        """For each node, the probability of each class, or one column with the regression target."""
        raise NotImplementedError

    def scorer(self, metrics: Iterable[str], device: torch.device, classes: int = 0) -> Scorer:
        """``classes`` is their number in the labels, if that is more than the model knows."""
        raise NotImplementedError

    def named(self, labels: np.ndarray) -> pa.Array:
        """Labels, written as predictions are."""
        return pa.array(labels)

    def columns(self, answers: np.ndarray) -> dict[str, pa.Array]:
        """Of the table of predictions."""
        raise NotImplementedError
