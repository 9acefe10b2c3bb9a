"""Runs against a real ``mlflow server`` that asks for a login, is down, or goes down."""

import json
import socket
import time
from pathlib import Path

import pytest
import requests

import dist_dignn
from dist_dignn.tuning.sweep import Sweep
from tests.support.graphs import small_data
from tests.support.network import free_port
from tests.support.processes import REPOSITORY, fails, kill_tree, listens, run, wait_until
from tests.support.runs import assert_recorded_once
from tests.support.tracking import HOST_NAME, LOGIN, children, client, server


def test_a_server_that_is_down_is_said_at_once_without_its_password(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{free_port()}")
    with pytest.raises(
        dist_dignn.DistDignnError, match=r"Cannot use the MLflow store at http://127.*Start it"
    ) as caught:
        dist_dignn.train(small_data(), out=tmp_path / "run")
    assert "secret" not in str(caught.value) and not (tmp_path / "run").exists()


@pytest.mark.parametrize("names", ["*", "mlflow.test:5000", "good.test,http://mlflow.test"])
def test_the_server_takes_only_plain_host_names(names, tmp_path):
    started = run(REPOSITORY / "cluster/mlflow/serve.sh", "--help", env={"DATA": str(tmp_path), "HOST_NAMES": names})
    fails(started, "no scheme, port or wildcard")


def assert_only_listed_names_are_served(port, monkeypatch):
    """With a valid login. Leaves the client on the listed name, and every name under .test on loopback."""

    def resolve(host, *rest, real=socket.getaddrinfo, **options):
        return real("127.0.0.1" if str(host).endswith(".test") else host, *rest, **options)

    def search(host, origin):
        """The request by which MLflow's pages list runs."""
        address = f"http://127.0.0.1:{port}/ajax-api/2.0/mlflow/runs/search"
        headers, login = {"Host": host, "Origin": origin}, tuple(LOGIN.values())
        return requests.post(address, json={"experiment_ids": ["0"]}, headers=headers, auth=login).status_code

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setenv("no_proxy", "*")
    assert search(f"{HOST_NAME}:{port}", f"http://{HOST_NAME}:{port}") == 200
    assert search(HOST_NAME, f"https://{HOST_NAME}") == 200  # Behind a TLS proxy.
    assert search(HOST_NAME, "http://unlisted.test") == 403
    for default in ("localhost", "[::1]:5000", "10.0.0.5:5000", "172.31.0.5:5000", "192.168.0.5"):
        assert search(default, "") == 200
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://unlisted.test:{port}")
    for call in (lambda: dist_dignn.train(small_data()), lambda: dist_dignn.load("models:/churn/1")):
        with pytest.raises(dist_dignn.DistDignnError, match=r"the name unlisted\.test\. .* in HOST_NAMES") as caught:
            call()
        assert "MLFLOW_TRACKING_PASSWORD" not in str(caught.value)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://{HOST_NAME}:{port}")


def test_a_server_with_a_login_that_goes_down_costs_no_result(ray_address, tmp_path, monkeypatch, capsys):
    port, out = free_port(), tmp_path / "sweep"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
    sweep = {"out": out, "hidden": 8, "epochs": 6, "trials": 3, "max_concurrent": 1, "resume": True}
    sweep |= {"gpus": 0, "address": ray_address}
    with server(tmp_path, port) as process:
        wait_until(lambda: listens(port))
        with pytest.raises(dist_dignn.DistDignnError, match="Set MLFLOW_TRACKING_USERNAME"):
            dist_dignn.train(small_data())
        for name, value in LOGIN.items():
            monkeypatch.setenv(name, value)
        assert_only_listed_names_are_served(port, monkeypatch)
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
