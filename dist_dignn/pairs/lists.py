"""From the scores of a source's candidates to its list."""

from dataclasses import dataclass

import numpy as np

from dist_dignn.graph.block import index_among_equals
from dist_dignn.graph.edge_rows import EdgeRows


@dataclass(frozen=True, eq=False)
class Shortlist:
    """The candidates of some sources.

    Attributes:
        indices: (pairs,), ascending: which of the sources each pair belongs to.
        pairs: Those of one source come in the order that decides ties.
        popular: (pairs,), whether the source gets the popular list.
        shares: (pairs,), the target's share of the edges, by which that list goes.
    """

    indices: np.ndarray
    pairs: EdgeRows
    popular: np.ndarray
    shares: np.ndarray

    def or_popular(self, scores: np.ndarray) -> np.ndarray:
        """``scores``, with the ``shares`` in their place where the popular list is due."""
        return np.where(self.popular, self.shares, scores)

    def best(self, scores: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the ``k`` highest ``scores`` of each source in their order, and their ranks from 1."""
        ranks = 1 + index_among_equals(self.indices)
        listed = ranks <= k
        return np.lexsort([-scores, self.indices])[listed], ranks[listed]
