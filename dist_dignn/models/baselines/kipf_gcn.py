"""The network of Kipf and Welling (2017), whose last graph convolution gives the outputs."""

from dataclasses import replace
from functools import partial

from torch import Tensor

from dist_dignn.loaders.batch import Batch
from dist_dignn.models.baselines.mlp import Mlp
from dist_dignn.models.config import ModelConfig
from dist_dignn.models.heads import LinearHead
from dist_dignn.models.spec import ModelSpec, Shape
from dist_dignn.models.stack import Block, Mixer, Tiling
from dist_dignn.nn.dropout import NodeDropout
from dist_dignn.nn.linear import FeatureLinear
from dist_dignn.nn.ops.propagation import propagate


def _one_hop(m: Tensor, batch: Batch, tiling: Tiling) -> Mixer:
    return partial(propagate, batch.graph)


class Gcn(Mlp):
    """The last layer's Â commutes with its Linear, and the embedding is what that Linear would get after Â."""

    head: LinearHead

    def __init__(self, config: ModelConfig, shape: Shape) -> None:
        super().__init__(config, shape)
        self.last_dropout = NodeDropout(config.dropout, "last layer")
        self.head = LinearHead(self.width, shape.outputs, 0)

    def _layer(self, number: int) -> Block:
        linear = self.linears[number]
        assert isinstance(linear, FeatureLinear)
        return Block(
            before=lambda h, batch: linear.without_bias(self.inputs(number, h, batch), batch),
            mixer=_one_hop,
            after=lambda m, h, batch: m.add_(linear.bias).relu_(),
            hops=1,
            trims=True,
        )

    def blocks(self) -> list[Block]:
        last_hop = Block(mixer=_one_hop, hops=1, trims=True)
        return [*map(self._layer, range(len(self.linears))), Block(before=self.last_dropout), last_hop]

    def folded_head(self) -> tuple[Tensor, Tensor] | None:
        linear = self.head.linear
        return (linear.weight.T, linear.bias) if linear.out_features < self.width else None

    def forward(self, batch: Batch) -> Tensor:
        """Historical embeddings are kept at the width, so only without them does a narrower Linear go first."""
        if batch.graph.boundary or (folded := self.folded_head()) is None:
            return super().forward(batch)
        *earlier, last_hop = self.blocks()
        narrow_hop = replace(last_hop, before=lambda h, batch: h @ folded[0])
        return self.represent(batch, blocks=[*earlier, narrow_hop]) + folded[1]


SPEC = ModelSpec(build=Gcn, settings={"layers"}, search_space=lambda config: {"layers": [2, 3, 4]})
