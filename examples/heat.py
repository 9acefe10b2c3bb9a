"""A model with a Laplacian of its own: a heat kernel on learned coordinates.

dist-dignn train demo --model examples.heat:Heat --workers 2 --out runs/heat
"""

from typing import Any

from torch import Tensor, nn

from dist_dignn.nn import WorkerGraph, diffuse


class Heat(nn.Module):
    """``W_ij = A_ij exp(−‖c_i − c_j‖²)`` and ``χ_i = D_i``, with four coordinates c for each node."""

    def __init__(self, features: int, outputs: int, settings: Any) -> None:
        super().__init__()
        self.mu = settings.mu
        self.dropout = settings.dropout
        self.embed = nn.Linear(features, settings.hidden)
        self.place = nn.Linear(settings.hidden, 4, bias=False)
        self.head = nn.Linear(settings.hidden, outputs)

    def forward(self, x: Tensor, graph: WorkerGraph) -> Tensor:
        x = self.embed(graph.dropout(x, self.dropout)).relu()
        at_target, at_source = graph.ends(self.place(x))
        weight = graph.edge_weight * (at_target - at_source).square().sum(1).neg().exp()
        z = diffuse(x, graph, weight, chi=graph.degree, mu=self.mu, symmetric=True)
        return self.head(graph.dropout(z, self.dropout))
