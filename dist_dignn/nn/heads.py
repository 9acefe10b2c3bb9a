"""Other ends for a model: a deep head, or one answer for each graph."""

import torch.nn.functional as F
from torch import Tensor, nn

from dist_dignn.config import Config
from dist_dignn.nn.base import LinearHead, Network
from dist_dignn.nn.batch import Batch
from dist_dignn.nn.dropout import NodeDropout
from dist_dignn.nn.linear import FeatureLinear
from dist_dignn.nn.models import diffusion_layer
from dist_dignn.nn.norm import GlobalBatchNorm

GRAPH_DROPOUT = 0.5


class ResidualHead(nn.Module):
    """The four-layer MLP of the DIGNN paper's PPI model."""

    def __init__(self, width: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.linears = nn.ModuleList(nn.Linear(width, width) for _ in range(3))
        self.batch_norms = nn.ModuleList(GlobalBatchNorm(width) for _ in self.linears)
        self.dropouts = nn.ModuleList(NodeDropout(dropout, f"residual {k}") for k in range(len(self.linears)))
        self.last = nn.Linear(width, outputs)

    def forward(self, z: Tensor, batch: Batch) -> Tensor:
        for linear, norm, dropout in zip(self.linears, self.batch_norms, self.dropouts, strict=True):
            z = z + dropout(norm(F.elu(linear(z)), batch), batch)
        return self.last(z)


class DeepHead(nn.Module):
    def __init__(self, width: int, outputs: int, layers: int, activation: type[nn.Module], dropout: float) -> None:
        super().__init__()
        self.layers, self.last = _stack(width, layers, activation), LinearHead(width, outputs, dropout)

    def forward(self, z: Tensor, batch: Batch) -> Tensor:
        return self.last(self.layers(z), batch)


class GraphDignnHead(DeepHead):
    """As in the authors' experiments, the dropout falls on the outputs themselves."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__(width, outputs, 3, nn.ReLU, GRAPH_DROPOUT)

    def forward(self, z: Tensor, batch: Batch) -> Tensor:
        return self.last.dropout(self.last.linear(self.layers(z)), batch)


def _stack(width: int, layers: int, activation: type[nn.Module]) -> nn.Sequential:
    return nn.Sequential(*(part for _ in range(layers) for part in (nn.Linear(width, width), activation())))


class Reheaded(Network):
    """``body`` with another head, which takes each node's embedding or, if ``pooled``, the sum of each graph's."""

    def __init__(self, body: Network, head: nn.Module, pooled: bool) -> None:
        super().__init__()
        body.head = nn.Identity()
        self.body, self.head, self.width, self.pooled = body, head, body.width, pooled

    def represent(self, batch: Batch) -> Tensor:
        z = self.body.represent(batch)
        if not self.pooled:
            return z
        assert batch.members is not None
        return z.new_zeros(batch.graphs, z.shape[1]).index_add(0, batch.members, z)

    def classify_rows(self, z: Tensor, batch: Batch) -> Tensor:
        return self.head(z, batch.first_nodes() if self.pooled else batch)

    def constrain(self) -> None:
        self.body.constrain()


class GraphDignn(Network):
    """DIGNN's model for graphs up to the pooling: an MLP, BatchNorm, the implicit layer, and three Linear + ReLU."""

    def __init__(self, config: Config, features: int) -> None:
        super().__init__()
        self.width, hidden = config.hidden, config.hidden
        self.embed = FeatureLinear(features, 64)
        self.before = nn.Sequential(nn.ReLU(), nn.Linear(64, hidden), nn.ReLU(), nn.Linear(hidden, hidden))
        self.dropout, self.norm = NodeDropout(config.dropout, "embedding"), GlobalBatchNorm(hidden)
        self.diffusion, self.after = diffusion_layer(config), _stack(hidden, 3, nn.ReLU)

    def represent(self, batch: Batch) -> Tensor:
        x = self.norm(self.dropout(self.before(self.embed(batch.features, batch)), batch), batch)
        return self.after(self.diffusion(x, batch.graph))
