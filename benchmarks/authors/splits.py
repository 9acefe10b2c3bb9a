"""The splits that the authors' programs draw. Both papers seed them alike, and so have the same folds."""

import numpy as np
import torch
from sklearn.model_selection import StratifiedKFold

SEED = 42


def with_node_splits(data):
    """Ten permutations of the labelled nodes by NumPy's legacy generator, each cut 50/25/25."""
    labelled, generator = np.flatnonzero(data.y >= 0), np.random.RandomState(SEED)
    half, quarter = len(labelled) // 2, len(labelled) // 4
    masks = torch.zeros(3, len(data.y), 10, dtype=torch.bool)
    for split in range(10):
        for mask, nodes in zip(masks, np.split(generator.permutation(labelled), [half, half + quarter]), strict=True):
            mask[nodes, split] = True
    data.train_mask, data.val_mask, data.test_mask = masks
    return data


def graph_folds(labels, batch_size: int) -> list[tuple[list[np.ndarray], np.ndarray]]:
    """Each fold's training batches, which no epoch reshuffles, and its test graphs.

    The folds are stratified by the labels in the file's order, but pick from the shuffled graphs. So they are random.
    PTC's first then has the classes 169 to 140 and 23 to 12, as the first epoch in the log of DIGNN's authors shows.
    """
    shuffled = torch.randperm(len(labels), generator=torch.Generator().manual_seed(SEED)).numpy()
    return [
        (np.split(shuffled[train], range(batch_size, len(train), batch_size)), shuffled[test])
        for train, test in StratifiedKFold(10, shuffle=True, random_state=SEED).split(labels, labels)
    ]
