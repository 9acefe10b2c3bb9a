"""IGNN (Gu et al., 2020): ``Z = ReLU(Â Z W + U X)``, with W kept small enough that this has one solution."""

import math
from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dist_dignn.distributed import LocalGraph
from dist_dignn.loaders.batch import Batch
from dist_dignn.models.config import ModelConfig
from dist_dignn.models.heads import LinearHead
from dist_dignn.models.spec import IMPLICIT_RATES, ModelSpec, Shape, implicit_group
from dist_dignn.models.stack import Block, Stack
from dist_dignn.nn.dropout import NodeDropout
from dist_dignn.nn.linear import FeatureLinear
from dist_dignn.nn.ops.nonlinear import IterationLog, fixed_point
from dist_dignn.nn.ops.propagation import propagate
from dist_dignn.solvers.fixed_point import FixedPoint

KAPPA = 0.95
"""The bound on ``‖W‖_∞ λ(Â)``, and so on the rate at which the iteration contracts."""
ITERATIONS = 300


def project_rows(matrix: Tensor, radius: float) -> Tensor:
    """The nearest matrix whose rows have a 1-norm of at most ``radius``: all of a row's entries shrink by as much."""
    sizes = matrix.abs().sort(dim=1, descending=True).values
    counts = torch.arange(1, matrix.shape[1] + 1, device=matrix.device)
    shrinkage = ((sizes.cumsum(1) - radius) / counts).amax(1, keepdim=True).clamp(min=0)
    return matrix.sign() * (matrix.abs() - shrinkage).clamp(min=0)


class Ignn(Stack):
    def __init__(self, config: ModelConfig, shape: Shape) -> None:
        super().__init__()
        self.width = config.hidden
        self._config = config
        self.solves = IterationLog()
        self.input_dropout = NodeDropout(config.dropout, "input")
        self.embed = FeatureLinear(shape.features, config.hidden)
        self.implicit = nn.Linear(config.hidden, config.hidden, bias=False)
        self.head = LinearHead(config.hidden, shape.outputs, config.dropout)
        # Starting near the identity, each channel spreads over the graph at once. From a random W little would.
        with torch.no_grad():
            self.implicit.weight.mul_(0.1).add_(torch.eye(config.hidden))
        self.constrain()

    @torch.no_grad()
    def constrain(self) -> None:
        self.implicit.weight.copy_(project_rows(self.implicit.weight, KAPPA))

    def equilibrium(self, x: Tensor, batch: Batch) -> Tensor:
        if (cut := batch.graph.boundary) is None:
            return self._iterate(x, batch.graph)
        visit = cut.visit(x)
        scale = torch.rsqrt(cut.degree + 1)[:, None]
        held = scale * cut.kernels.aggregate(cut.csr, cut.weight, visit.read())
        z = self._iterate(x + self.implicit(held), replace(batch.graph, boundary=None))
        visit.write(scale * z)
        return z

    def _iterate(self, x: Tensor, graph: LocalGraph) -> Tensor:
        config = self._config

        def step(z: Tensor) -> Tensor:
            return (self.implicit(propagate(graph, z)) + x).relu()

        method = "anderson" if config.fixed_point == "auto" else config.fixed_point
        rule = FixedPoint(method, config.tol, config.iterations or ITERATIONS)
        unrolled = config.gradient_iterations if config.gradient == "phantom" else None
        return fixed_point(step, torch.zeros_like(x), rule, unrolled, graph.halo.group, self.solves)

    def blocks(self) -> list[Block]:
        return [
            Block(
                before=lambda h, batch: self.embed(self.input_dropout(batch.features, batch), batch),
                mixer=lambda x, batch, tiling: partial(self.equilibrium, batch=batch),
                after=lambda z, h, batch: F.normalize(z),
                hops=math.inf,
                channelwise=False,
            )
        ]

    def solves_ended(self) -> bool:
        return self.solves.read()


SPEC = ModelSpec(
    build=Ignn,
    settings=IMPLICIT_RATES | {"tol", "fixed_point", "iterations", "gradient", "gradient_iterations"},
    parameter_groups=implicit_group,
    edge_features="messages",
)
