"""Collaborative filtering: how alike one end of a pair is to the neighbors of the other."""

import numpy as np

from dist_dignn.jit import cached_njit
from dist_dignn.pairs.adjacency import HUB, Adjacency, Lists
from dist_dignn.pairs.paths import reach_two_hops

GAINS = (1, 30, 300, 30, 1000, 30)
"""Of the columns that ``_compare`` begins with. Above the inverse of its gain, a feature is a logarithm."""
WEIGHTED_GAIN = 100


def similarity_width(weights: int) -> int:
    return 2 * (len(GAINS) + weights)


def similarities(graph: Adjacency, ends: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Compare a user with the users of an item, and the item with the items of the user. A hub's are left out.

    Args:
        ends: (2, pairs).
        weights: (entries, columns). Each column gives one more sum of cosines, in which the neighbors count by it.

    Returns:
        (pairs, ``similarity_width``) in float32.
    """
    gains = np.array([*GAINS, *[WEIGHTED_GAIN] * weights.shape[1]])
    found = np.zeros((ends.shape[1], 2, len(gains)), np.float32)
    for way, (own, other) in enumerate((ends, ends[::-1])):
        compared = graph.degrees[other] <= HUB
        found[compared, way] = graph.compare(_compare, own[compared], other[compared], weights) * gains
    return np.log1p(found).reshape(len(found), 2 * len(gains))


@cached_njit(nogil=True)
def _compare(lists: Lists, own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Sum up the cosines between the row of A of ``own`` and those of the neighbors of ``other``.

    The columns are the number of those that are not zero; their sum, the sum of their squares, and the largest; the sum
    in which a common neighbor counts by 1 / degree; and the sum without each one's first common neighbor. Hubs are no
    common neighbors.
    """
    starts, degrees, neighbors, weights = lists
    found = np.zeros((len(own), len(GAINS) + weights.shape[1]))
    stamps = np.full(len(starts), -1, np.int32)
    common = np.empty((len(starts), 2))
    for pair, current in enumerate(own):
        if not pair or current != own[pair - 1]:
            reach_two_hops(lists, current, stamps, common)
            stamps[current] = -1
        sums = found[pair]
        for entry in range(starts[other[pair]], starts[other[pair]] + degrees[other[pair]]):
            node = neighbors[entry]
            if stamps[node] != current:
                continue
            scale = 1 / np.sqrt(degrees[current] * degrees[node])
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
