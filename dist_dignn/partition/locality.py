"""An order of the nodes in which neighbors stand close together, so that a kernel finds them in the processor's cache.

Label propagation with a cap on a cluster's size (Meyerhenke, Sanders and Schulz, 2014). Like the streaming partitioner,
it holds one block of the store and a few numbers a node.
"""

import numpy as np

from dist_dignn.graph.store import GraphStore
from dist_dignn.jit import cached_njit
from dist_dignn.long_steps import with_progress

CLUSTER = 2**13
"""The most nodes in a cluster. At width 64 their rows take 2 MiB."""
MIN_NODES = 2**15
"""The rows of a smaller graph fit in the cache in any order."""
PASSES = 6


def clusters(store: GraphStore) -> np.ndarray | None:
    """The cluster of each node; or nothing, if the store's own order will do."""
    if store.info.nodes < MIN_NODES or store.info.graphs:
        return None
    labels = np.arange(store.info.nodes, dtype=np.int32)
    sizes = np.ones_like(labels)
    votes = np.zeros_like(labels)
    for _ in with_progress("Finding clusters", range(PASSES), PASSES):
        for first, block in store.blocks():
            _join_majority(first, block.offsets, block.neighbors, CLUSTER, labels, sizes, votes)
    return labels


@cached_njit(nogil=True)
def _join_majority(
    first: int,
    offsets: np.ndarray,
    neighbors: np.ndarray,
    cap: int,
    labels: np.ndarray,
    sizes: np.ndarray,
    votes: np.ndarray,
) -> None:
    for row in range(len(offsets) - 1):
        own = labels[first + row]
        theirs = labels[neighbors[offsets[row] : offsets[row + 1]]]
        best = own
        most = 0
        for label in theirs:
            votes[label] += 1
            if votes[label] > most and (sizes[label] < cap or label == own):
                best = label
                most = votes[label]
        votes[theirs] = 0
        sizes[own] -= 1
        sizes[best] += 1
        labels[first + row] = best
