"""A split's pairs, described once before the first step, and the batches that are made of them.

Workers take turns at describing a whole fold, and then each keeps every K-th pair of it.
"""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np
import torch
from torch import Tensor

from dist_dignn.distributed import Group, Halo
from dist_dignn.graph.block import TRAIN, UNUSED
from dist_dignn.graph.examples import Examples
from dist_dignn.loaders.batch import EVERYTHING, Batch, Demand, PairInputs
from dist_dignn.loaders.sampler import NeighborSampler
from dist_dignn.loaders.steps import Evaluated, LabeledBatch, make_sampler, subgraph_batch
from dist_dignn.loaders.worker_data import WorkerData
from dist_dignn.pairs.graph import LabeledPairs, PairGraph
from dist_dignn.pairs.splits import FOLDS

ENOUGH_EDGES = 2**15
MAX_CUTS = 4
"""A graph with fewer training edges is cut into folds several times, and the epochs take turns among the cuts."""


@dataclass(frozen=True, eq=False, kw_only=True)
class PairShare(Examples):
    """One worker's share of ``LabeledPairs``. The ``nodes`` are in the order in which the features have them."""

    labels: np.ndarray = field()
    roles: np.ndarray = field()
    features: np.ndarray
    log_q: np.ndarray
    paths: np.ndarray
    """Only of held-out pairs."""

    @classmethod
    def of(cls, labeled: LabeledPairs, with_paths: bool) -> "PairShare":
        pairs = labeled.pairs
        features, ends, paths = labeled.described
        assert pairs.labels is not None and pairs.roles is not None
        return cls(
            ends.T,
            labels=pairs.labels,
            roles=pairs.roles.astype(np.int8),
            features=features,
            log_q=labeled.log_q,
            paths=paths if with_paths else paths[:, :0].copy(),
        )


def _scatter(whole: PairShare | None, src: int, group: Group) -> tuple[PairShare, int]:
    """This worker's share of what worker ``src`` has, and the number of all pairs."""
    whole = whole if group.rank == src else None
    layout = {} if whole is None else {name: (column.shape, column.dtype.name) for name, column in whole.columns()}
    layout = group.gather(layout)[src]
    total = layout["nodes"][0][0]
    if whole is None:
        whole = PairShare(**{name: np.empty((0, *shape[1:]), dtype) for name, (shape, dtype) in layout.items()})
    if group.size == 1:
        return whole, total
    shares = [np.arange(rank, len(whole), group.size) for rank in range(group.size)]
    columns = {}
    for name, column in whole[np.concatenate(shares)].columns():
        sent = torch.from_numpy(np.ascontiguousarray(column))
        if column.shape[1:] == (0,):
            columns[name] = np.empty((len(range(group.rank, total, group.size)), 0))
        else:
            columns[name] = group.route(sent, list(map(len, shares)))[0].numpy()
    return PairShare(**columns), total


class PairExamples:
    def __init__(self, graph: PairGraph, data: WorkerData, number: int) -> None:
        """``number`` is that of the split."""
        self._graph = graph
        self._data = data
        self._number = number
        self._config = graph.config
        self.split = graph.split(number)
        self._group = data.whole.group
        training = self.split.examples(TRAIN)
        cuts = int(np.clip(ENOUGH_EDGES // len(training), 1, MAX_CUTS))
        self._cuts = [graph.folds(self.split, graph.random(number, cut, "folds")) for cut in range(cuts)]
        self._steps_a_fold = -(-len(training) // (FOLDS * (self._config.batch_size or len(training))))
        self.steps = FOLDS * self._steps_a_fold
        *self._folds, (self.held_out, _) = self._described(training)
        if self._config.embeddings:
            indices = np.zeros((graph.nodes, 2), np.int64)
            indices[data.shard.ids, 0] = self._group.rank
            indices[data.shard.ids, 1] = np.arange(len(data.shard.ids))
            self._owners, self._rows = self._group.sum(torch.from_numpy(indices)).numpy().T

    def _visible(self, fold: int) -> np.ndarray:
        return self.split.visible & ~self._cuts[fold // FOLDS].hidden(fold % FOLDS)

    def _described(self, training: np.ndarray) -> Iterator[tuple[PairShare, int]]:
        """Each fold, and then the held-out pairs."""
        graph = self._graph
        group = self._group
        folds = FOLDS * len(self._cuts)
        held_out = graph.held_out(self.split, self._number)

        def describe(fold: int) -> PairShare:
            if fold == folds:
                described = graph.view(self.split.visible).describe(held_out)
                return PairShare.of(LabeledPairs(held_out, described, np.zeros(len(held_out))), with_paths=True)
            rows = training[self._cuts[fold // FOLDS].numbers[training] == fold % FOLDS]
            view = graph.view(self._visible(fold), self._number, fold)
            random = graph.random(self._number, fold, "pairs")
            return PairShare.of(graph.training(view, rows, held_out, random), with_paths=False)

        for first in range(0, folds + 1, group.size):
            mine = describe(first + group.rank) if first + group.rank <= folds else None
            for src in range(min(group.size, folds + 1 - first)):
                yield _scatter(mine, src, group)

    def labels(self) -> Tensor:
        """Of this worker's training pairs."""
        return self._data.upload(np.concatenate([pairs.labels for pairs, _ in self._folds[:FOLDS]]))

    def unbiased(self) -> tuple[Tensor, Tensor]:
        """The features and the labels of this worker's training pairs, without the hard negatives."""
        folds = [pairs[pairs.roles == TRAIN] for pairs, _ in self._folds[:FOLDS]]
        features = np.concatenate([pairs.features for pairs in folds]).astype(self._config.dtype)
        return self._data.upload(features), self._data.upload(np.concatenate([pairs.labels for pairs in folds]))

    def statistics(self) -> tuple[Tensor, Tensor]:
        """The mean and the standard deviation of each feature, over the training pairs of all workers."""
        total = sum(size for _, size in self._folds)
        sums = sum(pairs.features.sum(0, np.float64) for pairs, _ in self._folds)
        mean = self._group.sum(torch.as_tensor(sums)) / total
        squares = sum(np.square(pairs.features - mean.numpy()).sum(0) for pairs, _ in self._folds)
        return mean, (self._group.sum(torch.as_tensor(squares)) / total).sqrt()

    def evaluated(self) -> list[Evaluated]:
        """The first fold stands for the training pairs. BatchNorm keeps the statistics of the last graph."""
        first = self._folds[0][0]
        upload = self._data.upload
        first = replace(first, log_q=np.zeros(len(first)))[first.roles != UNUSED]
        return [
            Evaluated(self._batch(self._restricted(visible), pairs), upload(pairs.roles), upload(pairs.labels))
            for pairs, visible in ((first, self._visible(0)), (self.held_out, self.split.visible))
        ]

    def batches(self, first_step: int, demand: Demand = EVERYTHING) -> Generator[LabeledBatch]:
        """One for each step from ``first_step`` on, without end. A step's batch depends on nothing that came before."""
        config = self._config
        steps = self._steps_a_fold
        group = self._group
        upload = self._data.upload
        for turn in count(first_step // steps):
            fold = turn % len(self._folds)
            (pairs, total) = self._folds[fold]
            data = self._restricted(self._visible(fold))
            sampler = make_sampler(data, config, demand) if config.batch_size and config.embeddings else None
            step_of = self._graph.random(self._number, turn, "order").permutation(total) % steps
            for step in range(max(first_step - turn * steps, 0), steps):
                chosen = pairs[np.flatnonzero(step_of[group.rank :: group.size] == step)]
                batch = self._batch(data, chosen, sampler, (config.seed, self._number, turn * steps + step))
                size = len(range(step, total, steps))
                yield LabeledBatch(batch, upload(np.arange(len(chosen))), upload(chosen.labels), size)

    def _restricted(self, visible: np.ndarray) -> WorkerData:
        return self._data.restricted(visible, self._graph.store.info) if self._config.embeddings else self._data

    def _batch(
        self, data: WorkerData, pairs: PairShare, sampler: NeighborSampler | None = None, rng_key: tuple[int, ...] = ()
    ) -> Batch:
        """With a ``sampler``, the node model sees only what lies around the pairs' ends."""
        features, log_q = (data.upload(some.astype(self._config.dtype)) for some in (pairs.features, pairs.log_q))
        inputs = PairInputs(features, log_q)
        batch = replace(data.whole, rng_key=rng_key)
        if not self._config.embeddings:
            return replace(batch, pairs=inputs)
        nodes, indices = np.unique(pairs.nodes.T, return_inverse=True)
        owners = self._owners[nodes]
        rows = self._rows[nodes]
        own = owners == self._group.rank
        remote = np.flatnonzero(~own)[np.argsort(owners[~own], kind="stable")]
        halo = Halo.plan(self._group, len(data.shard.ids), *map(torch.from_numpy, (owners[remote], rows[remote])))
        if sampler:
            seeds, numbers = np.unique(np.concatenate([rows[own], halo.send_rows.numpy()]), return_inverse=True)
            rows[own], sent = np.split(numbers, [own.sum()])
            halo = replace(halo, owned=len(seeds), send_rows=torch.from_numpy(sent))
            batch = subgraph_batch(data, sampler.sample(seeds, rng_key), len(seeds), rng_key)
        rows[remote] = halo.owned + np.arange(len(remote))
        ends = data.upload(rows[indices].reshape(2, -1))
        return replace(batch, pairs=replace(inputs, halo=halo.to(data.device), ends=ends))
