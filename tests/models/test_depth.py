"""The deep models, label propagation, and the choice of a model."""

import json
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch_geometric.data import Data
from torch_geometric.nn import GATConv, GCNConv, SAGEConv
from torch_geometric.utils import coalesce, grid, remove_self_loops

import dist_dignn
from dist_dignn.config import Request
from dist_dignn.distributed import Group
from dist_dignn.graph.sources import open_graph
from dist_dignn.loaders.worker_data import load_worker_data
from dist_dignn.planning.model_choice import choose_model, measure_extent
from dist_dignn.planning.plan import varied
from dist_dignn.solvers import elimination
from tests.support.cases import DEEP
from tests.support.chains import chain_data
from tests.support.graphs import shapes, small_data
from tests.support.models import build_model
from tests.support.parity import assert_same_result
from tests.support.roads import road_data
from tests.support.workers import run_job


def data_of(job):
    return load_worker_data(job.partition, job.config, Group(), torch.device("cpu"))


@pytest.mark.parametrize("kind", ["gcn", "sage", "gat"])
@torch.no_grad()
def test_a_block_is_pygs_convolution_beside_a_linear(kind, make_job):
    graph = small_data()
    graph.edge_index = coalesce(remove_self_loops(graph.edge_index)[0])
    job = make_job(graph, model=kind, layers=1, residual=True, dtype="float64")
    model = build_model(job.config, job.partition.info.graph, (batch := data_of(job).whole).ids, 0).eval()
    (ours,), x = model.layers, graph.x.double()
    ours.message.bias.zero_()
    theirs = {"gcn": GCNConv, "sage": partial(SAGEConv, root_weight=False), "gat": GATConv}[kind](
        24, 8, bias=False
    ).double()
    (theirs.lin_l if kind == "sage" else theirs.lin).weight.copy_(ours.message.weight.T)
    if kind == "gat":
        theirs.att_dst.copy_(ours.attention.weight[0]), theirs.att_src.copy_(ours.attention.weight[1])
    assert_close(model.represent(batch), (theirs(x, graph.edge_index) + ours.own(x, batch)).relu())


def with_an_iterated_core(group, job):
    with patch.object(elimination, "SMALL_CORE", 0):
        return run_job(group, job)


@pytest.mark.parametrize(
    ("work", "owners"), [(run_job, None), (run_job, np.arange(300) % 2 * 2), (with_an_iterated_core, None)]
)
def test_workers_that_eliminate_give_the_run_of_one(work, owners, make_job, workers):
    graph, settings = (
        road_data(300),
        DEEP | {"mu": 1e-3, "solver": "elimination", "ranges": 1, "label_propagation": False},
    )
    settings |= {"dtype": "float64", "epochs": 3}
    one = run_job(Group(), make_job(graph, **settings))
    many = workers(3).call(work, make_job(graph, 3, owners, **settings))[0]
    assert_same_result(many, one)
    np.testing.assert_allclose(many.ranges, one.ranges, rtol=1e-7)


def test_a_trial_keeps_what_was_given_and_another_model_brings_its_own_defaults(make_job):
    job = make_job(road_data(300), model="dignn-deep", residual=False)
    same, other = (varied(job.config, trial, job.partition.info.graph) for trial in ({"lr": 0.1}, {"model": "gcn"}))
    assert same == job.config.model_copy(update={"lr": 0.1}) and (same.residual, same.norm) == (False, "batch")
    assert (other.norm, other.label_propagation, other.hidden) == ("none", False, 8)


def lattice(side):
    return Data(x=torch.ones(side**2, 2), y=torch.arange(side**2) % 2, edge_index=grid(side, side)[0])


def one_way_chains():
    return (graph := chain_data(8, 0)).update({"edge_index": graph.edge_index[:, : graph.num_edges // 2]})


@pytest.mark.parametrize(
    ("graph", "given", "expected"),
    [
        (lambda: road_data(3000), {}, {"model": "dignn-deep", "mu": 1e-3}),
        (lambda: lattice(40), {"lr": 0.1, "epochs": 3}, {"model": "dignn-deep"}),
        (one_way_chains, {}, {"model": "dignn-deep", "mu": 1e-3, "undirected": True}),
        (one_way_chains, {"undirected": False}, {"model": "dignn-deep"}),
        (small_data, {}, {}),
        (lambda: small_data(edges=0), {}, {}),
        (shapes, {}, {}),
        (lambda: lattice(40), {"model": "dignn"}, {}),
        (lambda: lattice(40), {"preset": "cora"}, {}),
        (lambda: lattice(40), {"mu": 2.1, "hidden": 64}, {"model": "dignn-deep"}),
        (lambda: lattice(40), {"batch_size": 9}, {"model": "dignn-deep"}),
        (lambda: lattice(40), {"batch_size": 9, "fanout": "5,5"}, {"model": "dignn-rw", "label_propagation": True}),
    ],
)
def test_a_long_graph_gets_the_deep_model_unless_a_model_or_a_preset_is_named(graph, given, expected, cache):
    asked = Request.of(given | {"boosting": False})
    chosen = choose_model(asked, open_graph(graph(), cache)).as_plan()
    assert {key: value for key, value in chosen if value != asked[key]} == expected


@pytest.mark.parametrize(("name", "long"), [("minesweeper", True), ("cora", False), ("citeseer", False)])
def test_the_extent_of_real_graphs(name, long, cache, data_root):
    extent = measure_extent(open_graph(name, cache, str(data_root)))
    assert (extent.hops >= extent.small_world) == long


def test_a_run_with_no_settings_says_why_reports_its_ranges_resumes_and_predicts(tmp_path, capsys):
    graph, out = road_data(1000), tmp_path / "run"
    result = dist_dignn.train(graph, out=out, epochs=3)
    assert "Choosing dignn-deep, since the graph is long" in capsys.readouterr().err
    assert result.test > 0.8 > 0.4 > result.features_alone.test
    stored, page = json.loads((out / "result.json").read_text()), (out / "report.html").read_text()
    assert np.shape(stored["ranges"]) == (4, 3) and all(f"<td>{hops:.1f}</td>" in page for hops in result.ranges[-1])
    assert f"<td>{result.test - result.features_alone.test:+.4f}</td>" in page

    longer = dist_dignn.train(graph, out=out, epochs=5, resume=True)
    assert longer.runs == dist_dignn.train(graph, epochs=5).runs
    model = dist_dignn.load(out)
    assert (model.predict()["prediction"].to_numpy() == graph.y.numpy())[graph.test_mask].mean() == longer.test
    assert len(model.predict(road_data(200, seed=1))) == 200
