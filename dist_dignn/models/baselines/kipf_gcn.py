"""The network of Kipf and Welling (2017), whose last graph convolution gives the outputs."""

from functools import partial

from torch import Tensor

from dist_dignn.loaders.batch import Batch
from dist_dignn.models.baselines.mlp import Mlp
from dist_dignn.models.config import ModelConfig
from dist_dignn.models.heads import LinearHead
from dist_dignn.models.spec import ModelSpec, Shape
from dist_dignn.models.stack import Block, Mixer, Tiling
from dist_dignn.nn.dropout import NodeDropout
from dist_dignn.nn.ops.propagation import propagate


def _one_hop(m: Tensor, batch: Batch, tiling: Tiling) -> Mixer:
    return partial(propagate, batch.graph)


class Gcn(Mlp):
    """The last layer's Â comes before its Linear, with which it commutes."""

    def __init__(self, config: ModelConfig, shape: Shape) -> None:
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


SPEC = ModelSpec(build=Gcn, settings={"layers"}, search_space=lambda config: {"layers": [2, 3, 4]})
