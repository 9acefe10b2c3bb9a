"""Road-like graphs."""

import numpy as np
import scipy.sparse
import torch
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import Delaunay
from torch_geometric.data import Data


def road_map(nodes, seed=0):
    """Random places, and the shortest network that joins them, with enough short cuts for a mean degree of 2.7."""
    rng = np.random.default_rng(seed)
    places = rng.random((nodes, 2))
    corners = Delaunay(places).simplices
    ends = np.unique(np.sort(np.stack([corners.ravel(), np.roll(corners, 1, 1).ravel()]), 0), axis=1)
    lengths = np.linalg.norm(places[ends[0]] - places[ends[1]], axis=1)
    tree = minimum_spanning_tree(scipy.sparse.csr_array((lengths, tuple(ends)), (nodes, nodes)))
    short = ends[:, lengths < np.quantile(lengths, 0.9)]
    others = short[:, tree[short[0], short[1]] == 0]
    edges = np.hstack([np.stack(tree.nonzero()), rng.permutation(others, axis=1)[:, : round(0.35 * nodes)]])
    return places, torch.from_numpy(np.hstack([edges, edges[::-1]])).long()


def road_edges(nodes):
    return road_map(nodes)[1]


def road_data(nodes, seed=0):
    """A node's class is its quarter of the map, and its features are noise. A tenth of the nodes train."""
    places, edge_index = road_map(nodes, seed)
    x, part = torch.randn(nodes, 16, generator=torch.Generator().manual_seed(seed)), torch.arange(nodes) % 10
    masks = {"train_mask": part == 0, "val_mask": part == 1, "test_mask": part > 1}
    return Data(x=x, y=torch.from_numpy((places > 0.5) @ [1, 2]), edge_index=edge_index, **masks)
