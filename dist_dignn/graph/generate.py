"""A seeded graph with skewed degrees, classes and communities. Memory follows the nodes; the edges go through disk."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from dist_dignn.graph.block import BLOCK_ELEMENTS, NodeBlock, offsets_of
from dist_dignn.graph.info import Cleaning
from dist_dignn.graph.splits import random_splits
from dist_dignn.graph.store import MAX_NODES, Graph
from dist_dignn.settings import Settings

COMMUNITY_SIZE = 5000
DEGREE_TAIL = 2.0
"""The Pareto index of the expected degrees."""
SIGNAL = 1.0
"""The distance of a class's mean from the origin, against noise of 1 a feature: features alone classify poorly."""
SATURATED = 0.02
"""When fewer draws than this give a new edge, the likely pairs are used up, and the rest are drawn uniformly."""


class Recipe(Settings):
    nodes: int = Field(ge=2, le=MAX_NODES)
    edges: int = Field(ge=0, description="Undirected edges, exactly this many.")
    classes: int = Field(5, ge=2)
    features: int = Field(16, ge=1)
    homophily: float = Field(0.7, ge=0, le=1, description="The chance that an edge stays in its class.")
    mixing: float = Field(0.02, ge=0, le=1, description="The chance that an edge ignores the communities.")
    communities: int | None = Field(None, ge=1)
    seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.edges > (most := self.nodes * (self.nodes - 1) // 2):
            raise ValueError(
                f"{self.nodes} nodes have room for at most {most} edges. Add nodes, or ask for fewer edges"
            )
        if self.community_count * self.classes > self.nodes:
            raise ValueError("Every community needs a node of every class. Add nodes, or ask for fewer of those")
        return self

    @property
    def community_count(self) -> int:
        return self.communities or max(1, self.nodes // max(COMMUNITY_SIZE, self.classes))


def generate(recipe: Recipe, name: str = "generated") -> Graph:
    return Graph(name, _blocks(recipe), [str(label) for label in range(recipe.classes)], True, Cleaning())


class _EdgeSpool:
    """An external sort of edges, kept on disk as keys ``row · nodes + column`` in one file for each span of rows."""

    def __init__(self, folder: Path, nodes: int, buckets: int) -> None:
        folder.mkdir()
        self.nodes = nodes
        self.span = -(-nodes // buckets)
        self._files = [folder / str(bucket) for bucket in range(-(-nodes // self.span))]
        for file in self._files:
            file.touch()

    def __len__(self) -> int:
        return len(self._files)

    def rows(self, bucket: int) -> range:
        return range(bucket * self.span, min((bucket + 1) * self.span, self.nodes))

    def add(self, rows: np.ndarray, columns: np.ndarray) -> None:
        keys = np.sort(rows.astype(np.int64) * self.nodes + columns)
        ends = np.searchsorted(keys, np.arange(1, len(self)) * self.span * self.nodes)
        for path, part in zip(self._files, np.split(keys, ends), strict=True):
            if len(part):
                with path.open("ab") as file:
                    part.tofile(file)

    def distinct(self, bucket: int) -> np.ndarray:
        """A bucket's keys in order, each once."""
        keys = np.fromfile(self._files[bucket], np.int64)
        keys.sort()
        return keys[np.diff(keys, prepend=-1) != 0]

    def edges(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.divmod(keys, self.nodes)


class _EdgeModel:
    """A degree-corrected block model. A *cell* is one class of one community.

    An edge that leaves its class goes to an adjacent one on a ring, so that edges are informative at low homophily too.
    """

    def __init__(self, recipe: Recipe, rng: np.random.Generator) -> None:
        self.recipe = recipe
        self.rng = rng
        # Positions list the nodes cell by cell. Ids are shuffled, so that their order gives no partitioner a hint.
        cells = recipe.community_count * recipe.classes
        self.ids = rng.permutation(recipe.nodes).astype(np.int32)
        self.cell_starts = np.arange(cells + 1) * recipe.nodes // cells
        self.labels = np.empty(recipe.nodes, np.int32)
        self.labels[self.ids] = np.repeat(np.arange(cells) % recipe.classes, np.diff(self.cell_starts))
        self.cumulative = np.concatenate([[0], np.cumsum(np.minimum(1 + rng.pareto(DEGREE_TAIL, recipe.nodes), 100))])

    def draw(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        recipe = self.recipe
        rng = self.rng
        # Sorted draws keep both searches within the cache.
        sources = self._position(np.sort(rng.random(count)) * self.cumulative[-1])
        community, label = np.divmod(np.searchsorted(self.cell_starts, sources, "right") - 1, recipe.classes)
        anywhere = rng.integers(recipe.community_count, size=count)
        community = np.where(rng.random(count) < recipe.mixing, anywhere, community)
        label += (rng.random(count) >= recipe.homophily) * rng.choice((-1, 1), count)
        cell = community * recipe.classes + label % recipe.classes
        low = self.cumulative[self.cell_starts[cell]]
        high = self.cumulative[self.cell_starts[cell + 1]]
        return self.ids[sources], self.ids[self._position(low + rng.random(count) * (high - low))]

    def _position(self, mass: np.ndarray) -> np.ndarray:
        return np.minimum(np.searchsorted(self.cumulative, mass, "right"), len(self.ids)) - 1


def _draw_pairs(model: _EdgeModel, spool: _EdgeSpool) -> np.ndarray:
    """Fill ``spool`` with at least the recipe's number of distinct pairs. Returns how many each bucket has."""
    wanted = model.recipe.edges
    counts = np.zeros(len(spool), np.int64)
    share_new = 1.0
    uniform = False
    while (found := int(counts.sum())) < wanted:
        uniform = uniform or share_new < SATURATED
        draws = int(1.1 * (wanted - found) / max(share_new, SATURATED)) + 100
        for done in range(0, draws, BLOCK_ELEMENTS):
            count = min(BLOCK_ELEMENTS, draws - done)
            a, b = model.rng.integers(spool.nodes, size=(2, count)) if uniform else model.draw(count)
            spool.add(np.minimum(a, b)[a != b], np.maximum(a, b)[a != b])
        counts = np.array([len(spool.distinct(bucket)) for bucket in range(len(spool))])
        share_new = (counts.sum() - found) / draws
    return counts


def _blocks(recipe: Recipe) -> Iterator[NodeBlock]:
    rng = np.random.default_rng(recipe.seed)
    model = _EdgeModel(recipe, rng)
    buckets = 1 + (2 * recipe.edges + recipe.nodes * recipe.features) // BLOCK_ELEMENTS
    with tempfile.TemporaryDirectory(prefix="dist-dignn-") as scratch:
        pairs, entries = (_EdgeSpool(Path(scratch, name), recipe.nodes, buckets) for name in ("pairs", "entries"))
        counts = _draw_pairs(model, pairs)
        quotas = np.diff([int(end) * recipe.edges // max(int(counts.sum()), 1) for end in offsets_of(counts)])
        for bucket, quota in enumerate(quotas):
            a, b = pairs.edges(rng.choice(pairs.distinct(bucket), quota, replace=False, shuffle=False))
            entries.add(np.concatenate([a, b]), np.concatenate([b, a]))

        means = rng.standard_normal((recipe.classes, recipe.features), np.float32)
        means -= means.mean(0)
        means *= SIGNAL / np.linalg.norm(means, axis=1, keepdims=True)
        for bucket in range(len(entries)):
            span = entries.rows(bucket)
            rows, columns = entries.edges(entries.distinct(bucket))
            labels = model.labels[span.start : span.stop]
            yield NodeBlock(
                offsets_of(np.bincount(rows - span.start, minlength=len(span))),
                columns,
                None,
                means[labels] + rng.standard_normal((len(span), recipe.features), np.float32),
                labels,
                # NumPy ignores trailing zeros in a seed, and the stream of the bare seed has placed the classes.
                random_splits(labels, (recipe.seed, bucket + 1)),
            )
