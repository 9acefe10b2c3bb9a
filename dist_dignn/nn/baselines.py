"""The explicit models that the implicit ones are compared with."""

import torch
from torch import Tensor, nn

from dist_dignn.config import Config
from dist_dignn.nn.base import LinearHead, Network
from dist_dignn.nn.batch import Batch, Features
from dist_dignn.nn.dropout import NodeDropout
from dist_dignn.nn.encoders import LinkxEncoder
from dist_dignn.nn.linear import FeatureLinear
from dist_dignn.nn.one_hop import AdjacencyLinear
from dist_dignn.nn.propagation import propagate


class Mlp(Network):
    """``layers`` Linear maps with ReLU between them. It looks at no edge."""

    def __init__(self, config: Config, features: int, outputs: int, layers: int | None = None) -> None:
        super().__init__()
        self.width, hidden_layers = config.hidden, max((layers or config.layers or 2) - 1, 1)
        self.dropouts = nn.ModuleList(NodeDropout(config.dropout, f"layer {k}") for k in range(hidden_layers))
        self.linears = nn.ModuleList(
            FeatureLinear(self.width if k else features, self.width) for k in range(hidden_layers)
        )
        self.head = LinearHead(self.width, outputs, config.dropout)

    def layer(self, linear: FeatureLinear, x: Features, batch: Batch) -> Tensor:
        return linear(x, batch)

    def hidden(self, batch: Batch) -> Tensor:
        x = batch.features
        for dropout, linear in zip(self.dropouts, self.linears, strict=True):
            x = self.layer(linear, dropout(x, batch), batch).relu()  # type: ignore[arg-type]
        assert isinstance(x, Tensor)
        return x

    def represent(self, batch: Batch) -> Tensor:
        return self.hidden(batch)[: batch.outputs]


class Gcn(Mlp):
    """Kipf and Welling (2017). The last layer's Â comes before its Linear, with which it commutes."""

    def __init__(self, config: Config, features: int, outputs: int) -> None:
        super().__init__(config, features, outputs)
        self.last_dropout = NodeDropout(config.dropout, "last layer")
        self.head = LinearHead(self.width, outputs, 0)

    def layer(self, linear: FeatureLinear, x: Features, batch: Batch) -> Tensor:
        return propagate(batch.graph, linear(x, batch) - linear.bias) + linear.bias

    def represent(self, batch: Batch) -> Tensor:
        return propagate(batch.graph, self.last_dropout(self.hidden(batch), batch))[: batch.outputs]


class Appnp(Mlp):
    """Gasteiger et al. (2019): a two-layer MLP, and ``layers`` steps of ``z ← (1 − α) Â z + α h``."""

    def __init__(self, config: Config, features: int, outputs: int) -> None:
        super().__init__(config, features, outputs, layers=2)
        self._steps, self._alpha = config.layers or 10, config.alpha or 0.1
        self.last_dropout = NodeDropout(config.dropout, "last layer")
        self.head = LinearHead(self.width, outputs, 0)

    def represent(self, batch: Batch) -> Tensor:
        z = h = self.last_dropout(self.hidden(batch), batch)
        for _ in range(self._steps):
            z = torch.lerp(propagate(batch.graph, z), h, self._alpha)
        return z[: batch.outputs]


class Linkx(Network):
    """Lim et al. (2021): DIGNN's ``linkx`` encoder, and a head."""

    def __init__(self, config: Config, ids: Tensor, nodes: int, features: int, outputs: int) -> None:
        super().__init__()
        self.width = config.hidden
        self.adjacency = AdjacencyLinear(ids, nodes, config.hidden)
        self.encoder = LinkxEncoder(features, config.hidden, config.dropout)
        self.head = LinearHead(config.hidden, outputs, config.dropout)

    def represent(self, batch: Batch) -> Tensor:
        return self.encoder(batch, self.adjacency(batch))[: batch.outputs].relu()
