"""A split's pairs, described once before the first step, and the batches that are made of them.

The workers describe each fold together, and each keeps every K-th pair of it.
"""

from collections.abc import Generator
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np
import torch
from torch import Tensor

from dist_dignn.distributed import arrays
from dist_dignn.graph.block import TRAIN, UNUSED
from dist_dignn.graph.edge_rows import EdgeRows
from dist_dignn.graph.examples import Examples
from dist_dignn.loaders.batch import EVERYTHING, Batch, Demand, PairInputs
from dist_dignn.loaders.sampler import NeighborSampler
from dist_dignn.loaders.steps import Evaluated, LabeledBatch, make_sampler, subgraph_batch
from dist_dignn.loaders.worker_data import WorkerData
from dist_dignn.long_steps import with_progress
from dist_dignn.pairs.folds import FOLDS
from dist_dignn.pairs.graph import LabeledPairs, PairGraph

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
        size = arrays.count(self._group, len(training))
        cuts = int(np.clip(ENOUGH_EDGES // size, 1, MAX_CUTS))
        self._cuts = [graph.folds(self.split, number, cut) for cut in range(cuts)]
        self._steps_a_fold = -(-size // (FOLDS * (self._config.batch_size or size)))
        self.steps = FOLDS * self._steps_a_fold
        held_out, _ = graph.held_out(self.split, number)
        folds = with_progress("Describing the training pairs", range(FOLDS * cuts), FOLDS * cuts)
        self._folds = [self._described(fold, training, held_out) for fold in folds]
        described = graph.view(self.split.visible).describe(held_out)
        self.held_out = PairShare.of(LabeledPairs(held_out, described, np.zeros(len(held_out))), with_paths=True)

    def _visible(self, fold: int) -> np.ndarray:
        return self.split.visible & ~self._cuts[fold // FOLDS].hidden(fold % FOLDS)

    def _described(self, fold: int, training: np.ndarray, held_out: EdgeRows) -> tuple[PairShare, int]:
        """This worker's share of a fold, and the number of all of its pairs."""
        graph = self._graph
        rows = training[self._cuts[fold // FOLDS].numbers[training] == fold % FOLDS]
        view = graph.view(self._visible(fold), self._number, fold)
        labeled = graph.training(view, rows, held_out, graph.draws(self._number, fold, "pairs"))
        return PairShare.of(labeled, with_paths=False), arrays.count(self._group, len(labeled.pairs))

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
        return self._graph.shard_with(visible) if self._config.embeddings else self._data

    def _batch(
        self, data: WorkerData, pairs: PairShare, sampler: NeighborSampler | None = None, rng_key: tuple[int, ...] = ()
    ) -> Batch:
        """With a ``sampler``, the node model sees only what lies around the pairs' ends."""
        features, log_q = (data.upload(some.astype(self._config.dtype)) for some in (pairs.features, pairs.log_q))
        inputs = PairInputs(features, log_q)
        batch = replace(data.whole, rng_key=rng_key)
        if not self._config.embeddings:
            return replace(batch, pairs=inputs)
        halo, ends = self._graph.owners.halo_of(np.ascontiguousarray(pairs.nodes.T))
        ends = ends.astype(np.int64)
        if sampler:
            own = ends < halo.owned
            seeds, numbers = np.unique(np.concatenate([ends[own], halo.send_rows.numpy()]), return_inverse=True)
            ends[~own] += len(seeds) - halo.owned
            ends[own], sent = np.split(numbers, [own.sum()])
            halo = replace(halo, owned=len(seeds), send_rows=torch.from_numpy(sent))
            batch = subgraph_batch(data, sampler.sample(seeds, rng_key), len(seeds), rng_key)
        return replace(batch, pairs=replace(inputs, halo=halo.to(data.device), ends=data.upload(ends)))
