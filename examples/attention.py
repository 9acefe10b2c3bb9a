"""A model of PyG's own convolutions, which trains exactly on any number of workers.

dist-dignn train demo --model examples.attention:SageGat --workers 2 --out runs/attention
"""

from typing import Any

from torch import Tensor, nn
from torch_geometric.nn import GATConv, SAGEConv

from dist_dignn.nn import BatchNorm, FeatureLinear, WorkerGraph

HEADS = 2


class SageGat(nn.Module):
    """GraphSAGE and then GAT, each with a residual connection."""

    sparse_features = True

    def __init__(self, features: int, outputs: int, settings: Any) -> None:
        super().__init__()
        hidden = settings.hidden
        self.dropout = settings.dropout
        self.embed = FeatureLinear(features, hidden)
        self.convs = nn.ModuleList([SAGEConv(hidden, hidden), GATConv(hidden, hidden, HEADS, concat=False)])
        self.norms = nn.ModuleList(BatchNorm(hidden) for _ in self.convs)
        self.head = nn.Linear(hidden, outputs)

    def forward(self, x: Tensor, graph: WorkerGraph) -> Tensor:
        x = self.embed(graph.dropout(x, self.dropout), graph)
        for conv, norm in zip(self.convs, self.norms, strict=True):
            # The sources of this worker's edges are its own nodes and their halo; the targets are its own.
            messages = conv((graph.with_halo(x), x), graph.edge_index)
            x = x + graph.dropout(norm(messages, graph).relu(), self.dropout)
        return self.head(x)
