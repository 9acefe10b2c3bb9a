"""Sweeps on a real Ray, and what they leave in MLflow and for a browser."""

import contextlib
import json
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import dist_dignn
from tests.support.browser import page_and_errors, screenshot
from tests.support.edges import circles
from tests.support.network import free_port
from tests.support.processes import COMMAND, background, listens, marked_processes, run, succeeds, wait_until
from tests.support.tracking import children, client

pytestmark = pytest.mark.figures

SPACE = "lr: {grid: [0.01, 1.0e+30, 1.0e-6, 0.02, 2.0e-6, 0.03, 3.0e-6, 0.015]}\nmu: {log_uniform: [0.5, 5]}\n"
NAME = "<script>alert(1)</script>"


def records(out):
    return {path.parent.name: json.loads(path.read_text()) for path in out.glob("trials/*/trial.json")}


def ended(out):
    return {name: record for name, record in records(out).items() if record["status"] != "running"}


@pytest.fixture(scope="module")
def sweep(demo_graph, ray_address, tmp_path_factory):
    """A sweep whose driver was killed half-way on a Ray of its own, and which was then resumed on the cluster."""
    folder = tmp_path_factory.mktemp("sweep")
    out, mark = folder / "out", str(folder)
    (folder / "space.yaml").write_text(SPACE)
    arguments = ["tune", demo_graph, "--out", out, "--space", folder / "space.yaml", "--epochs", 40, "--splits", 2]
    arguments += [
        "--grace-epochs",
        8,
        "--max-concurrent",
        1,
        "--threads",
        1,
        "--gpus",
        0,
        "--set",
        "hidden=8",
        "--resume",
    ]
    arguments += ["--experiment", "sweeps", "--run-name", NAME, "--tag", "team=risk"]
    with background(*COMMAND, *arguments, log=folder / "log", env={"TEST_MARK": mark}) as driver:
        wait_until(lambda: len(ended(out)) >= 3 or driver.poll() is not None, 300)
        assert driver.poll() is None, (folder / "log").read_text()
        driver.kill()
        run_id = json.loads((out / "sweep.json").read_text())["mlflow_run_id"]
        wait_until(lambda: client().get_run(run_id).info.status != "RUNNING")
    for process in marked_processes(mark):  # Ray's would take a minute to end by themselves.
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    before = ended(out)
    statuses = [run.info.status for run in (client().get_run(run_id), *children(run_id))]
    finished = succeeds(run(*COMMAND, *arguments, "--address", ray_address))
    result = json.loads((out / "result.json").read_text())
    return SimpleNamespace(
        out=out, arguments=arguments, before=before, statuses=statuses, said=finished, result=result, run_id=run_id
    )


def test_a_killed_sweep_shows_as_killed_and_resumes_without_repeating_a_trial(sweep):
    assert sweep.statuses[0] == "KILLED" and "RUNNING" not in sweep.statuses and 3 <= len(sweep.before) < 8
    assert {name: records(sweep.out)[name] for name in sweep.before} == sweep.before
    assert sweep.said.stderr.count("/8]") == 8 - len(sweep.before) and sweep.result["mlflow_run_id"] == sweep.run_id
    assert sweep.said.stdout.startswith("val accuracy") and not (sweep.out / ".tune").exists()


def test_poor_trials_are_stopped_a_failed_one_is_survived_and_validation_picks_the_winner(sweep):
    trials = sweep.result["trials"]
    assert trials[1]["status"] == "failed" and "NaN or infinite at step" in trials[1]["error"]
    assert [(trials[k]["status"], trials[k]["epochs"]) for k in (0, 2, 4, 6)] == [("finished", 40)] + [
        ("stopped", 8)
    ] * 3
    best = max(trials, key=lambda trial: trial["val"] or 0)
    assert best["config"].items() <= sweep.result["best_config"].items()
    assert len(sweep.result["runs"]) == 2 and sweep.result["runs"][0]["val"] == best["val"]
    assert "test" not in json.dumps(records(sweep.out))


def test_the_winners_config_repeats_its_run_and_its_folder_predicts(sweep, demo_graph):
    again = dist_dignn.train(demo_graph, config=sweep.out / "best.yaml", threads=1)
    assert [run.loss for run in again.runs] == [run["loss"] for run in sweep.result["runs"]]
    assert dist_dignn.load(sweep.out).score()["test_accuracy"] == sweep.result["runs"][0]["test"]


def test_mlflow_has_a_parent_and_one_child_for_each_trial(sweep):
    parent, trials = client().get_run(sweep.run_id), children(sweep.run_id)
    assert (parent.info.status, parent.info.run_name, parent.data.params["sweep.trials"]) == ("FINISHED", NAME, "8")
    assert Counter(trial.info.status for trial in trials) == {"FINISHED": 7, "FAILED": 1}
    for child, trial in zip(trials, sweep.result["trials"], strict=True):
        assert (child.data.params["lr"], child.data.metrics.get("val")) == (str(trial["config"]["lr"]), trial["val"])
        assert len(client().get_metric_history(child.info.run_id, "loss")) == trial["epochs"]
        assert child.data.tags["team"] == "risk"


def test_a_finished_sweep_is_not_run_again_nor_changed(sweep, cli):
    assert "has finished already" in cli(*sweep.arguments)[2]
    assert "already holds a sweep" in cli(*(a for a in sweep.arguments if a != "--resume"))[2]
    assert "was started with hidden=8" in cli(*sweep.arguments, "--set", "hidden=9")[2]
    assert "has chosen its winner" in cli(*sweep.arguments, "--trials", 9)[2]
    assert "holds a sweep" in cli("train", *sweep.arguments[1:4], "--resume")[2]


def test_the_report_and_mlflows_pages_show_the_sweep_in_a_browser(sweep, tmp_path):
    port, experiment = free_port(), client().get_run(sweep.run_id).info.experiment_id
    with (
        background(*COMMAND, "ui", "--port", port, log=tmp_path / "log", cwd=tmp_path),
        page_and_errors() as (page, errors),
    ):
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((sweep.out / "report.html").as_uri())
        screenshot(page, "report")
        assert page.inner_text("h1") == NAME and page.locator("#ranking tbody tr").count() == 8
        drawn = page.evaluate("[...document.images].filter(image => image.naturalWidth).map(image => image.id)")
        assert drawn == [
            "trials",
            "mu",
            "importance",
            "loss",
            "accuracy",
            "sweeps",
            "error",
            "confusion",
            "precision-recall",
            "reliability",
            "partition",
            "time",
        ]
        assert not errors and len([url for url in requests if not url.startswith("data:")]) == 1

        wait_until(lambda: listens(port))
        page.goto(f"http://127.0.0.1:{port}/#/experiments/{experiment}/runs?workflowType=machine_learning")
        page.locator("[role=row]", has_text=NAME).locator("button").first.click()
        page.get_by_text("trial 7", exact=True).wait_for()
        screenshot(page, "runs")
        assert page.get_by_text("trial ").filter(visible=True).count() >= 8
        page.goto(f"http://127.0.0.1:{port}/#/experiments/{experiment}/runs/{sweep.run_id}/model-metrics")
        page.get_by_placeholder("Search metric charts").fill("val_accuracy")
        curve = page.locator("path.js-line").first
        curve.wait_for(state="attached")
        screenshot(page, "curve")
        assert curve.get_attribute("d").count("L") > 5
    assert [path.name for path in tmp_path.iterdir()] == ["log"]


def test_trials_of_two_workers_give_the_curves_of_one(demo_graph, ray_address):
    """The first trial is far ahead, so the second is stopped at the first rung and must free its workers."""
    settings = {"hidden": 8, "epochs": 12, "dtype": "float64", "encoder": "linkx"}
    space = {"lr": {"grid": [0.02, 1e-7]}}
    placement = {"workers": 2, "gpus": 0, "address": ray_address}
    result = dist_dignn.tune(demo_graph, **placement, space=space, grace_epochs=8, max_concurrent=1, **settings)
    assert [trial.status for trial in result.trials] == ["finished", "stopped"] and len(result.peak_rss_mib) == 2
    expected = dist_dignn.train(demo_graph, lr=0.02, **settings).runs[0].loss
    for losses in ([epoch["loss"] for epoch in records(Path(result.out))["0000"]["history"]], result.runs[0].loss):
        np.testing.assert_allclose(losses, expected, rtol=0, atol=1e-9)
    assert len(list(Path(demo_graph).glob("partitions/*-2"))) == 1


def test_a_sweep_trains_links(imported, ray_address):
    settings = {"task": "link", "signatures": 64, "epochs": 8, "gpus": 0, "address": ray_address}
    result = dist_dignn.tune(imported(circles()).path, trials=2, max_concurrent=1, **settings)
    assert "lr" in result.best_config
    assert result.scores["model"]["roc_auc"] == result.test > 0.9
