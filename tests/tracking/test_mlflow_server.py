"""Runs against a real ``mlflow server`` that is down, or goes down."""

import json
import time

import pytest

import dist_dignn
from dist_dignn.tracking.journal import Journal
from tests.support.graphs import small_data
from tests.support.network import free_port
from tests.support.processes import background, kill_tree, listens, wait_until
from tests.support.tracking import client


def test_a_server_that_is_down_is_said_at_once_without_its_password(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{free_port()}")
    with pytest.raises(
        dist_dignn.DistDignnError, match=r"Cannot use the MLflow store at http://127.*Start it"
    ) as caught:
        dist_dignn.train(small_data(), out=tmp_path / "run")
    assert "secret" not in str(caught.value) and not (tmp_path / "run").exists()


def test_a_server_that_goes_down_costs_no_result(tmp_path, monkeypatch, capsys):
    port = free_port()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
    command = ["mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", 1]
    env = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with background(
        *command, "--backend-store-uri", "sqlite:///store.db", log=tmp_path / "log", cwd=tmp_path, env=env
    ) as server:
        wait_until(lambda: listens(port))
        whole = dist_dignn.train(small_data(), hidden=8, epochs=3)
        assert client().get_run(whole.mlflow_run_id).info.status == "FINISHED"
        assert "model/model.json" in [file.path for file in client().list_artifacts(whole.mlflow_run_id, "model")]

        add = Journal.add

        def stop_the_server_midway(journal, epoch):
            add(journal, epoch)
            if epoch.epoch == 3:
                kill_tree(server)
                time.sleep(3)  # Longer than the sender's pause.

        monkeypatch.setattr(Journal, "add", stop_the_server_midway)
        dist_dignn.train(small_data(), out=tmp_path / "run", hidden=8, epochs=6)
    assert len(json.loads((tmp_path / "run/result.json").read_text())["runs"][0]["loss"]) == 6
    assert len((tmp_path / "run/metrics.jsonl").read_text().splitlines()) == 6
    said = capsys.readouterr().err
    assert said.count("MLflow does not answer") == 1 and "The MLflow run is incomplete" in said
