"""One regression target or several, for each node or graph."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from dist_dignn.config import Plan
from dist_dignn.distributed import Group
from dist_dignn.graph.block import as_rows
from dist_dignn.kernels.transfer import upload
from dist_dignn.loaders.batch import LabelInputs
from dist_dignn.needs import Lacks, Need
from dist_dignn.tasks.metrics import RegressionScorer, Scorer
from dist_dignn.tasks.objective import Objective


class Regression(Objective):
    """The model works on standardized targets, so that one learning rate serves any unit."""

    metrics = ("rmse", "mae", "r2")
    regression = True

    @property
    def lacks(self) -> Lacks:
        return {Need.CLASSES: f"{self.graph.name} has regression targets and no classes"}

    def fitted(self, config: Plan, labels: Tensor, group: Group) -> Self:
        mean = self.trivial(labels, group)
        spread = self.trivial((labels.reshape(-1, len(mean)) - mean).square(), group).sqrt()
        center, scale = (some.reshape(labels.shape[1:]).tolist() for some in (mean, torch.where(spread > 0, spread, 1)))
        return replace(self, center=center, scale=scale)

    def _units(self, like: Tensor) -> tuple[Tensor, Tensor]:
        center, scale = upload(torch.tensor([self.center, self.scale], dtype=torch.float64), like.device)
        return center, scale

    def label_inputs(self, labels: Tensor, readable: Tensor, keys: Tensor, dtype: torch.dtype) -> LabelInputs:
        center, scale = self._units(labels)
        standardized = (labels.reshape(len(labels), self.graph.outputs) - center) / scale
        return LabelInputs(torch.where(readable[:, None], standardized.to(dtype), torch.nan), keys)

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """A gap among several regression targets adds nothing."""
        center, scale = self._units(outputs)
        wanted = ((labels.reshape(outputs.shape) - center) / scale).to(outputs.dtype)
        return torch.where(wanted.isnan(), 0, outputs - wanted.nan_to_num()).square().mean(1)

    def answers(self, outputs: Tensor) -> Tensor:
        center, scale = self._units(outputs)
        return outputs.double() * scale + center

    def scorer(self, metrics: Iterable[str], device: torch.device, classes: int = 0) -> Scorer:
        return RegressionScorer(metrics, device, self.graph.outputs)

    def named(self, labels: np.ndarray) -> pa.Array:
        return as_rows(labels, np.float64) if labels.ndim == 2 else pa.array(labels)

    def columns(self, answers: np.ndarray) -> dict[str, pa.Array]:
        names = [f"prediction_{name}" for name in self.graph.classes] or ["prediction"]
        return dict(zip(names, map(pa.array, answers.T), strict=True))
