"""What a model's outputs mean."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from dist_dignn.config import Config
from dist_dignn.data.info import GraphInfo
from dist_dignn.parallel import Group
from dist_dignn.tasks.metrics import Scorer


@dataclass(frozen=True, eq=False)
class Objective:
    metrics: ClassVar[tuple[str, ...]]
    """With the default first."""
    amounts: ClassVar[bool] = False
    one_class_each: ClassVar[bool] = False

    graph: GraphInfo
    center: float = 0.0
    scale: float = 1.0
    """With ``center``, what turns an output into an amount. A stored model keeps the two."""

    def check(self, config: Config) -> None:
        """Raises an ``InputError`` if the labels cannot be learned with these settings."""

    def fitted(self, config: Config, labels: Tensor, group: Group) -> Self:
        """With weights and scales from ``labels``, which are this worker's of the training nodes."""
        raise NotImplementedError

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """One for each of these labelled nodes."""
        raise NotImplementedError

    def answers(self, outputs: Tensor) -> Tensor:
        """For each node, the probability of each class, or one column with the amount."""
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
