"""Numbers that name pairs of nodes."""

import numpy as np

from dist_dignn.graph.edge_rows import EdgeRows
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.training_graph import Match

HASH_FACTOR = 0x2545F4914F6CDD1D
"""Odd, so that a product with it, which wraps around, loses no bit."""


class PairKeys:
    """The keys of one graph's pairs.

    Attributes:
        graph: That graph's manifest.
        trained: The model's graph. Any other comes with a ``match``.
        ordered: Whether an edge and its reverse are two pairs.
        order: The nodes in an order that follows their ids, and not their rows. It decides every tie and every draw.
        positions: Each node's index in ``order``.
    """

    def __init__(self, graph: GraphInfo, trained: GraphInfo, match: Match | None, *, ordered: bool) -> None:
        self.graph = graph
        self.trained = trained
        self.match = match
        self.ordered = ordered
        self.nodes = graph.nodes
        self.order = np.arange(self.nodes) if match is None else np.argsort(match.keys, kind="stable")
        self.positions = self.order if match is None else np.argsort(self.order)

    def directed(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """A key that tells an edge from its reverse."""
        return self.positions[sources] * self.nodes + self.positions[targets]

    def homes(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The end whose owner holds a pair's rows. Keys ascend with its position."""
        if self.ordered:
            return sources
        return np.where(self.positions[sources] < self.positions[targets], sources, targets)

    def of(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        homes = self.homes(sources, targets)
        return self.directed(homes, np.where(homes == sources, targets, sources))

    def hashes(self, edges: EdgeRows, *, ordered: bool) -> np.ndarray:
        """For each row, an int64 that is the same for the same pair in any graph."""
        ends = np.stack([edges.sources, edges.targets]).astype(np.int64)
        ends = ends if self.match is None else self.match.keys[ends]
        ends = ends if ordered else np.sort(ends, 0)
        return ends[0] * HASH_FACTOR + ends[1]


def index_in(keys: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    """Each key's index in ``ascending``, or −1 if it is not there."""
    if not len(ascending):
        return np.full(len(keys), -1)
    indices = np.searchsorted(ascending, keys).clip(max=len(ascending) - 1)
    return np.where(ascending[indices] == keys, indices, -1)


def among(keys: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    return index_in(keys, ascending) >= 0
