"""A set of graphs is shared out graph by graph, so that no edge is cut."""

import numpy as np

from dist_dignn.graph.store import GraphStore


def whole_graphs(store: GraphStore, parts: int) -> np.ndarray:
    """The part of each node. The graphs are dealt by size, back and forth."""
    members = store.members()
    sizes = np.zeros(store.info.graphs)
    for first, block in store.blocks():
        sizes += np.bincount(members[first : first + len(block)], block.degrees + 1, len(sizes))
    rounds, indices = np.divmod(np.argsort(np.argsort(-sizes, kind="stable")), parts)
    return np.where(rounds % 2, parts - 1 - indices, indices)[members]
