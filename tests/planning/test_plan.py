"""A plan's meaning lies in its values, and not in which of them were typed."""

import pytest
import torch
from safetensors.torch import load_file
from torch_geometric.data import Data

import dist_dignn
from dist_dignn.config import FREE_TEXT, Plan, Request
from dist_dignn.distributed import Group
from dist_dignn.graph.sources import open_graph
from dist_dignn.planning.checks import check_trainable
from dist_dignn.planning.model_choice import choose_model
from dist_dignn.planning.plan import make_plan, resuming
from dist_dignn.planning.presets import with_preset
from dist_dignn.tasks.registry import with_task
from tests.support.graphs import shapes, small_data
from tests.support.workers import run_job


def path():
    nodes = torch.arange(200)
    edges = torch.stack([nodes[:-1], nodes[1:]])
    return Data(x=torch.ones(200, 2), y=nodes // 100, edge_index=torch.cat([edges, edges.flip(0)], 1))


def rare():
    return small_data(y=(torch.arange(120) % 12 == 0).long())


GRAPHS = {
    "compact": (small_data, {}, "dignn"),
    "long": (path, {}, "dignn-deep"),
    "long, in batches": (path, {"batch_size": 16}, "dignn-deep"),
    "rare": (rare, {}, "dignn-tabular"),
    "preset": (small_data, {"preset": "cornell5"}, "dignn"),
    "graphs": (shapes, {}, "dignn"),
    "links": (small_data, {"task": "link"}, "dignn"),
}


def plan_of(store, settings):
    request = choose_model(with_preset(Request.of(settings), None), store)
    return make_plan(request, store.info)


@pytest.fixture(params=GRAPHS)
def planned(request, cache):
    make, settings, model = GRAPHS[request.param]
    store = with_task(open_graph(make(), cache), Request.of(settings), cache)[0]
    plan = plan_of(store, settings)
    assert plan.model == model
    return store, settings, plan


def test_typing_what_would_be_chosen_changes_nothing(planned):
    """A model that is named has its own defaults, and a fanout names neighbor sampling."""
    store, settings, plan = planned
    for key, value in plan:
        if key not in ("model", "fanout"):
            assert plan_of(store, settings | {key: value}) == plan, key


def test_auto_leaves_any_setting_open():
    assert Request.of(dict.fromkeys(Plan.model_fields.keys() - FREE_TEXT, "auto")) == Request()
    assert Request.of({"address": "auto"})["address"] == "auto"


def test_a_setting_of_a_model_does_not_choose_the_model(cache):
    store = open_graph(path(), cache)
    for settings in ({"hidden": 64}, {"mu": 2.1}, {"dropout": 0.5}, {"encoder": "table"}):
        plan = plan_of(store, settings)
        assert plan.model == "dignn-deep"
        assert settings.items() <= dict(plan).items()
    assert plan_of(store, {"solver": "picard"}).model == "dignn"  # dignn-deep diverges with it.


def test_resuming_takes_the_stored_plan_whatever_the_defaults_have_become(planned):
    store, settings, plan = planned
    stored = plan.model_copy(update={"hidden": 7, "lr": 0.123, "encoder": "ax", "label_inputs": 0, "workers": 3})
    resumed = make_plan(choose_model(resuming(Request.of(settings), stored), store), store.info)
    assert resumed == stored.model_copy(update={"workers": 1})


def test_a_run_is_resumed_without_its_settings(tmp_path):
    first = dist_dignn.train(small_data(), out=tmp_path, model="sage", hidden=4, epochs=2, quiet=True)
    assert dist_dignn.train(small_data(), out=tmp_path, resume=True) == first
    with pytest.raises(dist_dignn.DistDignnError, match=r"preset=none \(now cora\)"):
        dist_dignn.train(small_data(), out=tmp_path, resume=True, preset="cora")


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"negatives": 9}, "negatives has no effect, since it is not for a model of nodes"),
        ({"linear_features": 2}, "linear_features has no effect, since linear_path is 0"),
        ({"picard_iterations": 3}, "the solver is not picard"),
        ({"table_fanout": 3}, "no neighbors are sampled"),
        ({"table_fanout": 3, "batch_size": 8}, "the encoder sums over all neighbors"),
        ({"task": "link", "embeddings": False, "dropout": 0.1}, "the pairs' head gets no embeddings"),
        ({"linear_path": 0.5, "linear_features": 2, "negatives": 4}, None),
    ],
)
def test_a_setting_without_effect_is_named(settings, said, cache, caplog):
    store, request = with_task(open_graph(small_data(), cache), Request.of(settings), cache)
    check_trainable(request, make_plan(request, store.info), store.info)
    assert said in caplog.text if said else "no effect" not in caplog.text


@pytest.mark.parametrize(
    ("settings", "train_tol"),
    [({}, 0.05), ({"tol": 1e-4}, 0.05), ({"tol": 1e-6}, None), ({"dropout": 0}, None), ({"solver": "cg"}, None)],
)
def test_only_training_with_dropout_solves_loosely(settings, train_tol, make_job):
    graph = make_job(small_data()).partition.info.graph
    assert make_plan(Request.of({"model": "dignn", **settings}), graph).train_tol == train_tol


@pytest.mark.parametrize(
    ("settings", "learned"),
    [
        ({"batch_size": 16}, True),
        ({}, False),
        ({"batch_size": 16, "model": "dignn"}, False),
        ({"batch_size": 16, "sampler": "parts"}, False),
        ({"batch_size": 16, "solver": "picard"}, False),
        ({"model": "dignn", "learn_mu": True}, True),
    ],
)
def test_mu_is_learned_in_sampled_batches_or_on_request(settings, learned, make_job):
    job = make_job(small_data(), **{"model": "dignn-rw", "epochs": 2, **settings})
    run_job(Group(), job)
    stored = load_file(f"{job.out.uri}/model/weights.safetensors").get("network.diffusion.mu_shift")
    assert learned == (stored is not None and bool(stored != 0))
