"""A worker's share of a graph, as it holds it to judge pairs of nodes together with the others."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch

from dist_dignn.config import Plan
from dist_dignn.distributed.arrays import Delivery, count, greatest
from dist_dignn.distributed.owners import Owners
from dist_dignn.distributed.ranking import Places
from dist_dignn.graph.block import TRAIN
from dist_dignn.graph.edge_rows import EdgeRows
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.store import GraphStore
from dist_dignn.graph.training_graph import Match
from dist_dignn.kernels import counter_rng
from dist_dignn.loaders.worker_data import WorkerData
from dist_dignn.pairs.adjacency import Adjacency
from dist_dignn.pairs.attributes import feature_sums, read_attributes
from dist_dignn.pairs.draws import Draws
from dist_dignn.pairs.folds import NO_FOLD, Folds
from dist_dignn.pairs.keys import index_in
from dist_dignn.pairs.rows import EdgeSplit, PairRows
from dist_dignn.pairs.signatures import Diffusion, random_signs, signs_by_id
from dist_dignn.pairs.splits import split_rule
from dist_dignn.pairs.structure import PairFeatures, Structure, structure_width
from dist_dignn.pairs.table import own_rows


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

    structure: Structure
    rank: np.ndarray | None
    """In an undirected graph, the end of higher rank comes first, so that a pair's order does not matter."""

    def describe(self, pairs: EdgeRows) -> PairFeatures:
        """Each worker gives any pairs, and all must call it."""
        swapped = np.zeros(len(pairs), bool)
        if self.rank is not None:
            swapped = self.rank[pairs.sources] < self.rank[pairs.targets]
        return self.structure.describe(pairs.sources, pairs.targets, swapped)


def sent(delivery: Delivery, pairs: EdgeRows) -> EdgeRows:
    return EdgeRows(**{name: delivery.send(values) for name, values in pairs.columns()})


class PairGraph:
    """All workers make one together, and make the same calls. Masks and indices of rows are of this worker's ``rows``.

    Args:
        store: The graph.
        trained: The model's graph, which decides a pair's features.
        config: The model's plan.
        match: For any other graph than the model's.
        data: This worker's shard. Without it, the whole graph lies in this process.
    """

    ROWS: ClassVar[type[PairRows]]

    def __init__(
        self,
        store: GraphStore,
        trained: GraphInfo,
        config: Plan,
        match: Match | None = None,
        data: WorkerData | None = None,
    ) -> None:
        self.store = store
        self.trained = trained
        self.config = config
        self.match = match
        self.nodes = store.info.nodes
        self._data = data
        self.owners = Owners.of(data.whole.group, data.shard.ids, self.nodes) if data else Owners.alone(self.nodes)
        self.group = self.owners.group
        self.keys = self.ROWS.keys_for(store.info, trained, match)
        self.rows = own_rows(self.ROWS, store, self.keys, self.owners)
        self.edges = self.rows.edges

    @classmethod
    def width(cls, trained: GraphInfo, config: Plan) -> int:
        """Of a pair's features."""
        return structure_width(not trained.symmetric, not trained.featureless)

    def random(self, *labels: int | str) -> np.random.Generator:
        """It is the same on all workers."""
        return np.random.default_rng(counter_rng.stream(self.config.seed, *labels))

    def draws(self, *labels: int | str) -> Draws:
        return Draws((self.config.seed, *labels))

    def split(self, number: int) -> EdgeSplit:
        return split_rule(self.group, [self.rows], number)(self.rows)

    def folds(self, split: EdgeSplit, *labels: int) -> Folds:
        """Of the training examples."""
        return Folds.drawn(self.group, self.rows, split.examples(TRAIN), self.random(*labels, "folds"))

    def dealt(self, pairs: EdgeRows, ids: np.ndarray) -> EdgeRows:
        """Every K-th of all workers' ``pairs``, in the order of their sources and then of their distinct ``ids``."""
        to_sources = self.owners.delivery(pairs.sources)
        to_sources.sort_by(ids)
        pairs = sent(to_sources, pairs)
        pairs = pairs[np.argsort(pairs.sources, kind="stable")]
        places = Places(self.group, [pairs.sources], self.nodes).of(pairs.sources)
        in_turn = Delivery(self.group, places % self.group.size)
        in_turn.sort_by(places)
        return sent(in_turn, pairs)

    @cached_property
    def _to_shards(self) -> tuple[Delivery, np.ndarray]:
        """It sends each row to the owners of both ends. Each of the shard's edges is found in what arrives, or not."""
        assert self._data is not None and self._data.edges is not None
        delivery = self.owners.delivery(np.concatenate([self.edges.sources, self.edges.targets]))
        arrived = delivery.send(np.tile(self.rows.numbers, 2))
        order = np.argsort(arrived, kind="stable")
        return delivery, np.append(order, -1)[index_in(self._data.edges.numbers, arrived[order])]

    @cached_property
    def _times_in_shard(self) -> np.ndarray:
        assert self._data is not None and self._data.edges is not None
        times = self.store.edges_at(self._data.edges.numbers).times
        assert times is not None
        return times

    def _visible_of_others(self, visible: np.ndarray) -> np.ndarray | bool:
        """The shard's edges of other relations are seen up to the time of the last ``visible`` row, if any is not."""
        times = self.edges.times
        if self.store.info.relation is None or times is None or not count(self.group, (~visible).sum()):
            return True
        return self._times_in_shard <= greatest(self.group, times[visible].max(initial=-np.inf, keepdims=True))

    def shard_with(self, visible: np.ndarray) -> WorkerData:
        """This worker's shard, with only the edges that are ``visible``."""
        assert self._data is not None
        delivery, indices = self._to_shards
        own = np.append(delivery.send(np.tile(visible, 2)), False)[indices]
        return self._data.restricted(np.where(indices < 0, self._visible_of_others(visible), own), self.store.info)

    @cached_property
    def _attributes(self) -> np.ndarray | None:
        if self.trained.featureless:
            return None
        trained = self.trained
        if self.match is None or (sums := self.match.feature_sums) is None:
            trained = self.store.info
            sums = feature_sums(self.store)
        random = self.random("attributes")
        return read_attributes(self.store, self.owners, trained, sums, self.config.signatures, random)

    def _structure(self, visible: np.ndarray, labels: tuple[int, ...]) -> Structure:
        owners = self.owners
        graph = Adjacency.of(owners, self.keys.positions, self.edges.sources[visible], self.edges.targets[visible])
        random = self.random(*labels, "signatures")
        ignored = 0
        if self.match is None:
            signs = random_signs(owners.ids, self.nodes, self.config.signatures, random)
        else:
            signs = signs_by_id(owners.ids, self.match, self.config.signatures, random)
            ignored = int((~self.match.shared & (graph.degrees == 0)).sum())
        diffusion = Diffusion(graph, self.config, self._data.device if self._data else torch.device("cpu"), ignored)
        return Structure(graph, diffusion, signs, self._attributes, not self.trained.symmetric)

    def view(self, visible: np.ndarray, *labels: int) -> PairView:
        """Other ``labels`` give other random signatures, so that a model cannot learn their noise."""
        raise NotImplementedError

    def folds_of(self, pairs: EdgeRows) -> np.ndarray:
        """For each of the user's ``pairs``, which all workers give, the fold that must be hidden, or ``NO_FOLD``."""
        return np.full(len(pairs), NO_FOLD, np.int8)

    def without_fold(self, fold: int) -> np.ndarray:
        """The rows that are visible to the pairs for which ``folds_of`` gives ``fold``."""
        return np.ones(len(self.edges), bool)

    def held_out(self, split: EdgeSplit, number: int) -> tuple[EdgeRows, np.ndarray]:
        """This worker's share of the validation and the test pairs of the split of that number.

        Returns:
            The pairs with their labels and roles, and the numbers by which those of all workers are listed.
        """
        raise NotImplementedError

    def training(self, view: PairView, rows: np.ndarray, held_out: EdgeRows, draws: Draws) -> LabeledPairs:
        """This worker's share, as it is ``dealt``, of the examples for ``rows`` that ``view`` hides."""
        raise NotImplementedError
