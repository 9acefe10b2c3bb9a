"""The rows of the edge table that start or end at a worker's nodes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse

from dist_dignn.distributed.relations import Terms
from dist_dignn.graph.block import NodeBlock, offsets_of
from dist_dignn.graph.edge_rows import EdgeRows
from dist_dignn.graph.info import GraphInfo


@dataclass(frozen=True, eq=False)
class ShardEdges:
    """An edge stands here once for each of its ends that the worker owns, node after node in the table's order."""

    nodes: np.ndarray
    """The row of the shard, ascending."""
    outgoing: np.ndarray
    """An undirected edge is incoming at both ends, however it was listed."""
    numbers: np.ndarray
    """The row of the table."""
    entries: np.ndarray
    """The entry of the shard's adjacency that it is part of; −1 for an outgoing edge of a directed graph."""
    features: np.ndarray
    weights: np.ndarray
    relations: np.ndarray

    @classmethod
    def of(cls, table: Iterable[EdgeRows], graph: GraphInfo, block: NodeBlock, ids: np.ndarray) -> "ShardEdges":
        """``ids`` are the global ones of the block's nodes, and then of its halo."""
        own = np.full(graph.nodes, -1, np.int32)
        first = 0
        pieces = []
        own[ids[: len(block)]] = np.arange(len(block))
        for rows in table:
            weights = np.ones(len(rows), np.float32) if rows.weights is None else rows.weights
            relations = np.zeros(len(rows), np.int16) if rows.relations is None else rows.relations
            for way, (near, far) in enumerate([(rows.targets, rows.sources), (rows.sources, rows.targets)]):
                mine = np.flatnonzero(own[near] >= 0)
                ends = own[near[mine]], far[mine], np.full(len(mine), bool(way))
                pieces.append((*ends, first + mine, rows.features[mine], weights[mine], relations[mine]))
            first += len(rows)
        columns = [np.concatenate(column) for column in zip(*pieces, strict=True)]
        order = np.argsort(columns[0], kind="stable")
        nodes, others, outgoing, numbers, *rest = (column[order] for column in columns)
        keys = np.repeat(np.arange(len(block)), block.degrees) * graph.nodes + ids[block.neighbors]
        entries = np.searchsorted(keys, nodes.astype(np.int64) * graph.nodes + others)
        counted = ~outgoing | (graph.symmetric & (ids[nodes] != others))
        return cls(nodes, outgoing & graph.directed_rows, numbers, np.where(counted, entries, -1), *rest)

    def __getitem__(self, indices: np.ndarray) -> "ShardEdges":
        return ShardEdges(*(column[indices] for column in vars(self).values()))

    def of_nodes(self, rows: np.ndarray) -> "ShardEdges":
        """Those of some rows of the shard, whose nodes are numbered by their index in ``rows``."""
        starts, ends = (np.searchsorted(self.nodes, rows.astype(self.nodes.dtype), side) for side in ("left", "right"))
        offsets = offsets_of(ends - starts)
        taken = self[np.repeat(starts - offsets[:-1], ends - starts) + np.arange(offsets[-1])]
        return replace(taken, nodes=np.repeat(np.arange(len(rows)), ends - starts))

    def summary(self, entries: int) -> np.ndarray:
        """For each entry, the mean features of its rows, and the logarithm of their number."""
        counted = np.flatnonzero(self.entries >= 0)
        members = scipy.sparse.csr_array(
            (np.ones(len(counted)), (self.entries[counted], counted)), (entries, len(self.entries))
        )
        counts = np.diff(members.indptr)[:, None]
        return np.hstack([members @ self.features / counts, np.log(counts)], dtype=np.float32)

    def terms(self, offsets: np.ndarray) -> Terms:
        """The relations of the entries of an adjacency with these ``offsets``."""
        counted = self.entries >= 0
        return Terms.of(self.entries[counted], (2 * self.relations + self.outgoing)[counted], offsets)

    def restricted(self, visible: np.ndarray, block: NodeBlock) -> tuple["ShardEdges", NodeBlock]:
        """With only the ``visible`` ones of these. An entry stays if one of its rows does, with their weight."""
        kept = self[visible]
        weights = np.bincount(kept.entries + 1, kept.weights, len(block.neighbors) + 1)[1:]
        before = offsets_of(stays := weights > 0)
        block = replace(
            block,
            offsets=before[block.offsets],
            neighbors=block.neighbors[stays],
            weights=None if block.weights is None else weights[stays].astype(np.float32),
        )
        return replace(kept, entries=np.where(kept.entries < 0, -1, before[kept.entries])), block
