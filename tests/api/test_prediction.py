"""From tables to predictions under the user's own ids."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import torch

import dist_dignn
from dist_dignn.errors import InputError
from dist_dignn.prediction.model_store import ModelInfo
from dist_dignn.prediction.outputs import Outputs
from dist_dignn.storage import Location
from dist_dignn.tasks.node import EveryNode
from tests.support.graphs import small_data
from tests.support.tables import customers, importer
from tests.support.workers import run_question

SMALL = {"hidden": 16, "epochs": 30, "quiet": True}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """An imported graph, and an inductive run on it."""
    graph = importer(tmp_path_factory.mktemp("tables"))(*customers())
    return graph, dist_dignn.train(graph.path, inductive=True, **SMALL)


def test_three_commands_take_tables_to_predictions(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    edges, nodes = customers()
    nodes.loc[:9, "label"] = None
    edges.to_csv("e.csv", index=False), nodes.rename(columns={"label": "status"}).to_csv("n.csv", index=False)
    status, said, _ = cli("import", "--edges", "e.csv", "--nodes", "n.csv", "--label", "status", "--out", "G")
    facts = dict(map(str.strip, line.split("  ", 1)) for line in said.splitlines())
    assert (status, facts["unlabelled"], facts["categories"]) == (0, "10", "city (3 values)")
    assert facts["nodes"].startswith("300") and float(facts["homophily"].split()[0]) > 0.7
    assert cli("train", "G", "--out", "R", "--set", "patience=10")[0] == 0
    status, said, _ = cli("predict", "R", "--out", "p.csv", "--embeddings")

    result, found = json.loads(Path("R/result.json").read_text()), pd.read_csv("p.csv")
    assert list(found)[:6] == ["id", "prediction", "probability_left", "probability_stayed", "split", "embedding_0"]
    assert found["id"].tolist() == nodes["id"].tolist() and found["split"][:10].isna().all()
    right = (found["prediction"] == nodes["label"]).groupby(found["split"]).mean()
    assert (right["val"], right["test"]) == (result["val"], result["test"]) and result["test"] > 0.8
    assert status == 0 and f"test accuracy   {result['test']:.4f}" in said and len(result["runs"][0]["loss"]) < 300
    assert (found["prediction"] == "left").equals(found["probability_left"] > 0.5) and found.shape == (300, 5 + 64)

    # Moved together, with the cache gone, the run still finds its graph.
    Path("moved").mkdir(), shutil.move("G", "moved"), shutil.move("R", "moved")
    assert cli("predict", "moved/R", "--out", "p.csv")[0] == 0 and pd.read_csv("p.csv").equals(found.iloc[:, :5])
    shutil.rmtree("moved/G")
    assert "is not found. Pass it as --graph" in cli("predict", "moved/R", "--out", "p.csv")[2]


def test_any_number_of_workers_and_any_memory_budget_predict_the_same(trained, make_job, workers):
    graph, result = trained
    expected = dist_dignn.load(result.out).predict(embeddings=True)
    job = make_job(graph.path, 3, encoder="neighbors", eval_memory=0.02)
    folder = Location.of(result.out) / "model"
    info = ModelInfo.read(folder)
    workers(3).call(run_question, folder, EveryNode(info.task, embeddings=True), job)
    (found,) = Outputs(job)
    np.testing.assert_allclose(
        info.objective.probabilities(found.values)[:, 0], expected["probability_left"], atol=1e-5
    )
    np.testing.assert_allclose(found.embeddings, expected["embedding"].to_pylist(), atol=1e-5)
    assert pyarrow.parquet.read_table(Path(result.out, "model/predictions.parquet")) == expected.drop_columns(
        "embedding"
    )


def test_next_months_graph_is_encoded_as_the_models_was(trained, imported, capsys):
    """The old nodes are a component of the new graph, so nothing about the new ones may change their answers."""
    _, result = trained
    model, (old_edges, old), (new_edges, new) = dist_dignn.load(result.out), customers(), customers(200, 1, 1000)
    new["age"] += 5
    new.loc[:19, "city"], new.loc[:4, "label"] = "Accra", "banned"
    nodes = pd.concat([new, old.assign(city=old["city"].str.upper())]).rename(columns=str.upper).iloc[:, ::-1]
    edges = pd.concat([old_edges, new_edges])
    later = imported(edges, nodes.to_csv(sep=";", decimal=",", index=False))
    found, scores = model.predict(later.path).to_pandas(), model.score(later.path)
    np.testing.assert_allclose(found["probability_left"][200:], model.predict()["probability_left"], atol=1e-4)
    right = found["prediction"].to_numpy() == nodes["LABEL"].to_numpy()
    unseen = np.append(np.ones(200, bool), model.predict().to_pandas()["split"] == "test")
    assert (scores["all_accuracy"], scores["new_accuracy"]) == (right[unseen].mean(), right[:200].mean())
    assert (scores["all_examples"], scores["new_examples"]) == (unseen.sum(), 200)
    assert right[:200].mean() > 0.75 and found["split"].isna().all() and "test_accuracy" not in scores
    said = capsys.readouterr().err
    assert "'city' has 1 values that the model has not seen" in said and "never seen the class 'banned'" in said

    unlabelled = imported(edges, nodes.drop(columns="LABEL"))
    assert model.score(unlabelled.path) == {} and model.predict(unlabelled.path).to_pandas().equals(found)
    with pytest.raises(InputError, match="needs the column 'age'"):
        model.predict(imported(edges, nodes.drop(columns="AGE")).path)
    with pytest.raises(InputError, match="node 'c-1000': 'old' in column 'AGE' is not a number"):
        model.predict(imported(edges, nodes.assign(AGE=["old", "young"] * 250)).path)


def test_a_later_graph_that_is_written_otherwise_is_matched_or_warned_of(imported, capsys):
    edges, nodes = customers(100)
    nodes = nodes.assign(churn=(nodes["label"] == "left").astype(int), label="x", zip=["01234", "56789"] * 50)
    nodes["day"] = pd.date_range("2024-01-01", periods=100)
    model = dist_dignn.load(dist_dignn.train(imported(edges, nodes, label="churn").path, **SMALL).out)
    later = imported(edges, nodes.assign(churn=nodes["churn"] == 1, zip=nodes["zip"].astype(int))).path
    assert model.predict(later)["prediction"] == model.predict()["prediction"]
    assert model.score(later)["all_accuracy"] == model.score()["test_accuracy"]
    assert set(capsys.readouterr().err.splitlines()) == {"100 of the 100 nodes of G were in the training graph"}

    months = imported(edges.assign(w=2), nodes.assign(age=12 * nodes["age"]), weight="w").path
    with pytest.raises(InputError, match="12 times as large"):
        model.predict(months)
    model.predict(months, allow_drift=True)
    said = capsys.readouterr().err
    assert "The values of 'age' are far from" in said and "has edge weights" in said
    with pytest.raises(InputError, match="'day' holds int64, where dates are needed"):
        model.predict(imported(edges, pa.table(nodes.assign(day=20240101))).path)


def test_undirected_trains_and_predicts_as_on_the_undirected_import(imported):
    edges, nodes = customers(60)
    edges["w"] = np.arange(len(edges)) % 3 + 1
    directed, plain = (imported(edges, nodes, weight="w", directed=flag).path for flag in (True, False))
    result, expected = dist_dignn.train(directed, undirected=True, **SMALL), dist_dignn.train(plain, **SMALL)
    assert result.runs == expected.runs != dist_dignn.train(directed, **SMALL).runs
    assert dist_dignn.load(result.out).predict(directed) == dist_dignn.load(expected.out).predict()


def test_a_model_with_a_table_refuses_a_graph_that_has_none_of_its_nodes(tmp_path):
    model = dist_dignn.load(dist_dignn.train(small_data(), encoder="linkx", **SMALL).out)
    assert model.predict(small_data()) == model.predict() and model.predict()["id"].to_pylist() == list(range(120))
    with pytest.raises(InputError, match=r"none of those nodes.* train again with --inductive"):
        model.predict(small_data(90))


@pytest.mark.parametrize("task", [None, "multilabel", "regression"])
def test_every_task_predicts_on_other_data_objects_with_or_without_labels(task, tmp_path):
    result = dist_dignn.train(small_data(task=task), **SMALL)
    model, other = dist_dignn.load(result.out), small_data(90, task=task)
    assert model.score()[f"test_{result.metric}"] == pytest.approx(result.test, rel=1e-6)
    found, known = model.predict(other)["prediction"].to_pylist(), np.arange(90) % 10 != 9
    if task == "regression":
        expected = np.sqrt(np.mean((np.array(found) - other.y.numpy())[known] ** 2))
    elif task == "multilabel":
        said, true = np.array([np.isin(range(4), row) for row in found])[known], other.y.numpy()[known]
        expected = 2 * (said & true).sum() / (said.sum() + true.sum())
    else:
        expected = (np.array(found) == other.y.numpy())[known].mean()
    assert model.write(tmp_path / "p.tsv.gz", other)[f"all_{result.metric}"] == pytest.approx(expected)
    assert len(pd.read_csv(tmp_path / "p.tsv.gz", sep="\t")) == 90
    assert model.predict(small_data(90, y=None))["prediction"].to_pylist() == found
    with pytest.raises(InputError, match="takes 24 features as they are, but data has 3"):
        model.predict(small_data(x=torch.ones(120, 3)))


def test_csv_escapes_formulas_and_parquet_is_exact(imported, tmp_path):
    ids = ["=1+1", "+a", "-b", "@c", "\tx", "'=d", "-7", "007", ' a,"b"\n', "plain"]
    nodes = pa.table({"id": ids, "size": [1.5, 2, 3, 4, 5] * 2, "label": ["=yes()", "-no"] * 5})
    graph = imported(pa.table({"from": ids[1:], "to": ids[:-1]}), nodes)
    model = dist_dignn.load(dist_dignn.train(graph.path, **SMALL).out)
    model.write(tmp_path / "p.parquet"), model.write(tmp_path / "p.csv")
    exact, text = pd.read_parquet(tmp_path / "p.parquet"), pd.read_csv(tmp_path / "p.csv", dtype=str)
    assert exact["id"].tolist() == ids and set(exact["prediction"]) <= {"=yes()", "-no"}
    assert text["id"].tolist() == [f"'{name}" for name in ids[:6]] + ids[6:]
    assert text["prediction"].tolist() == ("'" + exact["prediction"]).tolist()


@pytest.mark.parametrize("labels", [[10, -3], [True, False], ["1", "2"]])
def test_predictions_have_the_type_of_the_labels(labels, imported):
    graph = imported("from,to\n0,1\n", pa.table({"id": range(10), "x": [0.5, 2.0] * 5, "label": labels * 5}))
    found = dist_dignn.load(dist_dignn.train(graph.path, **SMALL).out).predict()
    assert found["prediction"].type == pa.array(labels).type and set(found["prediction"].to_pylist()) <= set(labels)


def test_bad_requests_are_refused_and_lose_nothing(trained, imported, cli, tmp_path):
    graph, result = trained
    (tmp_path / "nodes.csv").write_text("id,age\n")
    predict = partial(cli, "predict", result.out, "--out")
    for (status, _, said), message in [
        (predict(tmp_path / "nodes.csv"), "exists and holds no predictions"),
        (predict(tmp_path / "p.xlsx"), "End the name with .parquet, .csv"),
        (predict(tmp_path / "p.csv", "--workers", 0), "workers is 0"),
        (cli("predict", graph.path, "--out", tmp_path / "p.csv"), "is a graph store"),
        (cli("predict", tmp_path / "none", "--out", tmp_path / "p.csv"), "does not exist"),
    ]:
        assert status == 1 and message in said
    assert (tmp_path / "nodes.csv").read_text() == "id,age\n" and not (tmp_path / "p.csv").exists()

    run = shutil.copytree(result.out, tmp_path / "run")
    (run / "model/weights.safetensors").write_bytes(b"half")
    assert "is damaged (weights.safetensors" in cli("predict", run, "--out", tmp_path / "p.csv")[2]
    (run / "model/model.json").write_text('{"format": "dist-dignn model", "version": 99}')
    assert "format version 99" in cli("predict", run, "--out", tmp_path / "p.csv")[2]


def test_a_graph_that_was_replaced_is_not_taken_for_the_old_one(imported, cli, tmp_path):
    graph = imported(*customers(60))
    model = dist_dignn.load(dist_dignn.train(graph.path, **SMALL).out)
    cli("generate", "--nodes", 60, "--edges", 90, "--out", graph.path, "--overwrite")
    with pytest.raises(InputError, match="is no longer the graph that the model was trained on"):
        model.predict()
