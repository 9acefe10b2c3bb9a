"""The nodes' features as signatures, so that inner products tell how alike two nodes and their surroundings are."""

import numpy as np
import scipy.sparse

from dist_dignn.distributed.owners import Owners
from dist_dignn.graph.block import Matrix
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.store import GraphStore
from dist_dignn.pairs.signatures import random_signs


def feature_sums(store: GraphStore) -> np.ndarray:
    """(features, 3): the sum, the sum of squares and the number of nonzeros of each feature."""
    sums = np.zeros((3, store.info.features))
    for _, block in store.blocks():
        x = block.features.astype(np.float64)
        sums += [x.sum(0), (x * x).sum(0), (x != 0).sum(0)]
    return sums.T


def read_attributes(
    store: GraphStore, owners: Owners, trained: GraphInfo, sums: np.ndarray, width: int, random: np.random.Generator
) -> np.ndarray:
    """Dense features are standardized, and sparse ones weighed by their rarity. More than ``width`` are projected.

    Args:
        trained: The training graph, whose ``feature_sums`` are ``sums``. Any graph is scaled as that one was.

    Returns:
        (owned, at most ``width``) float32.
    """
    nodes = trained.nodes
    features = trained.features
    sums = sums.T
    mean = sums[0] / nodes
    present = sums[2]
    spread = np.sqrt(np.maximum(sums[1] / nodes - mean**2, 0))
    typical = np.sqrt(sums[1] / np.maximum(present, 1))
    projection = random_signs(np.arange(features), features, width, random) / width**0.5 if features > width else None

    def weighed(x: Matrix) -> Matrix:
        if not trained.sparse_features:
            x = x if isinstance(x, np.ndarray) else x.toarray()
            return (x - mean) / np.where(spread > 1e-6 * abs(mean), spread, np.inf) / features**0.5
        rarity = np.log((nodes + 1) / np.maximum(present, 1)) / np.where(present > 0, typical, 1)
        return x @ scipy.sparse.diags_array(rarity)

    attributes = np.empty((len(owners.ids), min(features, width)), np.float32)
    for first, block in store.blocks():
        own = np.flatnonzero(owners.owns(first + np.arange(len(block))))
        x = weighed(block.features[own])
        # In float64, since the rounding of a product depends on how many rows it has.
        x = x if projection is None else x.astype(np.float64) @ projection
        attributes[owners.rows[first + own]] = x if isinstance(x, np.ndarray) else x.toarray()
    return attributes
