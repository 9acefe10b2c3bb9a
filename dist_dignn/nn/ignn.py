"""IGNN (Gu et al., 2020): ``Z = ReLU(Â Z W + U X)``, with W kept small enough that this has one solution."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dist_dignn.config import Config
from dist_dignn.nn.base import LinearHead, Network
from dist_dignn.nn.batch import Batch
from dist_dignn.nn.dropout import NodeDropout
from dist_dignn.nn.linear import FeatureLinear
from dist_dignn.nn.nonlinear import IterationLog, fixed_point
from dist_dignn.nn.propagation import propagate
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


class Ignn(Network):
    def __init__(self, config: Config, features: int, outputs: int) -> None:
        super().__init__()
        self.width, self._config, self.solves = config.hidden, config, IterationLog()
        self.input_dropout = NodeDropout(config.dropout, "input")
        self.embed = FeatureLinear(features, config.hidden)
        self.implicit = nn.Linear(config.hidden, config.hidden, bias=False)
        self.head = LinearHead(config.hidden, outputs, config.dropout)
        # Starting near the identity, each channel spreads over the graph at once. From a random W little would.
        with torch.no_grad():
            self.implicit.weight.mul_(0.1).add_(torch.eye(config.hidden))
        self.constrain()

    @torch.no_grad()
    def constrain(self) -> None:
        self.implicit.weight.copy_(project_rows(self.implicit.weight, KAPPA))

    def equilibrium(self, x: Tensor, batch: Batch) -> Tensor:
        config = self._config

        def step(z: Tensor) -> Tensor:
            return (self.implicit(propagate(batch.graph, z)) + x).relu()

        method = "anderson" if config.fixed_point == "auto" else config.fixed_point
        rule = FixedPoint(method, config.tol, config.iterations or ITERATIONS)
        unrolled = config.gradient_iterations if config.gradient == "phantom" else None
        return fixed_point(step, torch.zeros_like(x), rule, unrolled, batch.group, self.solves)

    def represent(self, batch: Batch) -> Tensor:
        x = self.embed(self.input_dropout(batch.features, batch), batch)
        return F.normalize(self.equilibrium(x, batch)[: batch.outputs])
