"""Batches of parts, with the rest of the graph held at its stored values."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch

from dist_dignn.config import Plan, Request
from dist_dignn.distributed import Group
from dist_dignn.errors import InputError
from dist_dignn.graph.sources import open_graph
from dist_dignn.loaders.steps import labeled_batches
from dist_dignn.loaders.worker_data import load_worker_data
from dist_dignn.nn.norm import BatchNorm
from dist_dignn.partition import ensure_regions, regions
from dist_dignn.planning.checks import check_trainable
from dist_dignn.planning.plan import make_plan, resuming
from dist_dignn.tasks.registry import task_of
from tests.support.graphs import small_data
from tests.support.roads import road_data

STEPS, TRAINING = 4, 54
MODELS = {
    "neural": {"encoder": "neighbors", "mu": 1},
    "normalized": {"laplacian": "normalized", "mu": 1},
    "deep": {"model": "dignn-deep", "layers": 2, "mu": 1, "ranges": 2, "convolution": "gat"},
    "kipf-gcn": {"model": "kipf-gcn", "layers": 4},
    "sage": {"model": "sage", "layers": 3},
    "appnp": {"model": "appnp"},
    "ignn": {"model": "ignn"},
}


def prepared(make_job, graph, **settings):
    job = make_job(graph, sampler="parts", batch_size=-(-TRAINING // STEPS), dtype="float64", tol=1e-12, **settings)
    data = load_worker_data(job.partition, job.config, Group(), torch.device("cpu"))
    return job, data, labeled_batches(data, job.config, 0, TRAINING, 0)


def test_an_epoch_has_every_node_edge_and_training_label_once(make_job):
    _, data, batches = prepared(make_job, small_data())
    first, second = (list(islice(batches, STEPS)) for _ in range(2))
    for epoch in (first, second):
        graphs = [step.batch.graph for step in epoch]
        assert sorted(torch.cat([step.batch.ids for step in epoch]).tolist()) == list(range(120))
        assert sum(each.csr.entries + each.boundary.csr.entries for each in graphs) == data.whole.graph.csr.entries
        assert sum(step.count for step in epoch) == sum(len(step.rows) for step in epoch) == TRAINING
    assert first[0].batch.ids.tolist() != second[0].batch.ids.tolist()


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_with_fixed_weights_the_batches_converge_to_the_whole_graphs_output(name, directed, make_job):
    job, data, batches = prepared(make_job, small_data(weighted=True, directed=directed), **MODELS[name])
    model = task_of(job.partition.info.graph).build(job.config, data.whole.ids, 0).network.eval()
    with torch.no_grad():
        for key, weight in model.named_parameters():
            if key.endswith("mix.weight"):  # It starts at zero, which would hide the ranges.
                weight.fill_(0.1)
        model.implicit.weight.mul_(0.5) if name == "ignn" else None
        exact, errors = model(data.whole), []
        for norm in model.norms():
            norm.frozen = True
        for step in islice(batches, 30 * STEPS):
            errors.append(float((model(step.batch) - exact[step.batch.ids]).abs().max()))
    assert errors[0] > 1e-5 and max(errors[-STEPS:]) < 1e-8


def test_batch_norm_remembers_the_earlier_batches(make_job):
    _, _, batches = prepared(make_job, small_data())
    norm, (first, second) = BatchNorm(1).double(), (step.batch for step in islice(batches, 2))
    norm(torch.zeros(len(first.ids), 1), first)
    share = len(second.ids) / (len(second.ids) + (1 - 1 / STEPS) * len(first.ids))
    assert norm(torch.ones(len(second.ids), 1), second)[0].item() == pytest.approx((1 / share - 1) ** 0.5, rel=1e-4)


def test_the_gradient_is_that_of_the_batch_with_its_boundary_held(make_job):
    job, data, batches = prepared(make_job, small_data(weighted=True), mu=0.5, dropout=0)
    model = task_of(job.partition.info.graph).build(job.config, data.whole.ids, 0).network
    for step in islice(batches, STEPS + 1):
        model(step.batch)
    layer, graph = model.diffusion, step.batch.graph
    x = torch.randn(len(step.batch.ids), 8, dtype=torch.float64, generator=torch.Generator().manual_seed(0))

    def diffused(x):
        graph.boundary.rewind()
        return layer(x, graph)

    assert torch.autograd.gradcheck(diffused, x.requires_grad_(), fast_mode=True)
    assert not torch.allclose(diffused(x), layer(x, replace(graph, boundary=None)), atol=1e-3)


@pytest.mark.parametrize(
    ("settings", "sampler"),
    [
        ({"model": "appnp"}, "parts"),
        ({"model": "dignn-deep"}, "parts"),
        ({"mu": 0.05}, "parts"),
        ({"model": "appnp", "fanout": "10,10"}, "neighbors"),
        ({"model": "appnp", "sampler": "neighbors"}, "neighbors"),
        ({"model": "sage", "layers": 4, "label_inputs": 0.5}, "neighbors"),
        ({"model": "gind"}, "neighbors"),
        ({"model": "gcn"}, "neighbors"),
        ({}, "neighbors"),
    ],
)
def test_parts_are_the_default_where_the_fanout_would_cut_the_model_short(settings, sampler, cache):
    graph, asked = open_graph(small_data(), cache).info, Request.of({"batch_size": 16, **settings})
    assert make_plan(asked, graph).sampler == sampler


def test_a_run_from_before_there_were_parts_goes_on_with_neighbors(cache):
    asked = {"model": "appnp", "batch_size": 16}
    request = resuming(Request.of(asked), Plan(**asked))
    assert make_plan(request, open_graph(small_data(), cache).info).sampler == "neighbors"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"batch_size": None}, "no --batch-size is given"),
        ({"fanout": 3}, "has no fanout"),
        ({"model": "gind"}, "sampler=parts does not apply, since GIND's nonlinear flows"),
    ],
)
def test_what_cannot_go_with_parts_is_refused(settings, message, cache):
    graph = open_graph(small_data(), cache).info
    asked = Request.of({"sampler": "parts", "batch_size": 16, **settings})
    with pytest.raises(InputError, match=message):
        check_trainable(asked, make_plan(asked, graph), graph)


@pytest.mark.parametrize(("nodes", "limit", "most_cut"), [(4000, 2**23, 0.03), (4000, 0, 0.5), (40_000, 0, 0.5)])
def test_runs_of_regions_keep_neighbors_together(nodes, limit, most_cut, monkeypatch, cache):
    monkeypatch.setattr(regions, "BISECTION_LIMIT", limit)
    graph = road_data(nodes, seed=limit)
    found = ensure_regions(open_graph(graph, cache), cache)
    parts = found.load() * 8 // found.info.count
    ends = parts[graph.edge_index.numpy()]
    assert np.mean(ends[0] != ends[1]) < most_cut and np.bincount(parts).min() > nodes / 10
