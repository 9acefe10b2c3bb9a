"""Boosted trees on the neighborhood, alone and as a part of the default model."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file

import dist_dignn
from dist_dignn.config import Request
from dist_dignn.distributed import Group
from dist_dignn.graph.sources import open_graph
from dist_dignn.planning import model_choice
from dist_dignn.stages import forest
from dist_dignn.stages.neighborhood import BLOCKS, RANGES, TOL, coarsened, neighborhood
from tests.support import dense
from tests.support.graphs import shapes, small_data
from tests.support.models import training_set
from tests.support.tables import importer
from tests.support.workers import run_job

NODES = 1000


def accounts(seed=0):
    """An account is at risk if the largest amount among its neighbors exceeds 1.3."""
    random = np.random.default_rng(seed)
    ends = np.stack([np.arange(NODES).repeat(3), random.integers(NODES, size=3 * NODES)])
    amounts = random.normal(size=NODES)
    largest = np.full(NODES, -np.inf)
    np.maximum.at(largest, ends.ravel(), amounts[ends[::-1].ravel()])
    ids = np.array([f"{seed}-{node}" for node in range(NODES)])
    nodes = pd.DataFrame({"id": ids, "amount": amounts, "noise": random.normal(size=NODES), "risk": largest > 1.3})
    return pd.DataFrame({"source": ids[ends[0]], "target": ids[ends[1]]}), nodes


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    load = importer(tmp_path_factory.mktemp("boosting"))
    return lambda edges, nodes: load(edges, nodes, label="risk").path


@pytest.fixture(scope="module")
def result(imported, tmp_path_factory):
    return dist_dignn.train(imported(*accounts()), out=tmp_path_factory.mktemp("run") / "out", epochs=10, quiet=True)


def risks(result, graph=None):
    predictions = dist_dignn.load(result.out).predict(graph).to_pandas()
    return predictions.set_index(predictions.columns[0])["probability_True"]


@pytest.mark.parametrize("directed", [False, True])
def test_the_columns_are_those_of_dense_matrices(directed, make_job):
    graph = small_data(edges=200, directed=directed, weighted=True)
    batch = training_set(make_job(graph, dtype="float64")).evaluated[0].batch
    own, near, second, largest, *diffused = neighborhood(batch.graph, graph.x.double())

    a = dense.adjacency(120, graph.edge_index, graph.edge_weight.double())
    walk = F.normalize(a, p=1)
    stationary = a.sum(1) / a.sum()
    log_degree = a.sum(1, keepdim=True).log1p()
    x = torch.cat([graph.x, log_degree - stationary @ log_degree], 1)
    maxima = torch.where(a[:, :, None] > 0, x, -torch.inf).amax(1).nan_to_num(neginf=0)
    for found, expected in ((own, x), (near, walk @ x), (second, walk @ walk @ x), (largest, maxima)):
        torch.testing.assert_close(found, expected)
    for found, mu in zip(diffused[: 1 if directed else None], RANGES, strict=False):
        expected = walk @ torch.linalg.solve(torch.diag(mu + walk.sum(1)) - walk, mu * x)
        assert (found - expected + stationary @ expected).norm() < TOL * expected.norm()


def test_the_default_finds_a_threshold_that_the_network_misses_and_says_what_each_scorer_adds(result):
    network, trees = result.scorers["network"], result.scorers["boosting"]
    assert min(result.test, trees.test, trees.val) > 0.98
    assert network.test < 0.9
    assert trees.weight > network.weight
    assert json.loads(Path(result.out, "result.json").read_text())["scorers"]["boosting"] == trees.model_dump()
    report = Path(result.out, "report.html").read_text()
    assert re.search(r'id="scorers".*<td>network</td>.*<td>boosting</td>', report, re.DOTALL)


def test_the_network_is_the_one_that_a_run_without_trees_keeps(result, imported):
    alone = dist_dignn.train(imported(*accounts()), epochs=10, boosting=False, quiet=True)
    assert result.runs[0].best_epoch == alone.runs[0].best_epoch > 1
    assert (result.scorers["network"].val, result.scorers["network"].test) == (alone.val, alone.test)


def test_the_command_prints_each_scorer(result, imported, cli):
    printed = cli("train", imported(*accounts()), "--out", result.out, "--resume")[1]
    trees = result.scorers["boosting"]
    assert re.search(rf"boosting +{trees.val:.4f} +{trees.test:.4f} +{trees.weight:.2f}", printed)


def test_the_trees_need_no_known_node_and_no_label(result, imported):
    edges, nodes = accounts(seed=1)
    scores = dist_dignn.load(result.out).score(imported(edges, nodes))
    assert scores["all_examples"] == NODES
    assert scores["all_accuracy"] > 0.95


def test_the_trees_keep_their_score_when_a_compact_graph_grows(imported):
    random = np.random.default_rng(0)
    risk = random.random(1300) < np.where(np.arange(1300) < NODES, 0.4, 0.6)
    ends = random.integers(1300, size=(2, 15_000))
    ends = ends[:, (risk[ends[0]] == risk[ends[1]]) | (random.random(15_000) < 0.3)]
    nodes = pd.DataFrame({"id": range(1300), "amount": risk + random.normal(size=1300), "risk": risk})
    edges = pd.DataFrame({"source": ends[0], "target": ends[1]})
    earlier = imported(edges[ends.max(0) < NODES], nodes[:NODES])
    result = dist_dignn.train(earlier, epochs=1, quiet=True)
    assert result.scorers["boosting"].weight > 0.6
    assert dist_dignn.load(result.out).score(imported(edges, nodes))["new_accuracy"] > result.test - 0.03


def test_shuffled_rows_and_an_isolated_node_change_no_prediction(result, imported):
    edges, nodes = accounts()
    nodes = pd.concat([nodes, nodes[:1].assign(id="newcomer", amount=9.0)])
    shuffled = imported(*(table.sample(frac=1, random_state=0) for table in (edges, nodes)))
    before = risks(result)
    np.testing.assert_allclose(risks(result, shuffled)[before.index], before, rtol=0, atol=1e-6)


def test_an_explanation_names_the_neighbor_that_the_trees_have_seen(result, caplog):
    edges, nodes = accounts()
    large = set(nodes.id[nodes.amount > 1.5])
    beyond = nodes.set_index("id").amount > 1
    both_ways = pd.concat([edges, edges.set_axis(["target", "source"], axis=1)]).drop_duplicates()
    suspects = both_ways[beyond[both_ways.target].to_numpy()].drop_duplicates("source", keep=False)
    node, neighbor = suspects[suspects.target.isin(large)].iloc[0]
    causes = dist_dignn.load(result.out).explain(node, top=10).to_pandas()
    top = causes[causes.kind == "neighbor"].iloc[0]
    assert top.cause == neighbor
    odds = np.log(risks(result) / (1 - risks(result)))
    # Typical inputs make any node safe.
    change = odds[node] - odds[~nodes.set_index("id").risk].median()
    assert top.effect == pytest.approx(change, rel=0.3)
    assert causes[causes.kind == "column"].effect.sum() == pytest.approx(change, rel=0.3)
    assert "held fixed" not in caplog.text


def test_a_column_of_many_categories_neither_hides_a_numeric_one_nor_empties_the_explanation(imported):
    edges, nodes = accounts()
    nodes["city"] = [f"city {k}" for k in np.random.default_rng(0).integers(200, size=NODES)]
    nodes["risk"] = (nodes.amount.abs() > 0.7) ^ (nodes.index % 10 == 0)
    result = dist_dignn.train(imported(edges, nodes), epochs=2, quiet=True)
    assert result.test > 0.8
    causes = dist_dignn.load(result.out).explain(nodes.id[nodes.amount.idxmax()]).to_pandas()
    top = causes[causes.kind == "column"].iloc[0]
    assert (top.cause, top.effect > 2) == ("amount", True)


@pytest.mark.parametrize("sparse", [False, True])
def test_workers_fit_the_same_trees_in_float32_on_many_features(sparse, make_job, workers):
    graph = small_data(400, 1500, weighted=True)
    extra = torch.randn(400, 76, generator=torch.Generator().manual_seed(1))
    graph.x = torch.cat([graph.x, extra], 1)
    graph.x = graph.x * (graph.x > 1) if sparse else graph.x
    jobs = [make_job(graph, parts, model="mlp", boosting=True, epochs=1) for parts in (1, 2)]
    run_job(Group(), jobs[0])
    workers(2).call(run_job, jobs[1])
    one, two = (load_file(f"{job.out.uri}/model/weights.safetensors") for job in jobs)
    names = [name for name in one if ".forest." in name]
    assert one["stages.boosting.stage.forest.roots"].numel() > 3
    assert all(torch.equal(one[name], two[name]) for name in names)


def test_many_examples_are_sampled(make_job, monkeypatch):
    sizes = []
    monkeypatch.setattr(forest.Forest, "fit", lambda self, x, targets, **_: sizes.append(x.size + targets.size))
    monkeypatch.setattr("dist_dignn.stages.sample.MAX_NUMBERS", 20_000)
    training_set(make_job(small_data(NODES, 2000), boosting=True))
    assert sizes == [pytest.approx(20_000, rel=0.25)]


def test_held_out_labels_are_never_read(make_job):
    graph = small_data(300)
    graph.train_mask, graph.val_mask, graph.test_mask = (torch.arange(300) % 3 == role for role in range(3))
    changed = graph.clone()
    changed.y[~graph.train_mask] = 0
    first, second = (training_set(make_job(each, boosting=True)).node_scores[0] for each in (graph, changed))
    assert first.std(0).min() > 0
    assert torch.equal(first, second)


@pytest.mark.parametrize(
    ("graph", "settings", "boosted"),
    [
        (lambda: small_data(2000, 6000), {}, True),
        (lambda: small_data(2000, 6000, task="regression"), {"batch_size": 64, "fanout": 2, "inductive": True}, True),
        (lambda: small_data(2000, 6000), {"boosting": False}, False),
        (lambda: small_data(2000, 6000), {"model": "dignn"}, False),
        (small_data, {}, False),
        (shapes, {}, False),
    ],
)
def test_the_trees_come_with_a_chosen_model_where_there_are_enough_examples(graph, settings, boosted, cache):
    assert model_choice.choose_model(Request.of(settings), open_graph(graph(), cache))["boosting"] == boosted


def test_a_graph_that_is_too_large_goes_without_them_and_the_run_says_so(cache, monkeypatch, caplog):
    monkeypatch.setattr(model_choice, "MAX_NODES", 1999)
    with caplog.at_level("INFO", "dist_dignn"):
        assert not model_choice.choose_model(Request(), open_graph(small_data(2000, 6000), cache))["boosting"]
    assert "Leaving out boosted trees" in caplog.text


def test_no_threshold_lies_near_the_value_that_a_diffusion_has_far_from_a_rare_feature():
    columns = np.zeros((400, BLOCKS), np.float32)
    columns[:, -1] = -0.1 + np.exp(-np.arange(400) / 4)
    columns[:, 0] = columns[:, -1]
    coarse = coarsened(columns)
    assert np.diff(np.unique(coarse[:, -1])).min() > 1e-3 and coarse[-1, -1] == pytest.approx(-0.1)
    assert np.abs(coarse - columns).max() < 0.01 and (coarse[:, 0] == columns[:, 0]).all()
