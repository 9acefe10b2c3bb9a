"""The graph convolutional network of Kipf and Welling (2017)."""

from dataclasses import replace
from functools import partial

from torch import Tensor

from dist_dignn.config import Plan
from dist_dignn.loaders.batch import Batch
from dist_dignn.models.baselines.mlp import Mlp
from dist_dignn.models.convolutions import baseline
from dist_dignn.models.heads import LinearHead
from dist_dignn.models.spec import Shape
from dist_dignn.models.stack import Block, Mixer, Stack, Tiling
from dist_dignn.nn.dropout import NodeDropout
from dist_dignn.nn.ops.propagation import propagate


def _one_hop(m: Tensor, batch: Batch, tiling: Tiling) -> Mixer:
    return partial(propagate, batch.graph)


class Gcn(Mlp):
    """The last layer's Â comes before its Linear, with which it commutes."""

    def __init__(self, config: Plan, shape: Shape) -> None:
        super().__init__(config, shape)
        self.last_dropout = NodeDropout(config.dropout, "last layer")
        self.head = LinearHead(self.width, shape.outputs, 0)

    def _layer(self, number: int) -> Block:
        bias = self.get_parameter(f"linears.{number}.bias")
        return Block(
            before=lambda h, batch: self.linear(number, h, batch) - bias,
            mixer=_one_hop,
            after=lambda m, h, batch: (m + bias).relu_(),
            hops=1,
        )

    def blocks(self) -> list[Block]:
        return [*map(self._layer, range(len(self.linears))), Block(before=self.last_dropout, mixer=_one_hop, hops=1)]


_STACKED = baseline("gcn")


def _build(config: Plan, shape: Shape) -> Stack:
    """With none of the later additions, it is the paper's own network, whose last convolution gives the classes."""
    plain = not (config.residual or config.label_inputs) and config.norm == "none"
    return Gcn(config, shape) if plain else _STACKED.build(config, shape)


SPEC = replace(_STACKED, build=_build)
