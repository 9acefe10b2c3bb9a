"""SEAL (Zhang and Chen, 2018) with PyG, for its speed alone: one hop, double-radius labels and a DGCNN.

Subgraphs are cut from a CSR matrix, since PyG's ``k_hop_subgraph`` reads every edge for each pair.
"""

import numpy as np
import scipy.sparse
import torch
from scipy.sparse.csgraph import dijkstra
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GCNConv, SortAggregation

WIDTH, KEPT, LABELS, BATCH = 32, 30, 1000, 256


def enclosing(adjacency: scipy.sparse.csr_array, source: int, target: int) -> Data:
    around = [adjacency.indices[adjacency.indptr[end] : adjacency.indptr[end + 1]] for end in (source, target)]
    nodes = np.concatenate([[source, target], np.setdiff1d(np.concatenate(around), [source, target])])
    inner = adjacency[nodes][:, nodes].tocoo()
    kept = inner.row + inner.col != 1
    rows, columns, size = inner.row[kept], inner.col[kept], len(nodes)

    def hops_from(end: int) -> np.ndarray:
        own = (rows != 1 - end) & (columns != 1 - end)
        return dijkstra(
            scipy.sparse.csr_array((np.ones(own.sum()), (rows[own], columns[own])), (size, size)), indices=end
        )

    a, b = hops_from(0), hops_from(1)
    reached = np.isfinite(a + b)
    half, odd = np.divmod(np.where(reached, a + b, 0), 2)
    labels = np.where(reached, 1 + np.minimum(a, b) + half * (half + odd - 1), 0).clip(max=LABELS - 1)
    labels[:2] = 1
    return Data(x=torch.from_numpy(labels).long(), edge_index=torch.from_numpy(np.stack([rows, columns])).long())


class Seal(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.labels, self.pool, channels = nn.Embedding(LABELS, WIDTH), SortAggregation(KEPT), 3 * WIDTH + 1
        self.convolutions = nn.ModuleList(GCNConv(WIDTH, width) for width in (WIDTH, WIDTH, WIDTH, 1))
        self.head = nn.Sequential(
            *(nn.Conv1d(1, 16, channels, channels), nn.ReLU(), nn.MaxPool1d(2), nn.Conv1d(16, 32, 5), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(32 * (KEPT // 2 - 4), 128), nn.ReLU(), nn.Linear(128, 1)),
        )

    def forward(self, batch: Batch) -> Tensor:
        layers = [self.labels(batch.x)]
        for convolution in self.convolutions:
            layers.append(convolution(layers[-1], batch.edge_index).tanh())
        return self.head(self.pool(torch.cat(layers[1:], 1), batch.batch)[:, None])

    @torch.no_grad()
    def score(self, adjacency: scipy.sparse.csr_array, pairs: np.ndarray) -> Tensor:
        chunks = (pairs[first : first + BATCH] for first in range(0, len(pairs), BATCH))
        return torch.cat([self(Batch.from_data_list([enclosing(adjacency, *p) for p in some])) for some in chunks])
