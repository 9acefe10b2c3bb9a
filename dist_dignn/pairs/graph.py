"""A whole graph, as every worker holds it to judge pairs of nodes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch

from dist_dignn.config import Plan
from dist_dignn.graph.block import TRAIN
from dist_dignn.graph.edge_rows import EdgeRows
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.store import GraphStore
from dist_dignn.graph.training_graph import Match
from dist_dignn.kernels import counter_rng
from dist_dignn.pairs.adjacency import Adjacency
from dist_dignn.pairs.attributes import feature_sums, read_attributes
from dist_dignn.pairs.signatures import CPU, random_signs, signs_by_id
from dist_dignn.pairs.splits import NO_FOLD, EdgeSplit, Folds, draw_folds
from dist_dignn.pairs.structure import PairFeatures, Structure, structure_width

HASH_FACTOR = 0x2545F4914F6CDD1D
"""Odd, so that a product with it, which wraps around, loses no bit."""


@dataclass(frozen=True, eq=False)
class LabeledPairs:
    """Labelled pairs, and what is known of them."""

    pairs: EdgeRows
    """Its roles mark the pairs that an evaluation counts."""
    described: PairFeatures
    log_q: np.ndarray
    """As in ``PairInputs``."""


@dataclass(frozen=True, eq=False)
class PairView:
    """A graph with some of its edges hidden. Nothing here depends on those."""

    visible: np.ndarray
    structure: Structure
    rank: np.ndarray | None
    """In an undirected graph, the end of higher rank comes first, so that a pair's order does not matter."""

    def describe(self, pairs: EdgeRows) -> PairFeatures:
        swapped = np.zeros(len(pairs), bool)
        if self.rank is not None:
            swapped = self.rank[pairs.sources] < self.rank[pairs.targets]
        return self.structure.describe(pairs.sources, pairs.targets, swapped)


class PairGraph:
    HELD_OUT: ClassVar[tuple[float, float]]
    """The shares that validate and test."""

    def __init__(
        self,
        store: GraphStore,
        trained: GraphInfo,
        config: Plan,
        match: Match | None = None,
        device: torch.device = CPU,
    ) -> None:
        """``trained`` is the model's graph, which decides a pair's features. Any other comes with a ``match``.

        ``device`` diffuses the signatures. They are float32, so a run in float64 leaves them to the CPU: a GPU's
        rounding would show in its results.
        """
        self._device = device if config.dtype == "float32" else CPU
        self.store = store
        self.trained = trained
        self.config = config
        self.match = match
        self.nodes = store.info.nodes
        self.order = np.arange(self.nodes) if match is None else np.argsort(match.keys, kind="stable")
        """The nodes in an order that follows their ids, and not their rows. It decides every tie and every draw."""
        self.positions = np.argsort(self.order)
        """Each node's index in ``order``."""
        self.edges = store.edges()
        if not store.info.timed_edges:
            self.edges = replace(self.edges, times=None)

    @classmethod
    def width(cls, trained: GraphInfo, config: Plan) -> int:
        """Of a pair's features."""
        return structure_width(not trained.symmetric, not trained.featureless)

    def random(self, *labels: int | str) -> np.random.Generator:
        return np.random.default_rng(counter_rng.stream(self.config.seed, *labels))

    def keys(self, sources: np.ndarray, targets: np.ndarray, *, ordered: bool = False) -> np.ndarray:
        """A number for each pair."""
        if self.match:
            sources = self.positions[sources]
            targets = self.positions[targets]
        first, second = (sources, targets) if ordered else (np.minimum(sources, targets), np.maximum(sources, targets))
        return first.astype(np.int64) * self.nodes + second

    @cached_property
    def groups(self) -> np.ndarray:
        """Of the rows that are hidden together."""
        raise NotImplementedError

    def asked(self) -> np.ndarray:
        """The rows that can be examples."""
        raise NotImplementedError

    def split(self, number: int) -> EdgeSplit:
        """On another graph, a row that the model was trained or validated on is no example."""
        split = self._split(number)
        if self.match is None or self.match.trained_pairs is None:
            return split
        trained_on = np.isin(self.row_hashes(), self.match.trained_pairs)
        return replace(split, asked=split.asked & ~trained_on)

    def _split(self, number: int) -> EdgeSplit:
        return EdgeSplit.of(self.edges, self.groups, self.asked(), self.HELD_OUT, number)

    def folds(self, split: EdgeSplit, random: np.random.Generator) -> Folds:
        """Of the training examples."""
        return Folds(draw_folds(self.groups, split.examples(TRAIN), random))

    def row_hashes(self, *, ordered: bool = False) -> np.ndarray:
        """For each row of the edge table, an int64 that is the same for the same example in any graph."""
        ends = np.stack([self.edges.sources, self.edges.targets]).astype(np.int64)
        ends = ends if self.match is None else self.match.keys[ends]
        ends = ends if ordered else np.sort(ends, 0)
        return ends[0] * HASH_FACTOR + ends[1]

    @cached_property
    def _attributes(self) -> np.ndarray | None:
        if self.trained.featureless:
            return None
        trained = self.trained
        if self.match is None or (sums := self.match.feature_sums) is None:
            trained = self.store.info
            sums = feature_sums(self.store)
        return read_attributes(self.store, trained, sums, self.config.signatures, self.random("attributes"))

    def _structure(self, visible: np.ndarray, labels: tuple[int, ...]) -> Structure:
        graph = Adjacency.of(self.nodes, self.edges.sources[visible], self.edges.targets[visible])
        random = self.random(*labels, "signatures")
        if self.match is None:
            signs = random_signs(self.nodes, self.config.signatures, random)
        else:
            signs = signs_by_id(self.match, self.config.signatures, random)
            graph = replace(graph, ignored=int((~self.match.shared & (graph.degrees == 0)).sum()))
        backend = "numba" if self._device == CPU else self.config.backend
        return Structure(graph, signs, self._attributes, not self.trained.symmetric, self._device, backend)

    def view(self, visible: np.ndarray, *labels: int) -> PairView:
        """Other ``labels`` give other random signatures, so that a model cannot learn their noise."""
        raise NotImplementedError

    def folds_of(self, pairs: EdgeRows) -> np.ndarray:
        """For each of the user's ``pairs``, the fold that must be hidden to answer it, or ``NO_FOLD``."""
        return np.full(len(pairs), NO_FOLD, np.int8)

    def without_fold(self, fold: int) -> np.ndarray:
        """The rows that are visible to the pairs for which ``folds_of`` gives ``fold``."""
        return np.ones(len(self.edges), bool)

    def held_out(self, split: EdgeSplit, number: int) -> EdgeRows:
        """The validation and the test pairs of the split of that number, with their labels and roles."""
        raise NotImplementedError

    def training(
        self, view: PairView, rows: np.ndarray, held_out: EdgeRows, random: np.random.Generator
    ) -> LabeledPairs:
        """For ``rows`` of the edge table that ``view`` hides."""
        raise NotImplementedError
