"""From tables of edges to scored pairs and lists of new links."""

import json
import re
import shlex
from dataclasses import replace
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import average_precision_score, roc_auc_score
from torch_geometric.data import Data

import dist_dignn
from dist_dignn.distributed import Group
from dist_dignn.errors import InputError
from dist_dignn.pairs import candidates
from dist_dignn.pairs.links import Links
from dist_dignn.prediction.outputs import Outputs
from dist_dignn.tasks.pair_questions import TopK
from tests.support.cases import LINKS
from tests.support.edges import circles, purchases
from tests.support.graphs import small_data
from tests.support.processes import REPOSITORY
from tests.support.tables import importer
from tests.support.tracking import client
from tests.support.workers import run_job, run_question

QUICK = {"task": "link", "signatures": 64, "epochs": 8, "quiet": True}


@pytest.fixture(scope="module")
def friends(tmp_path_factory):
    """A tenth of the links is kept from the import."""
    folder, edges = tmp_path_factory.mktemp("friends"), circles()
    graph = importer(folder)(edges[200:])
    result = dist_dignn.train(graph.path, out=folder / "R", **QUICK)
    return graph, result, dist_dignn.load(result.out), edges[:200]


def test_the_model_stands_beside_the_heuristics_everywhere(friends):
    _, result, model, _ = friends
    ours, rival = result.scores["model"], result.scores["adamic_adar"]
    assert result.test == ours["roc_auc"] > rival["roc_auc"] + 0.02 > 0.8
    assert ours.keys() == result.scores["common_neighbors"].keys() >= {"pr_auc", "hits_at_100", "mrr"}
    assert {name: model.score()[f"test_{name}"] for name in ours} == pytest.approx(ours)
    logged = client().get_run(result.mlflow_run_id).data.metrics
    assert (logged["test_mrr"], logged["adamic_adar/test_mrr"]) == (ours["mrr"], rival["mrr"])
    assert f"{rival['roc_auc']:.4f}" in (Path(result.out) / "report.html").read_text()


def test_the_metrics_are_those_of_the_stored_predictions(friends):
    result = friends[1]
    rows = pd.read_parquet(f"{result.out}/model/predictions.parquet").query("split == 'test'")
    true = rows.label.astype(bool)
    links, others = rows.score[true].to_numpy(), np.sort(rows.score[~true])
    expected = {
        "roc_auc": roc_auc_score(true, rows.score),
        "pr_auc": average_precision_score(true, rows.score),
        "hits_at_20": (links > others[-20]).mean(),
        "mrr": (1 / (1 + (others > links[:, None]).sum(1))).mean(),
    }
    assert {name: result.scores["model"][name] for name in expected} == pytest.approx(expected)


def test_given_pairs_keep_their_ids_and_order_and_either_end_may_come_first(friends):
    _, result, model, unseen = friends
    pairs = pd.concat([unseen, unseen.assign(target=np.roll(unseen.target, 1))], ignore_index=True)
    found = model.predict(pairs=pairs).to_pandas()
    assert found[["source", "target"]].equals(pairs)
    assert roc_auc_score(pairs.index < len(unseen), found.score) > 0.9
    assert model.predict(pairs=list(zip(pairs.target, pairs.source, strict=True)))[
        "score"
    ].to_pylist() == pytest.approx(found.score, abs=1e-5)
    assert mlflow.pyfunc.load_model(f"{result.out}/model").predict(pairs).equals(found)


@pytest.mark.parametrize(
    "text",
    [
        "p-1,p-2\np-3,p-4\n",
        "Candidates\n\nTo;From;note\np-2;p-1;a\n\np-4;p-3;b\n",
        "\ufeff SOURCE \tTarget\r\np-1\tp-2\r\np-3\tp-4\r\n",
    ],
)
def test_a_file_of_pairs_is_read_as_people_save_it(text, friends, tmp_path):
    (tmp_path / "pairs.csv").write_text(text)
    assert friends[2].predict(pairs=tmp_path / "pairs.csv") == friends[2].predict(
        pairs=[("p-1", "p-2"), ("p-3", "p-4")]
    )


def test_the_lists_hold_the_best_new_links(friends, monkeypatch):
    graph, _, model, _ = friends
    some = graph.ids[:40]
    new = [(a, b) for a in some for b in graph.ids if a != b and (a, b) not in graph.edges]
    exact = model.predict(pairs=new).to_pandas().sort_values("score", ascending=False).groupby("source").head(5)
    assert len(graph.ids) > 2 * 10 * (candidates.BY_WALKS + candidates.BY_FEATURES + candidates.BY_DEGREE)
    listed = model.predict(top_k=5, nodes=some).to_pandas()
    assert listed.source.tolist() == np.repeat(some, 5).tolist() and listed["rank"].tolist() == [1, 2, 3, 4, 5] * 40
    assert len(listed.merge(exact, on=["source", "target"])) >= 0.98 * len(exact)
    assert (listed.groupby("source").score.diff().dropna() <= 0).all()


def test_another_graph_with_new_nodes_is_scored(friends, imported):
    other = imported(circles(seed=1).replace("p-", "q-", regex=True))
    assert friends[2].score(other.path)["test_roc_auc"] > 0.9
    assert friends[2].predict(other.path, top_k=1)["source"].to_pylist() == other.ids


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--pairs", "unknown.csv"], r"unknown.csv, line 3: 'P-2' .* is no node of G.*--graph"),
        (["--top-k", 3, "--nodes", "unknown.csv"], r"line 3: 'P-2' .* is no node.*'p-2'"),
        ([], "Give --pairs FILE"),
        (["--top-k", 0], "from 1 to 10,000"),
        (["--top-k", 3, "--pairs", "unknown.csv"], "Give one of the two"),
    ],
)
def test_a_bad_request_is_refused_and_writes_nothing(arguments, said, friends, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("unknown.csv").write_text("source,target\np-0,p-1\nP-2,p-1\n")
    status, _, error = cli("predict", friends[1].out, "--out", "p.csv", *arguments)
    assert status and re.search(said, error) and not Path("p.csv").exists(), error


@pytest.mark.parametrize(
    ("edges", "said"),
    [
        (torch.arange(30).view(2, -1), "too few edges to split.* 15, .* 20"),
        (torch.ones(9, 9).nonzero().T, "not joined"),
    ],
)
def test_a_graph_that_cannot_be_split_is_refused(edges, said):
    with pytest.raises(InputError, match=said):
        dist_dignn.train(Data(edge_index=edges, num_nodes=int(edges.max()) + 1), **QUICK)


@pytest.mark.parametrize("settings", [{}, {"batch_size": 30, "fanout": 2}])
def test_a_stopped_run_resumes_on_other_workers_to_the_same_curve(settings, make_job, workers):
    graph, settings = small_data(rich=True), {**LINKS, "dtype": "float64", "epochs": 2, **settings}
    stopped = make_job(graph, **settings)
    assert run_job(Group(), stopped, stop_after=13) is None
    resumed = workers(2).call(run_job, replace(make_job(graph, 2, **settings), out=stopped.out))[0]
    whole = run_job(Group(), make_job(graph, **settings))
    np.testing.assert_allclose(resumed.runs[0].loss, whole.runs[0].loss, rtol=0, atol=1e-9)
    assert resumed.scores["model"] == pytest.approx(whole.scores["model"])
    lists = stopped.out / "model", TopK(Links, stopped.partition.info.graph, 3, np.arange(120))
    jobs = [make_job(graph, size, **settings) for size in (1, 2)]
    run_question(Group(), *lists, jobs[0])
    workers(2).call(run_question, *lists, jobs[1])
    (one,), (two,) = map(Outputs, jobs)
    np.testing.assert_array_equal(two.nodes, one.nodes)
    assert two.values == pytest.approx(one.values)


def test_the_sides_of_a_bipartite_graph_are_never_mixed_up(imported, caplog):
    bought = purchases(60, 40)[0]
    model = dist_dignn.load(dist_dignn.train(imported(bought, bipartite=True).path, **QUICK | {"epochs": 1}).out)
    assert model.predict(top_k=60, nodes={"target": [7]})["target"].to_numpy().max() > 40
    with pytest.raises(InputError, match="no node on that side"):
        model.predict(top_k=1, nodes={"item": [50]})
    with pytest.raises(InputError, match="--source and --target swapped"):
        model.predict(imported(bought, bipartite=True, source="item", target="user").path, top_k=1)

    named = pd.DataFrame({"user": "u" + bought.user.astype(str), "item": "i" + bought.item.astype(str)})
    both = pd.DataFrame({"id": ["new", *named.user.unique(), *named.item.unique()]})
    listed = model.predict(imported(named, both).path, top_k=5).to_pandas()
    assert "new" in set(listed.source) and set(listed.target.str[0]) == {"i"}
    assert "also lists" not in caplog.text and imported(named, both, bipartite=True) and "also lists 60" in caplog.text


def test_the_manuals_recommender_runs(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bought, items = purchases()
    bought.to_csv("purchases.csv", index=False), items.to_csv("items.csv", index=False)
    for line in (REPOSITORY / "docs/links.md").read_text().split("```")[1].replace("\\\n", "").strip().splitlines():
        words = shlex.split(line, comments=True)[1:]
        status, _, error = cli(*words, *["--epochs=5", "--set=signatures=64"] * (words[0] == "train"))
        assert status == 0, error
    scores, top = json.loads(Path("R/result.json").read_text())["scores"], pd.read_csv("top10.csv")
    assert scores["model"]["roc_auc"] > 0.8 and scores["common_neighbors"]["roc_auc"] == 0.5
    assert top.groupby("source").size().to_dict() == dict.fromkeys(bought.user, 10)
    assert top.merge(bought, left_on=["source", "target"], right_on=["user", "item"]).empty
    assert (top.source % 5 == top.target % 5).mean() > 0.9
