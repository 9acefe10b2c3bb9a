"""A stage of its own: naive Bayes on the neighbors' known classes, which also suits graphs whose neighbors differ.

dist-dignn train demo --set stages=examples.compatibility:Compatibility --workers 2 --out runs/compatibility
"""

from typing import Any

import torch
from torch import Tensor

from dist_dignn.stages import Stage, View


class Compatibility(Stage):
    """A node's logit for class c is ``Σ_k n_k log P(a neighbor has k | c)``, where ``n_k`` of its neighbors have k."""

    log_compatibility: Tensor

    def __init__(self, features: int, outputs: int, settings: Any) -> None:
        super().__init__(features, outputs, settings)
        self.register_buffer("log_compatibility", torch.zeros(outputs, outputs))

    def fit(self, view: View) -> None:
        labels = view.targets.nan_to_num()
        edges_between = view.sum(labels.T @ view.graph.aggregate(labels)) + 1
        self.log_compatibility.copy_(edges_between.log() - edges_between.sum(1, keepdim=True).log())

    def forward(self, view: View) -> Tensor:
        neighbors = view.graph.aggregate(view.targets.nan_to_num())
        return neighbors @ self.log_compatibility.T
