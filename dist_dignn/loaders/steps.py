"""What each training step sees: the whole shard, or a sampled batch that was prepared during the step before."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import count
from typing import Self

import numpy as np
import torch
from torch import Tensor

from dist_dignn.config import Plan
from dist_dignn.distributed.meter import Meter
from dist_dignn.graph.block import TRAIN
from dist_dignn.kernels import counter_rng
from dist_dignn.loaders.batch import EVERYTHING, Batch, Demand, EmbeddingRows
from dist_dignn.loaders.config import LoaderConfig
from dist_dignn.loaders.parts import PartSampler
from dist_dignn.loaders.sampler import NeighborSampler, Subgraph
from dist_dignn.loaders.seeds import seed_batches
from dist_dignn.loaders.worker_data import WorkerData


@dataclass(frozen=True, eq=False)
class LabeledBatch:
    """A batch, and what the model should answer for the training nodes among the rows that it scores."""

    batch: Batch
    rows: Tensor
    labels: Tensor
    count: int
    """Those of all workers."""
    shown: float = 0
    """The share of them that show their label as an input, and so are not asked for it."""

    @classmethod
    def of(
        cls, batch: Batch, data: WorkerData, scored: np.ndarray | slice, split: int, count: int, shown: float
    ) -> Self:
        """``scored`` are rows of the shard."""
        block = data.shard.block
        rows = np.flatnonzero(block.roles[scored, split] == TRAIN)
        return cls(batch, data.upload(rows), data.upload(block.labels[scored][rows]), count, shown)


@dataclass(frozen=True, eq=False)
class Evaluated:
    """A batch, with a role and a label for each row that the model scores."""

    batch: Batch
    roles: Tensor
    labels: Tensor
    frozen_norms: bool = False
    """Whether BatchNorm uses the statistics of the batch before, so that this graph's are never stored."""
    stage_scores: tuple[Tensor, ...] = ()
    """Each stage's, with a row for each of ``roles``."""


def training_units(data: WorkerData, split: int) -> np.ndarray:
    """What this worker's batches are made of: its training nodes, or in a set of graphs its training graphs."""
    training = data.shard.block.roles[:, split] == TRAIN
    return np.flatnonzero(training if data.graphs is None else data.graphs.having(training))


def steps_per_epoch(data: WorkerData, config: LoaderConfig, units: int) -> int:
    steps = 1 if config.batch_size is None else -(-units // config.batch_size)
    return min(steps, data.regions.info.count) if data.regions else steps


def labeled_batches(
    data: WorkerData,
    config: Plan,
    split: int,
    units: int,
    first_step: int,
    *,
    pooled: bool = False,
    demand: Demand = EVERYTHING,
) -> Generator[LabeledBatch]:
    """One for each step from ``first_step`` on, without end. A step's batch depends on nothing that came before.

    ``units`` is the number of all workers' ``training_units``. A ``pooled`` model scores graphs, and not nodes.
    """
    if data.regions:
        steps = steps_per_epoch(data, config, units)
        return _prefetched(_in_parts(data, PartSampler(data, split, steps), config, split, steps, first_step))
    if config.batch_size is not None:
        sampler = make_sampler(data, config, EVERYTHING if data.graphs else demand)
        return _prefetched(_sampled(data, sampler, config, split, units, first_step, pooled))
    whole = LabeledBatch.of(data.whole, data, slice(None), split, units, config.label_inputs)
    return (
        replace(whole, batch=replace(whole.batch, rng_key=(config.seed, split, step))) for step in count(first_step)
    )


def make_sampler(data: WorkerData, config: LoaderConfig, demand: Demand = EVERYTHING) -> NeighborSampler:
    return NeighborSampler(data, config.fanout, config.table_fanout, demand)


def subgraph_batch(data: WorkerData, part: Subgraph, seeds: int, rng_key: tuple[int, ...]) -> Batch:
    """The model scores the first ``seeds`` rows of ``part``."""
    inner = None if part.inner is None else subgraph_batch(data, part.inner, seeds, rng_key)
    sums = None if part.feature_sums is None else data.upload(part.feature_sums)
    batch = data.batch(part.graph, part.rows, rng_key)
    batch = replace(batch, outputs=seeds, inner=inner, feature_sums=sums, links=part.links)
    if part.table_rows is None:
        return batch
    linked = data.batch(part.graph, part.table_rows, rng_key, featured="neighbors" in data.encoders)
    if not data.has_embeddings:
        return replace(batch, linked=linked)
    own = part.rows if "table" in data.encoders else part.rows[:0]
    read, indices = np.unique(np.concatenate([part.table_rows, own]), return_inverse=True)
    rows = EmbeddingRows(*map(data.upload, (read, *np.split(indices, [len(part.table_rows)]))))
    return replace(batch, linked=linked, table=rows)


def sampled_batch(
    data: WorkerData, config: Plan, part: Subgraph, seeds: int, split: int, rng_key: tuple[int, ...], count: int
) -> LabeledBatch:
    batch = subgraph_batch(data, part, seeds, rng_key)
    return LabeledBatch.of(batch, data, part.rows[:seeds], split, count, config.label_inputs)


def graphs_batch(
    data: WorkerData, graphs: np.ndarray, split: int, rng_key: tuple[int, ...], pooled: bool
) -> LabeledBatch:
    assert data.graphs is not None
    rows, sizes, graph = data.graphs.take(graphs, data.whole.graph)
    first_rows = np.cumsum(sizes) - sizes
    graph_index = np.repeat(np.arange(len(sizes)), sizes)
    batch = data.batch(graph, rows, rng_key)
    batch = replace(batch, graph_index=data.upload(graph_index), first_rows=data.upload(first_rows))
    labeled = LabeledBatch.of(batch, data, rows[first_rows] if pooled else rows, split, 0, 0)
    return replace(labeled, count=int(data.side_group.sum(torch.tensor(len(labeled.rows)))))


def _sampled(
    data: WorkerData, sampler: NeighborSampler, config: Plan, split: int, total: int, first_step: int, pooled: bool
) -> Iterator[LabeledBatch]:
    assert config.batch_size is not None
    size = config.batch_size
    steps = steps_per_epoch(data, config, total)
    units = training_units(data, split)
    ids = data.shard.ids[units if data.graphs is None else data.graphs.first_rows[units]]
    for epoch in count(first_step // steps):
        batches = seed_batches(
            ids, total, size, counter_rng.stream(config.seed, split, epoch, "order"), data.side_group
        )
        data.side_group.meter = Meter()  # Nobody reads it, and it would grow with every step.
        for number in range(max(first_step - epoch * steps, 0), steps):
            seeds = units[batches[number]]
            rng_key = (config.seed, split, epoch * steps + number)
            if data.graphs is not None:
                yield graphs_batch(data, seeds, split, rng_key, pooled)
                continue
            part = sampler.sample(seeds, rng_key)
            yield sampled_batch(data, config, part, len(seeds), split, rng_key, min(size, total - number * size))


def _in_parts(
    data: WorkerData, sampler: PartSampler, config: Plan, split: int, steps: int, first_step: int
) -> Iterator[LabeledBatch]:
    for epoch in count(first_step // steps):
        batches = sampler.epoch(counter_rng.stream(config.seed, split, epoch, "order"))
        for number in range(max(first_step - epoch * steps, 0), steps):
            rows, graph = sampler.sample(batches[number])
            batch = data.batch(graph, rows, (config.seed, split, epoch * steps + number))
            if data.has_embeddings:
                indices = data.upload(np.arange(len(rows)))
                batch = replace(batch, table=EmbeddingRows(data.upload(rows), indices, indices))
            total = int(sampler.training_nodes[batches[number]].sum())
            yield LabeledBatch.of(batch, data, rows, split, total, config.label_inputs)


def _prefetched(source: Iterator[LabeledBatch]) -> Generator[LabeledBatch]:
    with ThreadPoolExecutor(1, "sampler") as thread:
        # Every worker has asked for the same batch ahead, so on closing it completes everywhere.
        ahead = thread.submit(source.__next__)
        while True:
            ready = ahead.result()
            ahead = thread.submit(source.__next__)
            yield ready
