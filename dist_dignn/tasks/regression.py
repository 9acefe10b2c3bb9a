"""An amount for each node or graph."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from dist_dignn.config import Config
from dist_dignn.errors import InputError
from dist_dignn.parallel import Group
from dist_dignn.tasks.metrics import AmountScorer, Scorer
from dist_dignn.tasks.objective import Objective


class Regression(Objective):
    """The model works on standardized amounts, so that one learning rate serves any unit."""

    metrics, amounts = ("rmse", "mae", "r2"), True

    def check(self, config: Config) -> None:
        if config.class_weights != "none":
            raise InputError(
                f"{self.graph.name} has amounts and no classes, so class_weights does not apply. Leave it out."
            )

    def fitted(self, config: Config, labels: Tensor, group: Group) -> Self:
        total, count = group.sum(torch.stack([labels.sum(), labels.new_tensor(len(labels))])).tolist()
        spread = (float(group.sum((labels - total / count).square().sum())) / count) ** 0.5
        return replace(self, center=total / count, scale=spread or 1.0)

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return (outputs[:, 0] - ((labels - self.center) / self.scale).to(outputs.dtype)).square()

    def answers(self, outputs: Tensor) -> Tensor:
        return outputs.double() * self.scale + self.center

    def scorer(self, metrics: Iterable[str], device: torch.device, classes: int = 0) -> Scorer:
        return AmountScorer(metrics, device)

    def columns(self, answers: np.ndarray) -> dict[str, pa.Array]:
        return {"prediction": pa.array(answers[:, 0])}
