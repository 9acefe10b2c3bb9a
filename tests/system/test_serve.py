"""``serve`` with two replicas, under a steady load."""

import os
import signal
import threading
from collections import Counter

import psutil
import pytest
import requests

import dist_dignn
from tests.support.graphs import small_data
from tests.support.network import free_port
from tests.support.processes import COMMAND, background, listens, wait_until


def replicas_of(server):
    return [own for own in psutil.Process(server.pid).children(recursive=True) if ":Scorer" in " ".join(own.cmdline())]


def test_no_answer_is_wrong_while_the_model_is_replaced_and_a_replica_is_killed(tmp_path):
    runs = [dist_dignn.train(small_data(), model="gcn", epochs=2, seed=seed, quiet=True).out for seed in (0, 1)]
    body = {"nodes": [{"id": 500, "x": [0.5] * 24}], "edges": [{"source": 500, "target": 3}]}
    expected = [dist_dignn.load(run).online().predict(**body)["probability_0"][0].as_py() for run in runs]
    (link := tmp_path / "current").symlink_to(runs[0])
    url = f"http://127.0.0.1:{(port := free_port())}"
    seen = []
    ended = threading.Event()

    def load():
        while not ended.wait(0.05):
            response = requests.post(f"{url}/predict", json=body, timeout=100)
            answer = response.json()["predictions"][0]["probability_0"] if response.ok else None
            right = [model for model, own in enumerate(expected) if answer == pytest.approx(own, abs=1e-6)]
            seen.append(right[0] if right else "wrong" if response.ok else "failed")

    log = tmp_path / "log"
    with background(*COMMAND, "serve", link, "--port", port, "--replicas", 2, log=log) as server:
        wait_until(lambda: "Serving" in log.read_text() or server.poll() is not None, 300)
        (client := threading.Thread(target=load)).start()
        try:
            wait_until(lambda: len(seen) > 10)
            (tmp_path / "next").symlink_to(runs[1])
            os.replace(tmp_path / "next", link)
            wait_until(lambda: seen[-20:] == [1] * 20)
            assert set(seen) == {0, 1}

            first, _ = replicas_of(server)
            first.kill()
            count = len(seen)
            wait_until(lambda: len(seen) > count + 30 and len(set(replicas_of(server)) - {first}) == 2)
        finally:
            ended.set()
            client.join()
        outcomes = Counter(seen[count:])
        assert set(outcomes) <= {1, "failed"} and outcomes["failed"] <= 2
        assert 'dist_dignn_requests_total{route="/predict",status="200"}' in requests.get(f"{url}/metrics").text
        server.send_signal(signal.SIGINT)
        assert server.wait(100) == 0
    assert "Traceback" not in log.read_text()


def test_on_a_cluster_it_takes_an_mlflow_address_and_a_token_and_leaves_when_its_job_is_stopped(ray_address, tmp_path):
    result = dist_dignn.train(small_data(), model="gcn", epochs=2, quiet=True)
    url = f"http://127.0.0.1:{(port := free_port())}/predict"
    token = "t" * 20
    words = "serve", f"runs:/{result.mlflow_run_id}/model", "--port", port
    log = tmp_path / "log"
    env = {"RAY_ADDRESS": ray_address, "DIST_DIGNN_TOKEN": token, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    with background(*COMMAND, *words, log=log, env=env) as server:
        wait_until(lambda: "Serving" in log.read_text() or server.poll() is not None, 300)
        assert server.poll() is None, log.read_text()
        body = {"nodes": [{"id": 3}]}
        assert requests.post(url, json=body).status_code == 401
        (row,) = requests.post(url, json=body, headers={"Authorization": f"Bearer {token}"}).json()["predictions"]
        assert row["probability_0"] == pytest.approx(
            dist_dignn.load(result.out).predict()["probability_0"][3].as_py(), abs=1e-5
        )
        server.terminate()
        server.wait(100)
    wait_until(lambda: not listens(port), 20)
    assert "Traceback" not in log.read_text()
