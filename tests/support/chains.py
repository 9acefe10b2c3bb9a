"""Chains whose class shows only in the features of their first node."""

import pyarrow.parquet
import torch
from torch_geometric.data import Data

import dist_dignn

LENGTH = 100
CHAIN_SETTINGS = {"model": "dignn", "encoder": "mlp", "mu": 1e-4, "dropout": 0, "hidden": 16, "epochs": 40}


def chain_data(count, seed):
    """Half of the chains train, and a quarter each validate and test; every part has as many of either class."""
    chain = torch.randperm(count, generator=torch.Generator().manual_seed(seed)).repeat_interleave(LENGTH)
    node, y, part = torch.arange(count * LENGTH), chain % 2, chain // 2 % 4
    x = torch.nn.functional.one_hot(y).float() * (node % LENGTH == 0)[:, None]
    later = node[node % LENGTH > 0]
    edges = torch.stack([later, later - 1])
    masks = {"train_mask": part < 2, "val_mask": part == 2, "test_mask": part == 3}
    return Data(x=x, y=y, edge_index=torch.cat([edges, edges.flip(0)], 1), **masks)


def far_half_accuracy(out, count, seed, **settings):
    data = chain_data(count, seed)
    dist_dignn.train(data, out=out, seed=seed, quiet=True, experiment="chains", threads=1, **settings)
    said = pyarrow.parquet.read_table(out / "model" / "predictions.parquet")["prediction"].to_numpy()
    far = data.test_mask & (torch.arange(data.num_nodes) % LENGTH >= LENGTH // 2)
    return (said == data.y.numpy())[far].mean()
