"""Graph classification as the GIND paper ran it: nine folds train, and the best epoch of the folds' mean counts."""

from dataclasses import replace

import numpy as np
import torch

from benchmarks.harness import open_whole
from benchmarks.published import PUBLISHED
from dist_dignn.config import resolve_config
from dist_dignn.data.block import TEST, TRAIN, VAL
from dist_dignn.parallel import Group
from dist_dignn.planning.defaults import fit_to_graph
from dist_dignn.sampling.loaders import graphs_batch, labeled_batches, steps_per_epoch, training_units
from dist_dignn.sampling.worker_data import load_worker_data
from dist_dignn.tasks import task_of
from dist_dignn.training.optimizer import ShardedAdam
from dist_dignn.training.steps import train_step


def best_of_mean(name, changes):
    partition = open_whole(name)
    config = fit_to_graph(resolve_config(name, None, {"model": "gind", **changes}), partition.info.graph)
    data, task = load_worker_data(partition, config, Group(), torch.device("cpu")), task_of(partition.info.graph)
    block = replace(data.shard.block, roles=np.where(data.shard.block.roles == VAL, TRAIN, data.shard.block.roles))
    data, curves = replace(data, shard=replace(data.shard, block=block)), np.zeros((10, config.epochs))
    for fold in range(10):
        model, units = task.build_model(config, data.whole.ids, fold), len(training_units(data, fold))
        optimizer = ShardedAdam(model, config, Group())
        batches = labeled_batches(data, config, fold, units, 0, pooled=True)
        held_out = np.flatnonzero(data.graphs.having(block.roles[:, fold] == TEST))
        tested, truth = (
            graphs_batch(data, held_out, fold, (), True).batch,
            block.labels[data.graphs.first_rows[held_out]],
        )
        for epoch in range(config.epochs):
            for _ in range(steps_per_epoch(data, config, units)):
                train_step(model, task.objective, optimizer, next(batches))
            with torch.no_grad():
                curves[fold, epoch] = 100 * np.mean(model.eval()(tested).argmax(1).numpy() == truth)
        batches.close()
    mean = curves.mean(0)
    best = ", ".join(f"{mean[:epochs].max():.1f} of {epochs}" for epochs in sorted({100, 200, config.epochs}))
    print(f"{name}: the best epoch scores {best} epochs, and the last {mean[-1]:.1f}", end="; ")
    print(f"each fold's own best {curves.max(1).mean():.1f}; published {PUBLISHED[name, 'gind']}")
