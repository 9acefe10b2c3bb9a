"""Road-like graphs."""

import numpy as np
import torch
from torch_geometric.data import Data

from dist_dignn.graph import roads


def road_map(nodes, seed=0):
    places, edges = roads.road_map(nodes, np.random.default_rng(seed))
    return places, torch.from_numpy(edges).long()


def road_edges(nodes):
    return road_map(nodes)[1]


def road_data(nodes, seed=0):
    """A node's class is its quarter of the map, and its features are noise. A tenth of the nodes train."""
    places, edge_index = road_map(nodes, seed)
    x, part = torch.randn(nodes, 16, generator=torch.Generator().manual_seed(seed)), torch.arange(nodes) % 10
    masks = {"train_mask": part == 0, "val_mask": part == 1, "test_mask": part > 1}
    return Data(x=x, y=torch.from_numpy((places > 0.5) @ [1, 2]), edge_index=edge_index, **masks)
