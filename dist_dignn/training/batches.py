"""What each training step sees: the whole shard, or a sampled batch that was prepared during the step before."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
import torch
from torch import Tensor

from dist_dignn.config import ONE_HOP, TABLES, Config
from dist_dignn.data.block import TRAIN, UNUSED
from dist_dignn.kernels import counter
from dist_dignn.kernels.transfer import upload
from dist_dignn.nn.batch import Batch
from dist_dignn.nn.labels import shown
from dist_dignn.sampling import NeighborSampler, Subgraph, seed_batches
from dist_dignn.training.worker_data import WorkerData, features_on


@dataclass(frozen=True, eq=False)
class Lesson:
    """A batch, and what the model should answer for the rows that it scores."""

    batch: Batch
    labels: Tensor
    roles: Tensor
    count: int
    """The training nodes among those rows, over all workers."""
    asked: float = 1
    """The share of them that the loss is expected to be taken on."""

    def without_shown(self, share: float) -> "Lesson":
        """A node that shows its label is not asked for it."""
        if not share:
            return self
        roles = torch.where(shown(self.batch, share)[: len(self.roles)], UNUSED, self.roles)
        return replace(self, roles=roles, asked=1 - share)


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
        return _prefetched(_sampled(data, config, split, units, config.batch_size, first_step))
    whole, roles = data.for_split(split), data.roles[:, split].contiguous()
    batches = (replace(whole, noise=(config.seed, split, step)) for step in count(first_step))
    return (Lesson(batch, data.labels, roles, units).without_shown(config.label_inputs) for batch in batches)


def make_sampler(data: WorkerData, config: Config) -> NeighborSampler:
    table_fanout = config.table_fanout if config.encoder in ONE_HOP else None
    return NeighborSampler(data.shard, data.whole.graph, data.side_group, config.fanout, table_fanout)


def sampled_lesson(
    data: WorkerData, config: Config, part: Subgraph, seeds: int, split: int, noise: tuple[int, ...], count: int
) -> Lesson:
    """The model scores the first ``seeds`` rows of ``part``."""
    block, device = data.shard.block, data.labels.device

    def tensor(array: np.ndarray) -> Tensor:
        return upload(torch.from_numpy(array), device)

    def batch_of(rows: np.ndarray, featured: bool = True) -> Batch:
        features = features_on(device, data.features[rows if featured else rows[:0]])
        known = np.where(block.roles[rows, split] == TRAIN, block.labels[rows], -1) if data.label_inputs else None
        batch = Batch(part.graph, tensor(data.shard.ids[rows]), features, noise)
        return batch if known is None else replace(batch, known=tensor(known).long())

    batch = replace(batch_of(part.rows), outputs=seeds, links=part.links)
    if part.table_rows is not None:
        assert data.whole.gain is not None
        own_rows, linked = tensor(part.rows), batch_of(part.table_rows, featured=config.encoder not in TABLES)
        batch = replace(batch, table_rows=tensor(part.table_rows), linked=linked)
        batch = replace(batch, own_rows=own_rows, gain=data.whole.gain[own_rows])
    labels, roles = tensor(block.labels[part.rows[:seeds]]), tensor(block.roles[part.rows[:seeds], split])
    return Lesson(batch, labels, roles, count).without_shown(config.label_inputs)


def _graph_lesson(data: WorkerData, graphs: np.ndarray, split: int, noise: tuple[int, ...]) -> Lesson:
    assert data.graphs is not None and data.whole.gain is not None
    block, device = data.shard.block, data.labels.device
    rows, sizes, graph = data.graphs.take(graphs, data.whole.graph)
    firsts = np.cumsum(sizes) - sizes
    scored = rows[firsts] if data.graph_level else rows
    ids, members, first_rows, places, labels, roles = (
        upload(torch.from_numpy(array), device)
        for array in (
            *(data.shard.ids[rows], np.repeat(np.arange(len(sizes)), sizes), firsts, rows),
            *(block.labels[scored], block.roles[scored, split]),
        )
    )
    batch = Batch(graph, ids, features_on(device, data.features[rows]), noise, gain=data.whole.gain[places])
    count = int(data.side_group.sum((roles == TRAIN).sum()))
    return Lesson(replace(batch, members=members, firsts=first_rows), labels, roles, count)


def _sampled(data: WorkerData, config: Config, split: int, total: int, size: int, first_step: int) -> Iterator[Lesson]:
    sampler, steps, units = make_sampler(data, config), steps_per_epoch(config, total), training_units(data, split)
    ids = data.shard.ids[units if data.graphs is None else data.graphs.firsts[units]]
    for epoch in count(first_step // steps):
        batches = seed_batches(ids, total, size, counter.stream(config.seed, split, epoch, "order"), data.side_group)
        data.side_group.meter.reset()  # Nobody reads it, and it would grow with every step.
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
