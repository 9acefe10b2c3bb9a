"""For few labels of a class, and columns that are mostly noise: an MLP with a group lasso on its inputs.

It reads a node's features, their diffusion, and the known labels around it. The last enter after the solve, which
would otherwise carry each training node's label back to it.
"""

from typing import Any

import torch
from torch import Tensor, nn

from dist_dignn.config import Request
from dist_dignn.graph.info import GraphInfo
from dist_dignn.loaders.batch import Batch
from dist_dignn.models.config import ModelConfig
from dist_dignn.models.papers.dignn import check_solver
from dist_dignn.models.spec import ModelSpec, Shape
from dist_dignn.models.stack import Block, Stack
from dist_dignn.nn.dropout import NodeDropout
from dist_dignn.nn.implicit import ImplicitDiffusion
from dist_dignn.nn.linear import FeatureLinear

DIFFUSED = 8
"""Channels."""
SMOOTHING = 1e-8


class TabularDignn(Stack):
    shares: Tensor

    def __init__(self, config: ModelConfig, shape: Shape) -> None:
        super().__init__()
        self.width = config.hidden
        self._lasso = config.lasso
        self.own = FeatureLinear(shape.features, config.hidden)
        self.spread = FeatureLinear(shape.features, DIFFUSED)
        self.implicit = ImplicitDiffusion(
            DIFFUSED,
            config.mu,
            config.laplacian or "random_walk",
            config.tol,
            solver=config.solver,
            max_sweeps=config.max_sweeps,
            backend=config.backend,
        )
        self.mix = nn.Linear(DIFFUSED, config.hidden, bias=False)
        self.known = nn.Linear(shape.label_counts, config.hidden, bias=False) if shape.label_counts else None
        self.dropout = NodeDropout(config.dropout, "head")
        self.head = nn.Linear(config.hidden, shape.outputs)
        self.register_buffer("shares", torch.ones(shape.outputs))

    def start_from(self, shares: Tensor) -> None:
        self.shares.copy_(shares)

    def _join(self, z: Tensor, h: None, batch: Batch) -> Tensor:
        joined = self.own(batch.features, batch) + self.mix(z)
        if self.known:
            assert batch.labels is not None
            joined = joined + self.known(batch.labels.counts)
        return joined.relu_()

    def blocks(self) -> list[Block]:
        return [
            Block(
                before=lambda h, batch: self.spread(batch.features, batch),
                mixer=lambda x, batch, tiling: self.implicit.solver_for(x, batch.graph),
                after=self._join,
                hops=self.implicit.mean_steps(),
            )
        ]

    def classify(self, z: Tensor, batch: Batch) -> Tensor:
        return self.head(self.dropout(z, batch)) + self.shares.log()

    def penalty(self) -> Tensor:
        """The group lasso: the length of each input's weights."""
        inputs = [
            self.own.weight,
            self.spread.weight,
            self.mix.weight.T,
            *([self.known.weight.T] if self.known else []),
        ]
        return self._lasso * torch.cat([(weight.square().sum(1) + SMOOTHING).sqrt() for weight in inputs]).sum()


def _defaults(request: Request, graph: GraphInfo) -> dict[str, Any]:
    return {
        "hidden": 32,
        "dropout": 0.0,
        "lr": 0.05,
        "weight_decay": 1e-4,
        "mu": 1.0,
        "tol": 1e-3,
        "known_labels": True,
    }


SPEC = ModelSpec(
    build=TabularDignn,
    settings={"laplacian", "mu", "solver", "tol", "max_sweeps", "lasso"},
    defaults=_defaults,
    reads_label_counts=True,
    edge_features="messages",
    check=check_solver,
    search_space=lambda config: {"lasso": {"log_uniform": [1e-4, 2e-2]}, "mu": {"log_uniform": [0.1, 7.5]}},
)
