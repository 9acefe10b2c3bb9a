"""``layers`` Linear maps with ReLU between them. It looks at no edge."""

from functools import partial

from torch import Tensor, nn

from dist_dignn.loaders.batch import Batch, Features
from dist_dignn.models.config import ModelConfig
from dist_dignn.models.heads import LinearHead
from dist_dignn.models.spec import ModelSpec, Shape
from dist_dignn.models.stack import Block, Stack
from dist_dignn.nn.dropout import NodeDropout
from dist_dignn.nn.linear import FeatureLinear


class Mlp(Stack):
    def __init__(self, config: ModelConfig, shape: Shape, layers: int | None = None) -> None:
        super().__init__()
        self.width = config.hidden
        hidden_layers = range(max((layers or config.layers or 2) - 1, 1))
        self.dropouts = nn.ModuleList(NodeDropout(config.dropout, f"layer {k}") for k in hidden_layers)
        self.linears = nn.ModuleList(
            FeatureLinear(self.width if k else shape.features, self.width) for k in hidden_layers
        )
        self.head = LinearHead(self.width, shape.outputs, config.dropout)

    def inputs(self, layer: int, h: Tensor | None, batch: Batch) -> Features:
        return self.dropouts[layer](batch.features if h is None else h, batch)

    def linear(self, layer: int, h: Tensor | None, batch: Batch) -> Tensor:
        return self.linears[layer](self.inputs(layer, h, batch), batch)

    def blocks(self) -> list[Block]:
        return [
            Block(before=partial(self.linear, k), after=lambda m, h, batch: m.relu()) for k in range(len(self.linears))
        ]


SPEC = ModelSpec(
    build=Mlp,
    settings={"layers"},
    edge_features="messages",
    adds_relations=False,
    defaults=lambda request, graph: {"edge_features": False},
)
