"""GIND: how its authors pick an epoch on one graph, and how they train on a set of graphs."""

from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F

from benchmarks.authors.splits import graph_folds
from dist_dignn.distributed import Group
from dist_dignn.graph.block import TEST, TRAIN, VAL
from dist_dignn.loaders.steps import graphs_batch, labeled_batches, training_units
from dist_dignn.loaders.worker_data import load_worker_data
from dist_dignn.tasks.registry import task_of
from dist_dignn.training.optimizer import ShardedAdam
from dist_dignn.training.steps import local_loss, train_step


def percent_right(outputs, labels) -> float:
    return 100 * (outputs.argmax(1) == labels).double().mean().item()


def on_nodes(partition, config) -> np.ndarray:
    """For each split, the test accuracy at the epoch that `train` picks, and at the one that the authors pick.

    Of equal validation accuracies, `train` keeps the first. The authors take a later one if its loss is the lowest of
    those that led so far, and every tie renews their patience.
    """
    data, task, scores = (
        load_worker_data(partition, config, Group(), torch.device("cpu")),
        task_of(partition.info.graph),
        [],
    )
    for split in range(10):
        model = task.build(config, data.whole.ids, split).network
        optimizer = ShardedAdam(model, config, Group(), task.spec(config.model).parameter_groups(config, model))
        batches = labeled_batches(data, config, split, len(training_units(data, split)), 0)
        val, test, labels = data.roles[:, split] == VAL, data.roles[:, split] == TEST, data.labels.long()
        best, lowest, improved, tied = -1, np.inf, 0, 0
        for epoch in range(config.epochs):
            train_step(model, task.objective, optimizer, next(batches))
            with torch.no_grad():
                outputs = model.eval()(data.for_evaluation(split))
            accuracy, loss = percent_right(outputs[val], labels[val]), F.cross_entropy(outputs[val], labels[val]).item()
            tested = percent_right(outputs[test], labels[test])
            if accuracy > best and epoch - improved <= config.patience:
                ours, improved = tested, epoch
            if accuracy > best or (accuracy == best and loss <= lowest):
                theirs = tested
            if accuracy >= best:
                best, lowest, tied = accuracy, min(lowest, loss), epoch
            if epoch - tied == config.patience:
                break
        scores.append((ours, theirs))
    return np.array(scores)


def initialize_head(head, seed: int) -> None:
    """`train` gives the head of every model PyTorch's default."""
    generator, hidden, last = torch.Generator().manual_seed(seed), head.layers[0], head.last.linear
    torch.nn.init.kaiming_normal_(hidden.weight, generator=generator)
    torch.nn.init.xavier_normal_(last.weight, generator=generator)
    for linear in (hidden, last):
        torch.nn.init.zeros_(linear.bias)


def on_graphs(partition, config) -> np.ndarray:
    """Test accuracy by fold and epoch. Nine folds train, and the rate falls linearly to zero."""
    data, task = load_worker_data(partition, config, Group(), torch.device("cpu")), task_of(partition.info.graph)
    # The folds say which graphs train, so every graph of a batch has to bring its label.
    block = replace(data.shard.block, roles=np.full_like(data.shard.block.roles, TRAIN))
    data, curves = replace(data, shard=replace(data.shard, block=block)), np.zeros((10, config.epochs))
    assert (np.diff(block.graphs[data.graphs.first_rows]) == 1).all(), "The graphs must be numbered as in the file."
    for fold, (parts, test) in enumerate(graph_folds(block.labels[data.graphs.first_rows], config.batch_size)):
        *batches, tested = (graphs_batch(data, graphs, 0, (), True) for graphs in (*parts, test))
        model = task.build(config, data.whole.ids, fold).network
        initialize_head(model.head, config.seed * 10 + fold)
        optimizer = torch.optim.Adam(model.parameters(), config.lr, weight_decay=config.weight_decay, fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, config.epochs)
        for epoch in range(config.epochs):
            for number, labeled in enumerate(batches):
                batch = replace(labeled.batch, rng_key=(config.seed, fold, epoch, number))
                optimizer.zero_grad()
                local_loss(model, task.objective, replace(labeled, batch=batch)).backward()
                optimizer.step()
            schedule.step()
            with torch.no_grad():
                curves[fold, epoch] = percent_right(model.eval()(tested.batch), tested.labels)
    return curves
