"""Runs against a real ``mlflow server`` that asks for a login, is down, or goes down."""

import json
import time
from pathlib import Path

import pytest

import dist_dignn
from dist_dignn.tuning.sweep import Sweep
from tests.support.graphs import small_data
from tests.support.network import free_port
from tests.support.processes import kill_tree, listens, wait_until
from tests.support.runs import assert_recorded_once
from tests.support.tracking import LOGIN, children, client, server


def test_a_server_that_is_down_is_said_at_once_without_its_password(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{free_port()}")
    with pytest.raises(
        dist_dignn.DistDignnError, match=r"Cannot use the MLflow store at http://127.*Start it"
    ) as caught:
        dist_dignn.train(small_data(), out=tmp_path / "run")
    assert "secret" not in str(caught.value) and not (tmp_path / "run").exists()


def test_a_server_with_a_login_that_goes_down_costs_no_result(tmp_path, monkeypatch, capsys):
    port, out = free_port(), tmp_path / "sweep"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
    sweep = {"out": out, "hidden": 8, "epochs": 6, "trials": 3, "max_concurrent": 1, "resume": True}
    with server(tmp_path, port) as process:
        wait_until(lambda: listens(port))
        with pytest.raises(dist_dignn.DistDignnError, match="Set MLFLOW_TRACKING_USERNAME"):
            dist_dignn.train(small_data())
        for name, value in LOGIN.items():
            monkeypatch.setenv(name, value)
        whole = dist_dignn.train(small_data(), hidden=8, epochs=3, registered_model="churn")
        assert dist_dignn.load("models:/churn/1").predict() == dist_dignn.load(whole.out).predict()

        def stop_the_server_midway(self, number, *arguments, end=Sweep.end):
            end(self, number, *arguments)
            if number == 1:
                kill_tree(process)
                time.sleep(3)  # Longer than the sender's pause.

        monkeypatch.setattr(Sweep, "end", stop_the_server_midway)
        result = dist_dignn.tune(small_data(), **sweep)
    assert json.loads(Path(out, "result.json").read_text()) == result.model_dump() and len(result.trials) == 3
    said = capsys.readouterr().err
    assert said.count("MLflow does not answer") == 1 and "The MLflow run is incomplete" in said

    with server(tmp_path, port):
        wait_until(lambda: listens(port))
        assert dist_dignn.tune(small_data(), **sweep).trials == result.trials
        assert assert_recorded_once(out, result.runs[0].loss, tolerance=0) == result.mlflow_run_id
        logged = [client().get_metric_history(run.info.run_id, "loss") for run in children(result.mlflow_run_id)]
        assert list(map(len, logged)) == [trial.epochs for trial in result.trials]
