"""APPNP (Gasteiger et al., 2019): a two-layer MLP, and ``layers`` steps of ``z ← (1 − α) Â z + α h``."""

from functools import partial

import torch
from torch import Tensor

from dist_dignn.loaders.batch import Batch
from dist_dignn.models.baselines.mlp import Mlp
from dist_dignn.models.config import ModelConfig
from dist_dignn.models.heads import LinearHead
from dist_dignn.models.spec import ModelSpec, Shape
from dist_dignn.models.stack import Block
from dist_dignn.nn.dropout import NodeDropout
from dist_dignn.nn.ops.propagation import propagate


class Appnp(Mlp):
    def __init__(self, config: ModelConfig, shape: Shape) -> None:
        super().__init__(config, shape, layers=2)
        self._steps = config.layers or 10
        self._alpha = config.alpha or 0.1
        self.last_dropout = NodeDropout(config.dropout, "last layer")
        self.head = LinearHead(self.width, shape.outputs, 0)

    def _spread(self, batch: Batch, h: Tensor) -> Tensor:
        z = h
        for _ in range(self._steps):
            z = torch.lerp(propagate(batch.graph, z), h, self._alpha)
        return z

    def blocks(self) -> list[Block]:
        spread = Block(
            before=self.last_dropout, mixer=lambda m, batch, tiling: partial(self._spread, batch), hops=self._steps
        )
        return [*super().blocks(), spread]


SPEC = ModelSpec(
    build=Appnp,
    settings={"layers", "alpha"},
    search_space=lambda config: {"alpha": {"log_uniform": [0.01, 0.7]}},
)
