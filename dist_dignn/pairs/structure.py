"""What the visible edges, and the nodes' features along them, say of any pair of nodes."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components

from dist_dignn.pairs import paths
from dist_dignn.pairs.adjacency import IN, OUT, Adjacency
from dist_dignn.pairs.signatures import COSINES, RANGES, Signatures

SMALL_COSINE = 0.05
SMALL_CHANCE = 0.01
SMALL_LENGTH = 1e-3
"""Above these, a feature is the logarithm of its quantity."""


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
        self,
        graph: Adjacency,
        signs: np.ndarray,
        attributes: np.ndarray | None,
        directed: bool,
        device: torch.device,
        backend: str,
    ) -> None:
        """``signs`` are the random signatures, (nodes, width). ``attributes`` are diffused as they are.

        Both are diffused on ``device``, by the kernels of ``backend``.
        """
        diffused = partial(Signatures.diffused, graph, device=device, backend=backend)
        width = signs.shape[1]
        self.graph = graph
        self._directed = directed
        self._signatures = diffused(signs, own=False)
        self.attributes = None if attributes is None else diffused(attributes, own=True)
        matrix = graph.matrix()
        degrees = graph.degrees
        nodes = np.arange(graph.nodes)
        self._components = connected_components(matrix, directed=False)[1]
        sizes = [degrees, matrix @ degrees / np.maximum(degrees, 1), np.bincount(self._components)[self._components]]
        sizes += [graph.matrix((graph.directions & way) // way).sum(1) for way in (OUT, IN) if directed]
        columns = [*np.log1p(sizes), degrees == 0, np.log(self._signatures.lengths / width**0.5 + SMALL_LENGTH)]
        # How like its own neighbors a node is: by random signatures, that is its clustering.
        columns += [some.cosines(nodes, nodes)[:, 1] for some in (self._signatures, self.attributes) if some]
        columns += [np.log1p(self.attributes.lengths[:, 0])] if self.attributes else []
        self._of_nodes = np.column_stack(columns).astype(np.float32)

    def describe(self, sources: np.ndarray, targets: np.ndarray, swapped: np.ndarray) -> PairFeatures:
        """The ends of the ``swapped`` pairs change places."""
        counts = paths.count_paths(self.graph, sources, targets)
        degrees = self.graph.degrees
        found = counts.astype(np.float32)
        ends = np.where(swapped, [targets, sources], [sources, targets])
        columns = [
            *(self._of_nodes[end] for end in ends),
            np.log1p(found[:, [paths.COMMON, paths.ADAMIC_ADAR, paths.THREE_HOPS]]),
            np.log1p(found[:, [paths.TWO_STEPS, paths.THREE_STEPS]] / SMALL_CHANCE),
            np.sqrt(found[:, [paths.COMMON]] / np.sqrt(np.maximum(degrees[sources] * degrees[targets], 1))[:, None]),
            (self._components[sources] == self._components[targets])[:, None],
            np.arcsinh(self._signatures.cosines(sources, targets) / SMALL_COSINE),
        ]
        if self._directed:
            columns.append(np.log1p(found[:, paths.DIRECTED :]))
        if self.attributes:
            cosines = self.attributes.cosines(sources, targets)
            (a, b) = self.attributes.lengths[ends, :1]
            squared_distance = np.maximum(a * a + b * b - 2 * a * b * cosines[:, :1], 0)
            columns += [np.arcsinh(cosines / SMALL_COSINE), np.log(squared_distance + SMALL_LENGTH)]
        return PairFeatures(np.concatenate(columns, 1, dtype=np.float32), ends, counts)
