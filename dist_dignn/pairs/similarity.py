"""Collaborative filtering: how alike one end of a pair is to the neighbors of the other."""

import numpy as np

from dist_dignn.jit import cached_njit
from dist_dignn.pairs.adjacency import Adjacency
from dist_dignn.pairs.paths import HUB

GAINS = (1, 30, 300, 30, 1000, 30)
"""Of the columns that ``_compare`` begins with. Above the inverse of its gain, a feature is a logarithm."""
WEIGHTED_GAIN = 100


def similarity_width(weights: int) -> int:
    return 2 * (len(GAINS) + weights)


def similarities(graph: Adjacency, ends: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Compare a user with the users of an item, and the item with the items of the user.

    Args:
        ends: (2, pairs).
        weights: (entries, columns). Each column gives one more sum of cosines, in which the neighbors count by it.

    Returns:
        (pairs, ``similarity_width``) in float32.
    """
    gains = np.array([*GAINS, *[WEIGHTED_GAIN] * weights.shape[1]])
    found = [
        _compare(graph.offsets, graph.neighbors, weights, own, other, np.argsort(own, kind="stable"))
        for own, other in (ends, ends[::-1])
    ]
    return np.hstack([np.log1p((columns * gains).astype(np.float32)) for columns in found])


@cached_njit(nogil=True)
def _compare(
    offsets: np.ndarray,
    neighbors: np.ndarray,
    weights: np.ndarray,
    own: np.ndarray,
    other: np.ndarray,
    order: np.ndarray,
) -> np.ndarray:
    """Sum up the cosines between the row of A of ``own`` and those of the neighbors of ``other``.

    The columns are the number of those that are not zero; their sum, the sum of their squares, and the largest; the sum
    in which a common neighbor counts by 1 / degree; and the sum without each one's first common neighbor. Hubs are no
    common neighbors, and their neighbors are not compared.
    """
    nodes = len(offsets) - 1
    found = np.zeros((len(order), len(GAINS) + weights.shape[1]))
    # What is known of a node holds only while its stamp is the current one.
    stamps = np.full(nodes, -1, np.int32)
    common = np.empty((nodes, 2))
    current = -1
    for pair in order:
        if own[pair] != current:
            current = own[pair]
            for middle in neighbors[offsets[current] : offsets[current + 1]]:
                degree = offsets[middle + 1] - offsets[middle]
                if degree > HUB:
                    continue
                for node in neighbors[offsets[middle] : offsets[middle + 1]]:
                    if stamps[node] != current:
                        stamps[node] = current
                        common[node, 0] = 0
                        common[node, 1] = 0
                    common[node, 0] += 1
                    common[node, 1] += 1 / degree
            stamps[current] = -1
        if offsets[other[pair] + 1] - offsets[other[pair]] > HUB:
            continue
        own_degree = offsets[current + 1] - offsets[current]
        sums = found[pair]
        for entry in range(offsets[other[pair]], offsets[other[pair] + 1]):
            node = neighbors[entry]
            if stamps[node] != current:
                continue
            scale = 1 / np.sqrt(own_degree * (offsets[node + 1] - offsets[node]))
            cosine = common[node, 0] * scale
            sums[0] += 1
            sums[1] += cosine
            sums[2] += cosine * cosine
            sums[3] = max(sums[3], cosine)
            sums[4] += common[node, 1] * scale
            sums[5] += cosine - scale
            for column in range(weights.shape[1]):
                sums[len(GAINS) + column] += cosine * weights[entry, column]
    return found
