"""A seeded road-like graph whose label needs a long range: it is the class of the nearest depot."""

from collections.abc import Iterator
from typing import Self

import numpy as np
import scipy.sparse
from pydantic import Field, model_validator

from dist_dignn.errors import InputError
from dist_dignn.graph.block import BLOCK_ELEMENTS, NodeBlock, distinct
from dist_dignn.graph.info import Cleaning
from dist_dignn.graph.splits import random_splits
from dist_dignn.graph.store import MAX_NODES, Graph
from dist_dignn.settings import Settings

ROADS_A_NODE = 1.35
"""As in real cities, whose mean degree is about 2.7."""
SHORT = 0.9
"""The share of the triangulation's edges that may be roads. The longest run along the map's rim."""
NODES_A_DEPOT = 300
NOISE = 0.01
"""In every feature, so that no two nodes are alike."""


class RoadRecipe(Settings):
    nodes: int = Field(ge=10, le=MAX_NODES)
    edges: int | None = None
    classes: int = Field(5, ge=2)
    features: int = Field(16, ge=1)
    seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.edges is not None and not self.nodes - 1 <= self.edges <= 2 * self.nodes:
            raise ValueError(f"Roads among {self.nodes} nodes need from {self.nodes - 1} to {2 * self.nodes} edges")
        if self.classes > min(self.features, self.nodes):
            raise ValueError("Every class needs a depot, and a feature that marks it. Ask for fewer classes")
        return self


def road_map(nodes: int, rng: np.random.Generator, edges: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return random points, and both directions of the edges of their minimum spanning tree and of some short cuts."""
    from scipy.sparse.csgraph import minimum_spanning_tree
    from scipy.spatial import Delaunay

    points = rng.random((nodes, 2))
    corners = Delaunay(points).simplices.astype(np.int64)
    low, high = np.sort(np.stack([corners.ravel(), np.roll(corners, 1, 1).ravel()]), 0)
    ends = np.stack(np.divmod(distinct(low * nodes + high), nodes))
    lengths = np.linalg.norm(points[ends[0]] - points[ends[1]], axis=1)
    tree = minimum_spanning_tree(scipy.sparse.csr_array((lengths, tuple(ends)), (nodes, nodes)))
    short = ends[:, lengths < np.quantile(lengths, SHORT)]
    others = short[:, tree[short[0], short[1]] == 0]
    cuts = round((ROADS_A_NODE - 1) * nodes) if edges is None else edges - nodes + 1
    if cuts > others.shape[1]:
        raise InputError(f"This map has room for {nodes - 1 + others.shape[1]} roads. Ask for fewer edges.")
    roads = np.hstack([np.stack(tree.nonzero()), rng.permutation(others, axis=1)[:, :cuts]])
    return points, np.hstack([roads, roads[::-1]])


def generate_roads(recipe: RoadRecipe, name: str = "roads") -> Graph:
    return Graph(name, _blocks(recipe), [str(label) for label in range(recipe.classes)], True, Cleaning())


def _blocks(recipe: RoadRecipe) -> Iterator[NodeBlock]:
    from scipy.sparse.csgraph import dijkstra

    rng = np.random.default_rng(recipe.seed)
    nodes = recipe.nodes
    roads = road_map(nodes, rng, recipe.edges)[1].astype(np.int32)
    links = scipy.sparse.csr_array((np.ones(roads.shape[1]), tuple(roads)), (nodes, nodes))
    # The points are in random order, so the first ones can be the depots.
    depots = max(recipe.classes, nodes // NODES_A_DEPOT)
    nearest = dijkstra(links, indices=np.arange(depots), min_only=True, return_predecessors=True)[2]
    labels = (nearest % recipe.classes).astype(np.int32)
    size = max(1, BLOCK_ELEMENTS // (recipe.features + 4))
    for first in range(0, nodes, size):
        rows = links[first : first + size]
        own = labels[first : first + size]
        features = np.float32(NOISE) * rng.standard_normal((len(own), recipe.features), np.float32)
        marked = np.arange(min(depots - first, len(own)))
        features[marked, own[marked]] += 1
        splits = random_splits(own, (recipe.seed, first + 1))
        yield NodeBlock(rows.indptr.astype(np.int64), rows.indices, None, features, own, splits)
