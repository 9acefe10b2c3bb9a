"""Connected components and the two sides of a graph, by union-find. Only a number or two a node is held."""

from dataclasses import dataclass

import numpy as np

from dist_dignn.distributed import Group
from dist_dignn.distributed.arrays import count, least
from dist_dignn.graph.node_types import sides_of_relation
from dist_dignn.graph.store import NO_SIDE, SOURCE_SIDE, TARGET_SIDE, GraphStore
from dist_dignn.jit import cached_njit


def components(group: Group, nodes: int, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """(nodes,), the lowest node in each one's component of the graph of all workers' edges."""
    every = np.arange(nodes)
    parents = every.copy()
    while True:
        _unite(parents, sources, targets)
        own = _roots(parents, every)
        lowest = least(group, own)
        sources = np.flatnonzero(lowest != own)
        targets = lowest[sources]
        if not count(group, len(sources)):
            return lowest.astype(np.int32)


@dataclass(frozen=True, eq=False)
class Sides:
    """Of a bipartite graph.

    Attributes:
        of_nodes: (nodes,) int8.
        hold_across_components: Two-coloring tells users from items within a component, but not which color is which in
            another.
    """

    of_nodes: np.ndarray
    hold_across_components: bool

    @classmethod
    def find(cls, store: GraphStore, positions: np.ndarray, joined: int) -> "Sides | None":
        """Those of the import; or of any graph that has cycles, and none of odd length. It joins so many pairs."""
        if store.info.relation is not None:
            sides = sides_of_relation(store)
            return cls(sides, True) if (sides == TARGET_SIDE).any() else None
        if (stored := store.types()) is not None:
            return cls(stored, True)
        nodes = store.info.nodes
        # In the double cover, a node's two copies are joined only by a cycle of odd length.
        cover = np.arange(2 * nodes)
        is_source, is_target, has_edge = np.zeros((3, nodes), bool)
        for piece in store.edge_pieces():
            is_source[piece.sources] = True
            is_target[piece.targets] = True
            ends = np.stack([piece.sources, piece.targets])[:, piece.sources != piece.targets]
            has_edge[ends] = True
            first, second = np.ascontiguousarray(positions[ends])
            _unite(cover, first, second + nodes)
            _unite(cover, second, first + nodes)
            if (_roots(cover, first) == _roots(cover, first + nodes)).any():
                return None
        if joined <= np.count_nonzero(has_edge):
            return None
        one_way = not store.info.symmetric and not (is_source & is_target).any()
        if not one_way:
            is_source = _roots(cover, positions) < _roots(cover, positions + nodes)
        return cls(np.select([~has_edge, is_source], [NO_SIDE, SOURCE_SIDE], TARGET_SIDE).astype(np.int8), one_way)


def linked_nodes(store: GraphStore) -> np.ndarray:
    """Those that a link may have as an end. In a graph with a schema, they are of the relation's types."""
    if store.info.relation is None:
        return np.arange(store.info.nodes)
    return np.flatnonzero(sides_of_relation(store) != NO_SIDE)


def possible_pairs(nodes: int, sides: Sides | None) -> int:
    """The number of pairs that could be joined."""
    if sides is None:
        return nodes * (nodes - 1) // 2
    return int((sides.of_nodes == SOURCE_SIDE).sum()) * int((sides.of_nodes == TARGET_SIDE).sum())


@cached_njit(nogil=True)
def _root(parents: np.ndarray, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@cached_njit(nogil=True)
def _roots(parents: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    return np.array([_root(parents, node) for node in nodes], np.int64)


@cached_njit(nogil=True)
def _unite(parents: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> None:
    """The root of a set is its lowest node."""
    for edge in range(len(sources)):
        first = _root(parents, sources[edge])
        second = _root(parents, targets[edge])
        parents[max(first, second)] = min(first, second)
