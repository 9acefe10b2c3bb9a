import threading
from collections import Counter

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from dist_dignn.distributed import Group
from dist_dignn.loaders.batch import EVERYTHING
from dist_dignn.loaders.draw import draw_entries
from dist_dignn.loaders.sampler import NeighborSampler
from dist_dignn.loaders.seeds import seed_batches
from dist_dignn.loaders.steps import labeled_batches, make_sampler, sampled_batch
from dist_dignn.loaders.worker_data import load_worker_data
from dist_dignn.nn.one_hop import sharded_embeddings
from dist_dignn.tasks.classification import Classification
from dist_dignn.tasks.node import training_labels
from dist_dignn.tasks.registry import task_of
from dist_dignn.training.optimizer import ShardedAdam
from dist_dignn.training.steps import local_loss, train_step
from tests.support import dense
from tests.support.graphs import small_data
from tests.support.models import build_model


def load(job, group=None):
    return load_worker_data(job.partition, job.config, group or Group(), torch.device("cpu"))


def compare_with_the_full_step(group, job):
    data, graph = load(job, group), job.partition.info.graph
    pipeline = task_of(graph).build(job.config, data.whole.ids)
    data = data.with_labels(training_labels(pipeline, Classification(graph), data, 0))
    full = next(labeled_batches(data, job.config.model_copy(update={"batch_size": None}), 0, graph.splits[0].train, 0))
    everyone = np.random.default_rng(0).permutation(len(data.labels))
    part = make_sampler(data, job.config).sample(everyone, full.batch.rng_key)
    outcomes = []
    for labeled in (full, sampled_batch(data, job.config, part, len(everyone), 0, full.batch.rng_key, full.count)):
        model = build_model(job.config, graph, data.whole.ids, 0)
        loss = local_loss(model, Classification(graph), labeled)
        loss.backward()
        if sampled := getattr(model.adjacency, "sampled", None):
            table = model.adjacency.table
            table.grad = torch.zeros_like(table).index_copy(0, sampled[0], sampled[1].grad)
        sharded = sharded_embeddings(model)
        gradients = {name: p.grad if name in sharded else group.sum(p.grad) for name, p in model.named_parameters()}
        outcomes.append((group.sum(loss.detach()), gradients))
    assert all(gradient.any() for name, gradient in outcomes[0][1].items() if "weight" in name or "table" in name)
    assert_close(*outcomes, rtol=0, atol=1e-10)


@pytest.mark.parametrize("encoder", ["mlp", "ax", "linkx", "neighbors", "table"])
@pytest.mark.parametrize(("model", "directed"), [("dignn", False), ("dignn", True), ("dignn-rw", False)])
def test_all_seeds_and_all_neighbors_give_the_full_graphs_loss_and_gradients(
    encoder, model, directed, make_job, workers
):
    graph = small_data(directed=directed, weighted=True, sparse=directed)
    settings = {
        "batch_size": 120,
        "fanout": "-1,-1",
        "table_fanout": -1,
        "dtype": "float64",
        "tol": 1e-13,
        "dropout": 0.5,
    }
    settings |= {"label_inputs": 0.5, "head": "contrast"} if encoder in ("neighbors", "table") else {}
    compare_with_the_full_step(Group(), make_job(graph, model=model, encoder=encoder, **settings))
    workers(2).call(compare_with_the_full_step, make_job(graph, 2, model=model, encoder=encoder, **settings))


def compare_with_the_untrimmed_step(group, job, expected):
    data, graph = load(job, group), job.partition.info.graph
    seeds = np.flatnonzero(data.shard.ids % 12 == 0)
    outcomes = []
    for trimmed in (False, True):
        model = build_model(job.config, graph, data.whole.ids, 0)
        part = make_sampler(data, job.config, model.demand() if trimmed else EVERYTHING).sample(seeds, (0, 0, 0))
        loss = local_loss(model, Classification(graph), sampled_batch(data, job.config, part, len(seeds), 0, (0,), 10))
        loss.backward()
        outcomes.append((group.sum(loss.detach()), [group.sum(p.grad) for p in model.parameters()]))
    assert (part.inner is not None, part.feature_sums is not None, part.graph.core is not None) == expected
    assert_close(*outcomes, rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    ("settings", "sparse", "expected"),
    [
        ({"model": "sage"}, False, (True, True, False)),
        ({"model": "sage", "layers": 1}, False, (False, True, False)),
        ({"model": "sage", "layers": 3}, False, (True, False, False)),
        ({"model": "sage"}, True, (True, False, False)),
        ({"model": "gcn", "residual": True, "norm": "layer"}, False, (True, False, False)),
        ({"model": "gat"}, True, (True, False, False)),
        ({"model": "kipf-gcn"}, False, (True, False, False)),
        ({"model": "mlp"}, False, (False, False, False)),
        (
            {"model": "dignn-rw", "encoder": "neighbors", "laplacian": "normalized", "table_fanout": -1},
            False,
            (False, True, True),
        ),
        ({"model": "dignn", "encoder": "mlp", "head": "contrast"}, False, (False, False, True)),
    ],
    ids=str,
)
def test_a_batch_of_only_what_the_model_reads_gives_the_same_step(settings, sparse, expected, make_job, workers):
    graph = small_data(sparse=sparse, weighted=settings["model"] != "sage")
    settings = {"batch_size": 10, "fanout": "3,2", "hidden": 8, "dtype": "float64", **settings}
    settings |= {"tol": 1e-13} if "dignn" in settings["model"] else {}
    compare_with_the_untrimmed_step(Group(), make_job(graph, **settings), expected)
    workers(2).call(compare_with_the_untrimmed_step, make_job(graph, 2, **settings), expected)


def as_dense(graph, rows, columns, nodes):
    matrix = np.zeros((nodes, nodes))
    np.add.at(matrix, (rows[graph.csr.entry_rows()], columns[graph.csr.columns]), graph.weight.numpy())
    return matrix


def test_the_sampled_operator_is_unbiased(make_job):
    nodes, draws, source = 30, 2000, small_data(30, 150, weighted=True)
    job = make_job(source, encoder="linkx", batch_size=nodes, fanout=3, table_fanout=2, dtype="float64")
    sampler, exact = (
        make_sampler(load(job), job.config),
        dense.adjacency(nodes, source.edge_index, source.edge_weight).numpy(),
    )
    parts = [sampler.sample(np.arange(nodes), (0, step)) for step in range(draws)]
    degrees = (exact > 0).sum(1, keepdims=True)
    layer = np.mean([as_dense(part.graph, part.rows, part.rows, nodes) for part in parts], axis=0)
    table = np.mean([as_dense(part.links, part.rows, part.table_rows, nodes) for part in parts], axis=0)
    for mean, fanout in ((layer, 3), (table, 2)):
        # An edge is drawn with chance p, and then weighs 1/p times its weight.
        chance = np.minimum(fanout / degrees, 1)
        error = exact * np.sqrt((1 - chance) / chance / draws)
        np.testing.assert_allclose(mean[error == 0], exact[error == 0])
        scores = (mean - exact)[error > 0] / error[error > 0]
        assert len(scores) > 200 and np.abs(scores).max() < 4.5 and 0.85 < scores.std() < 1.15
    np.testing.assert_allclose(parts[0].graph.degree, exact.sum(1))


def test_every_subset_of_neighbors_is_equally_likely():
    rows = 20_000
    entries = draw_entries(np.zeros(rows, int), np.full(rows, 5), np.full(rows, 2), np.arange(rows) * 7919)
    subsets = Counter(map(frozenset, entries.reshape(-1, 2).tolist()))
    assert len(subsets) == 10 and all(abs(count - 2000) < 170 for count in subsets.values())


def test_hops_keep_to_their_fanouts_and_the_last_has_empty_rows(make_job):
    job = make_job(small_data(2000, 20_000), batch_size=5, fanout="4,2")
    part = make_sampler(load(job), job.config).sample(np.arange(5), (0,))
    counts = part.graph.csr.offsets.diff().tolist()
    first_hop = len(set(part.graph.csr.columns[:20].tolist()) - set(range(5)))
    assert counts == [4] * 5 + [2] * first_hop + [0] * (len(counts) - 5 - first_hop)
    assert len(set(part.rows)) == len(part.rows) and part.rows[:5].tolist() == list(range(5))


def my_batches(group, size, stream):
    ids = (
        np.arange(group.rank, 103, group.size)
        if group.size == 1
        else np.array_split(np.arange(103), [0, 90])[group.rank]
    )
    return [ids[places].tolist() for places in seed_batches(ids, 103, size, stream, group)]


@pytest.mark.parametrize("size", [1, 10, 103, 500])
def test_an_epoch_covers_each_seed_once_in_batches_that_do_not_depend_on_the_workers(size, workers):
    alone = my_batches(Group(), size, 1)
    assert [len(batch) for batch in alone] == [min(size, 103 - first) for first in range(0, 103, size)]
    assert sorted(seed for batch in alone for seed in batch) == list(range(103))
    shared = [
        {seed for part in parts for seed in part} for parts in zip(*workers(3).call(my_batches, size, 1), strict=True)
    ]
    assert shared == list(map(set, alone))
    assert my_batches(Group(), size, 2) != alone


def test_a_step_touches_only_the_sampled_rows_of_the_table_and_its_state(make_job):
    job = make_job(
        small_data(2000, 20_000), encoder="linkx", batch_size=4, fanout="2,2", table_fanout=2, weight_decay=0.1
    )
    data, graph = load(job), job.partition.info.graph
    model, upcoming = (
        build_model(job.config, graph, data.whole.ids, 0),
        labeled_batches(data, job.config, 0, graph.splits[0].train, 0),
    )
    optimizer = ShardedAdam(model, job.config, Group(), lazy=True)

    def tensors():
        states = (state for name, state in optimizer.state_dict().items() if name in optimizer.sharded_names())
        return [tensor.clone() for tensor in (model.adjacency.table, *states)]

    for _ in range(3):
        before, labeled = tensors(), next(upcoming)
        train_step(model, Classification(graph), optimizer, labeled)
        for old, new in zip(before, tensors(), strict=True):
            assert (old != new).any(1).nonzero()[:, 0].tolist() == sorted(labeled.batch.linked.ids.tolist())
        assert 4 < len(labeled.batch.linked.ids) <= 56


def test_the_next_batch_is_sampled_before_it_is_asked_for(make_job, monkeypatch):
    job, sample, second = make_job(small_data(), batch_size=8), NeighborSampler.sample, threading.Event()

    def watched(sampler, seeds, rng_key):
        if rng_key[-1] == 1 and threading.current_thread() is not threading.main_thread():
            second.set()
        return sample(sampler, seeds, rng_key)

    monkeypatch.setattr(NeighborSampler, "sample", watched)
    upcoming = labeled_batches(load(job), job.config, 0, 54, 0)
    next(upcoming)
    assert second.wait(60)
