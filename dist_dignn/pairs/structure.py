"""What the visible edges, and the nodes' features along them, say of any pair of nodes."""

from typing import NamedTuple

import numpy as np

from dist_dignn.pairs import paths
from dist_dignn.pairs.adjacency import IN, OUT, Adjacency
from dist_dignn.pairs.signatures import COSINES, RANGES, Diffusion

SMALL_COSINE = 0.05
SMALL_CHANCE = 0.01
SMALL_LENGTH = 1e-3
"""Above these, a feature is the logarithm of its quantity."""
EMBEDDING = 256


class PairFeatures(NamedTuple):
    features: np.ndarray
    """float32, a row for each pair."""
    ends: np.ndarray
    """(2, pairs), in the order in which the features have them."""
    paths: np.ndarray


def structure_width(directed: bool, attributed: bool) -> int:
    of_each_end = 5 + RANGES + 2 * directed + 2 * attributed
    return 2 * of_each_end + 7 + COSINES + 4 * directed + (1 + COSINES) * attributed


class Structure:
    def __init__(
        self, graph: Adjacency, diffuse: Diffusion, signs: np.ndarray, attributes: np.ndarray | None, directed: bool
    ) -> None:
        """``signs`` are the random signatures, (owned, width). ``attributes`` are diffused as they are."""
        width = signs.shape[1]
        self.graph = graph
        self._directed = directed
        self._signatures = diffuse(signs, own=False)
        self.attributes = None if attributes is None else diffuse(attributes, own=True)
        self.components = graph.components()
        degrees = np.diff(graph.offsets)
        sizes = [degrees, graph.row_sums(graph.degrees[graph.neighbors]) / np.maximum(degrees, 1)]
        sizes += [np.bincount(self.components)[self.components[graph.owners.ids]]]
        sizes += [graph.row_sums((graph.directions & way) // way) for way in (OUT, IN) if directed]
        columns = [*np.log1p(sizes), degrees == 0, np.log(self._signatures.lengths / width**0.5 + SMALL_LENGTH)]
        # How like its own neighbors a node is: by random signatures, that is its clustering.
        columns += [some.own_cosines()[:, 1] for some in (self._signatures, self.attributes) if some]
        columns += [np.log1p(self.attributes.lengths[:, 0])] if self.attributes else []
        self._of_nodes = np.column_stack(columns).astype(np.float32)

    def positions(self) -> np.ndarray:
        """(owned, at most ``EMBEDDING``): nodes that are near each other in the graph get similar rows."""
        return self._signatures.rows[:, 1:, :EMBEDDING].sum(1)

    def describe(self, sources: np.ndarray, targets: np.ndarray, swapped: np.ndarray) -> PairFeatures:
        """Each worker gives any pairs, and all must call it. The ends of the ``swapped`` pairs change places."""
        fetch = self.graph.owners.fetch
        counts = paths.count_paths(self.graph, sources, targets)
        degrees = self.graph.degrees
        found = counts.astype(np.float32)
        ends = np.where(swapped, [targets, sources], [sources, targets])
        columns = [
            *fetch(self._of_nodes, ends),
            np.log1p(found[:, [paths.COMMON, paths.ADAMIC_ADAR, paths.THREE_HOPS]]),
            np.log1p(found[:, [paths.TWO_STEPS, paths.THREE_STEPS]] / SMALL_CHANCE),
            np.sqrt(found[:, [paths.COMMON]] / np.sqrt(np.maximum(degrees[sources] * degrees[targets], 1))[:, None]),
            (self.components[sources] == self.components[targets])[:, None],
            np.arcsinh(self._signatures.cosines(sources, targets) / SMALL_COSINE),
        ]
        if self._directed:
            columns.append(np.log1p(found[:, paths.DIRECTED :]))
        if self.attributes:
            cosines = self.attributes.cosines(sources, targets)
            (a, b) = fetch(self.attributes.lengths, ends)[:, :, :1]
            squared_distance = np.maximum(a * a + b * b - 2 * a * b * cosines[:, :1], 0)
            columns += [np.arcsinh(cosines / SMALL_COSINE), np.log(squared_distance + SMALL_LENGTH)]
        return PairFeatures(np.concatenate(columns, 1, dtype=np.float32), ends, counts)
