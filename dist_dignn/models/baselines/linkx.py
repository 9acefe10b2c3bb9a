"""LINKX (Lim et al., 2021): its encoder, and a head."""

from dist_dignn.models.config import ModelConfig
from dist_dignn.models.encoders import LinkxEncoder, one_hop_block
from dist_dignn.models.heads import LinearHead
from dist_dignn.models.spec import ModelSpec, Shape
from dist_dignn.models.stack import Block, Stack
from dist_dignn.needs import Need
from dist_dignn.nn.one_hop import AdjacencyLinear


class Linkx(Stack):
    def __init__(self, config: ModelConfig, shape: Shape) -> None:
        super().__init__()
        self.width = config.hidden
        self.adjacency = AdjacencyLinear(shape.ids, shape.nodes, config.hidden)
        self.encoder = LinkxEncoder(shape.features, config.hidden, config.dropout)
        self.head = LinearHead(config.hidden, shape.outputs, config.dropout)

    def blocks(self) -> list[Block]:
        return [one_hop_block(self.adjacency, lambda a, batch: self.encoder(batch, a).relu())]


SPEC = ModelSpec(
    build=Linkx,
    encoders=("linkx",),
    own_encoder="linkx",
    needs=frozenset({Need.SHARED_NODES}),
    defaults=lambda request, graph: {"encoder": "linkx"},
)
