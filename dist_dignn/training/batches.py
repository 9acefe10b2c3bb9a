"""What each training step sees: the whole shard, or a sampled batch that was prepared during the step before."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import count
from typing import Self

import numpy as np
import torch
from torch import Tensor

from dist_dignn.config import ONE_HOP, TABLES, Config
from dist_dignn.data.block import TRAIN
from dist_dignn.kernels import counter
from dist_dignn.nn.batch import Batch, TableRows
from dist_dignn.parallel.meter import Meter
from dist_dignn.sampling import NeighborSampler, Subgraph, seed_batches
from dist_dignn.training.worker_data import WorkerData, features_on


@dataclass(frozen=True, eq=False)
class Lesson:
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


def training_units(data: WorkerData, split: int) -> np.ndarray:
    """What this worker's batches are made of: its training nodes, or in a set of graphs its training graphs."""
    training = data.shard.block.roles[:, split] == TRAIN
    return np.flatnonzero(training if data.graphs is None else data.graphs.having(training))


def steps_per_epoch(config: Config, units: int) -> int:
    return 1 if config.batch_size is None else -(-units // config.batch_size)


def lessons(data: WorkerData, config: Config, split: int, units: int, first_step: int) -> Generator[Lesson]:
    """One for each step from ``first_step`` on, without end. A step's lesson depends on nothing that came before.

    ``units`` is the number of all workers' ``training_units``.
    """
    if config.batch_size is not None:
        return _prefetched(_sampled(data, make_sampler(data, config), config, split, units, first_step))
    whole = Lesson.of(data.for_split(split), data, slice(None), split, units, config.label_inputs)
    return (replace(whole, batch=replace(whole.batch, noise=(config.seed, split, step))) for step in count(first_step))


def make_sampler(data: WorkerData, config: Config) -> NeighborSampler:
    table_fanout = config.table_fanout if config.encoder in ONE_HOP else None
    return NeighborSampler(data.shard, data.whole.graph, data.side_group, config.fanout, table_fanout)


def sampled_lesson(
    data: WorkerData, config: Config, part: Subgraph, seeds: int, split: int, noise: tuple[int, ...], count: int
) -> Lesson:
    """The model scores the first ``seeds`` rows of ``part``."""
    block = data.shard.block

    def batch_of(rows: np.ndarray, featured: bool = True) -> Batch:
        features = features_on(data.device, data.features[rows if featured else rows[:0]])
        known = np.where(block.roles[rows, split] == TRAIN, block.labels[rows], -1) if data.label_inputs else None
        batch = Batch(part.graph, data.upload(data.shard.ids[rows]), features, noise)
        return batch if known is None else replace(batch, known=data.upload(known).long())

    batch = replace(batch_of(part.rows), outputs=seeds, links=part.links)
    if part.table_rows is not None:
        assert data.whole.gain is not None
        linked = batch_of(part.table_rows, featured=config.encoder not in TABLES)
        batch = replace(batch, linked=linked, gain=data.whole.gain[data.upload(part.rows)])
        own = part.rows if config.encoder == "table" else part.rows[:0]
        read, places = np.unique(np.concatenate([part.table_rows, own]), return_inverse=True)
        batch = replace(batch, table=TableRows(*map(data.upload, (read, *np.split(places, [len(part.table_rows)])))))
    return Lesson.of(batch, data, part.rows[:seeds], split, count, config.label_inputs)


def _graph_lesson(data: WorkerData, graphs: np.ndarray, split: int, noise: tuple[int, ...]) -> Lesson:
    assert data.graphs is not None and data.whole.gain is not None
    rows, sizes, graph = data.graphs.take(graphs, data.whole.graph)
    firsts = np.cumsum(sizes) - sizes
    features, gain = features_on(data.device, data.features[rows]), data.whole.gain[data.upload(rows)]
    batch = Batch(graph, data.upload(data.shard.ids[rows]), features, noise, gain=gain)
    batch = replace(batch, members=data.upload(np.repeat(np.arange(len(sizes)), sizes)), firsts=data.upload(firsts))
    lesson = Lesson.of(batch, data, rows[firsts] if data.graph_level else rows, split, 0, 0)
    return replace(lesson, count=int(data.side_group.sum(torch.tensor(len(lesson.rows)))))


def _sampled(
    data: WorkerData, sampler: NeighborSampler, config: Config, split: int, total: int, first_step: int
) -> Iterator[Lesson]:
    assert config.batch_size is not None
    size, steps, units = config.batch_size, steps_per_epoch(config, total), training_units(data, split)
    ids = data.shard.ids[units if data.graphs is None else data.graphs.firsts[units]]
    for epoch in count(first_step // steps):
        batches = seed_batches(ids, total, size, counter.stream(config.seed, split, epoch, "order"), data.side_group)
        data.side_group.meter = Meter()  # Nobody reads it, and it would grow with every step.
        for number in range(max(first_step - epoch * steps, 0), steps):
            seeds, noise = units[batches[number]], (config.seed, split, epoch * steps + number)
            if data.graphs is not None:
                yield _graph_lesson(data, seeds, split, noise)
                continue
            part = sampler.sample(seeds, noise)
            yield sampled_lesson(data, config, part, len(seeds), split, noise, min(size, total - number * size))


def _prefetched(source: Iterator[Lesson]) -> Generator[Lesson]:
    with ThreadPoolExecutor(1, "sampler") as thread:
        # Every worker has asked for the same lesson ahead, so on closing it completes everywhere.
        ahead = thread.submit(source.__next__)
        while True:
            ready, ahead = ahead.result(), thread.submit(source.__next__)
            yield ready
