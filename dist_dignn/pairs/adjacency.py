"""The edges that a pair may be judged by, as one undirected graph that remembers their directions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse

OUT = 1
IN = 2
"""The bits of an entry's direction, as seen from its row."""


@dataclass(frozen=True, eq=False)
class Adjacency:
    offsets: np.ndarray
    """int64."""
    neighbors: np.ndarray
    """int32, ascending in each row, without the node itself."""
    directions: np.ndarray
    """int8."""
    ignored: int = 0
    """Isolated nodes that must not count in the mean degree, by which a solver is chosen."""

    @classmethod
    def of(cls, nodes: int, sources: np.ndarray, targets: np.ndarray) -> "Adjacency":
        kept = sources != targets
        ends = sources[kept], targets[kept]
        forward = scipy.sparse.csr_array((np.ones(len(ends[0]), bool), ends), (nodes, nodes)).astype(np.int8)
        both = (OUT * forward + IN * forward.T).tocsr()
        both.sort_indices()
        return cls(both.indptr.astype(np.int64), both.indices.astype(np.int32), both.data)

    @property
    def nodes(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def degrees(self) -> np.ndarray:
        return np.diff(self.offsets)

    def renumbered(self, order: np.ndarray) -> "Adjacency":
        """Node ``order[k]`` becomes node k."""
        moved = self.matrix(self.directions)[order][:, order]
        moved.sort_indices()
        return Adjacency(moved.indptr.astype(np.int64), moved.indices.astype(np.int32), moved.data)

    def matrix(self, values: np.ndarray | None = None) -> scipy.sparse.csr_array:
        values = np.ones(len(self.neighbors)) if values is None else values
        return scipy.sparse.csr_array((values, self.neighbors, self.offsets), (self.nodes, self.nodes))
