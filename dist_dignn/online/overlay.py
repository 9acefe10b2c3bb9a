"""The stored graph with a request's changes on top. It copies only the rows that are read."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse

from dist_dignn.graph.block import Matrix, NodeBlock, offsets_of
from dist_dignn.graph.edge_rows import EdgeRows
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.scaling import scaled
from dist_dignn.graph.store import GraphStore
from dist_dignn.ingest.importer import DEGREE
from dist_dignn.loaders.shard_edges import ShardEdges
from dist_dignn.online.changes import Changes
from dist_dignn.pairs.keys import among, index_in

MAX_LISTED = 2**14


@dataclass(frozen=True, eq=False)
class StoredGraph:
    """A store's arrays, mapped from temporary files.

    Attributes:
        trained: The manifest of the model's graph.
        edges: If the model reads their features or their relations.
    """

    info: GraphInfo
    trained: GraphInfo
    block: NodeBlock
    edges: ShardEdges | None

    @classmethod
    def of(cls, store: GraphStore, trained: GraphInfo, reads_edge_table: bool) -> "StoredGraph":
        block = NodeBlock.join(block for _, block in store.blocks())
        edges = None
        if reads_edge_table or store.info.relations:
            edges = ShardEdges.of(store.edge_pieces(), store.info, block, np.arange(len(block)))
        return cls(store.info, trained, block, edges)

    @cached_property
    def degrees(self) -> np.ndarray:
        return np.maximum(self.block.degrees, np.diff(self.outgoing.indptr))

    @cached_property
    def adjacency(self) -> scipy.sparse.csr_array:
        block = self.block
        weights = np.ones(len(block.neighbors), np.float32) if block.weights is None else block.weights
        return scipy.sparse.csr_array((weights, block.neighbors, block.offsets), (len(block),) * 2)

    @cached_property
    def outgoing(self) -> scipy.sparse.csr_array:
        """A row for each node, with the nodes that it sends to."""
        return self.adjacency if self.info.symmetric else self.adjacency.T.tocsr()

    @cached_property
    def weighted_degrees(self) -> np.ndarray:
        return self.adjacency.sum(1)


class Overlay:
    def __init__(self, stored: StoredGraph, changes: Changes) -> None:
        self.stored = stored
        self.changes = changes
        self.nodes = changes.nodes
        self.edges = self._joined_edges()
        ends = self.edges.targets, self.edges.sources
        weights = np.ones(len(self.edges), np.float32) if self.edges.weights is None else self.edges.weights
        both_ways = (ends[0] != ends[1]) & stored.info.symmetric
        self._rows = np.concatenate([ends[0], ends[1][both_ways]]).astype(np.int64)
        self._columns = np.concatenate([ends[1], ends[0][both_ways]]).astype(np.int64)
        self._weights = np.concatenate([weights, weights[both_ways]])

    def _joined_edges(self) -> EdgeRows:
        """As the store's edge table would have them."""
        info = self.stored.trained
        width = 0 if self.stored.edges is None else self.stored.edges.features.shape[1]
        starts = offsets_of(np.array([relation.features for relation in info.relations] or [0]))
        pieces = []
        for number, rows in self.changes.edges or [(0, EdgeRows.plain(np.empty(0), np.empty(0)))]:
            features = np.zeros((len(rows), width), np.float32)
            features[:, starts[number] : starts[number] + rows.features.shape[1]] = rows.features[:, :width]
            relations = np.full(len(rows), number, np.int16)
            pieces.append(replace(rows, features=features, times=None, relations=relations))
        return EdgeRows.join(pieces)

    @property
    def touched(self) -> np.ndarray:
        """The nodes whose own features or edges have changed."""
        return np.unique(np.concatenate([self.changes.described, self._rows, self._columns]))

    def stored_degrees(self, nodes: np.ndarray) -> np.ndarray:
        """Of a directed graph, the larger of the two."""
        return self.stored.degrees.take(nodes, mode="clip") * (nodes < self.changes.first_new)

    def _stored_rows(self, matrix: scipy.sparse.csr_array, nodes: np.ndarray) -> scipy.sparse.csr_array:
        old = nodes < self.changes.first_new
        taken = matrix[nodes[old]]
        sizes = np.zeros(len(nodes), np.int64)
        sizes[old] = np.diff(taken.indptr)
        return scipy.sparse.csr_array((taken.data, taken.indices, offsets_of(sizes)), (len(nodes), self.nodes))

    def rows(
        self, nodes: np.ndarray, *, outgoing: bool = False
    ) -> tuple[scipy.sparse.csr_array, scipy.sparse.csr_array]:
        """The rows of A, or of its transpose, for ascending ``nodes``: as they were stored, and what has been added."""
        stored = self._stored_rows(self.stored.outgoing if outgoing else self.stored.adjacency, nodes)
        own, others = (self._columns, self._rows) if outgoing else (self._rows, self._columns)
        places = index_in(own, nodes)
        inside = places >= 0
        ends = places[inside], others[inside]
        added = scipy.sparse.csr_array((self._weights[inside], ends), stored.shape)
        if self.stored.block.weights is None and added.nnz:  # A repeat of an edge without a weight counts once.
            added.data[:] = 1
            added = added - added.multiply(stored)
        return stored, added

    def neighbors(self, nodes: np.ndarray) -> np.ndarray:
        """Those of ascending ``nodes`` in both directions, with repeats. Of a hub, only the first ``MAX_LISTED``."""
        stored = self.stored
        old = nodes[nodes < self.changes.first_new]
        found = [self._columns[among(self._rows, nodes)], self._rows[among(self._columns, nodes)]]
        for matrix in (stored.adjacency, stored.outgoing)[: 2 - stored.info.symmetric]:
            sizes = np.minimum(matrix.indptr[old + 1] - matrix.indptr[old], MAX_LISTED)
            before = offsets_of(sizes)
            found.append(matrix.indices[np.repeat(matrix.indptr[old] - before[:-1], sizes) + np.arange(before[-1])])
        return np.concatenate(found)

    def features(self, nodes: np.ndarray, degrees: np.ndarray) -> Matrix:
        """Of ascending ``nodes``, which have so many neighbors."""
        stored = self.stored.block.features
        info = self.stored.trained
        if info.encoding and [column.name for column in info.encoding.columns] == [DEGREE]:
            return scaled(info.encoding.columns[0], np.log1p(degrees)[:, None])
        old = np.minimum(nodes, self.changes.first_new - 1)
        features = stored[old]
        keeps = nodes < self.changes.first_new
        pieces = []
        for changed, rows in self._given_features():
            places = index_in(changed, nodes)
            pieces.append((places[places >= 0], rows[np.flatnonzero(places >= 0)]))
            keeps[places[places >= 0]] = False
        if keeps.all() or (info.featureless and not info.encoding):
            return features
        if isinstance(features, np.ndarray):
            features[~keeps] = 0
            for places, rows in pieces:
                features[places] = rows.toarray()
            return features
        features = scipy.sparse.diags_array(keeps.astype(np.float32)) @ features
        for places, rows in pieces:
            spread = np.ones(len(places), np.float32), (places, np.arange(len(places)))
            features += scipy.sparse.csr_array(spread, (len(nodes), len(places))) @ rows
        features.sum_duplicates()
        return features

    def _given_features(self) -> Iterator[tuple[np.ndarray, scipy.sparse.csr_array]]:
        """In the store's columns, where those of a node type follow its mark."""
        info = self.stored.trained
        starts = offsets_of(np.array([1 + kind.features for kind in info.node_types], np.int64))
        for table in self.changes.tables:
            own = scipy.sparse.csr_array(table.features)
            if info.node_types:
                marks = scipy.sparse.csr_array(np.ones((len(table.nodes), 1), np.float32))
                own = scipy.sparse.hstack([marks, own], "csr", np.float32)
                parts = own.data, own.indices + starts[table.node_type], own.indptr
                yield table.nodes, scipy.sparse.csr_array(parts, (len(table.nodes), info.features))
            elif own.shape[1]:
                yield table.nodes, own

    def edges_at(self, nodes: np.ndarray, rows: scipy.sparse.csr_array) -> ShardEdges | None:
        """The edge table's rows at ascending ``nodes``. Their entries are those of ``rows``, which are A's."""
        stored = self.stored
        if stored.edges is None:
            return None
        keys = np.repeat(np.arange(len(nodes)), np.diff(rows.indptr)) * self.nodes + rows.indices
        old = stored.edges.of_nodes(nodes)
        others = stored.block.neighbors.take(old.entries, mode="clip") if stored.info.entries else old.entries
        pieces = [(old, others, old.entries >= 0)]
        edges = self.edges
        for way, (near, far) in enumerate([(edges.targets, edges.sources), (edges.sources, edges.targets)]):
            places = index_in(near, nodes)
            own = np.flatnonzero(places >= 0)
            outgoing = np.full(len(own), bool(way) and stored.info.directed_rows)
            assert edges.relations is not None
            weights = np.ones(len(own), np.float32)
            new = ShardEdges(places[own], outgoing, own, own, edges.features[own], weights, edges.relations[own])
            pieces.append((new, far[own], (not way) | (stored.info.symmetric & (near[own] != far[own]))))
        found = [
            replace(own, entries=np.where(counted, np.searchsorted(keys, own.nodes * self.nodes + far), -1))
            for own, far, counted in pieces
        ]
        return ShardEdges(*map(np.concatenate, zip(*(vars(own).values() for own in found), strict=True)))
