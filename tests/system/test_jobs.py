"""Requests to the cluster of ``cluster/local.sh``, with two CPUs and one logical GPU."""

import json

import pytest
import torch

from tests.support.tracking import client

pytestmark = pytest.mark.usefixtures("on_cluster")


def test_rays_scheduler_shares_a_logical_gpu_between_two_trials(cli, demo_graph, tmp_path):
    """PyTorch has no GPU behind the logical one, so each trial ends by saying so, once Ray has placed it."""
    if torch.cuda.is_available():
        pytest.skip("needs a machine without a GPU")
    status, _, said = cli("tune", demo_graph, "--out", tmp_path, "--gpus", 0.5, "--trials", 2, "--model", "dignn")
    assert status == 1 and "No trial has a score. Trial 0: Ray gave this worker a GPU, but PyTorch sees none" in said
    assert "2 at a time, each on 1 worker with 1 CPU and 0.5 GPU" in said and "may vanish" in said
    assert [json.loads(path.read_text())["gpus"] for path in tmp_path.glob("trials/*/trial.json")] == [["0"], ["0"]]
    assert client().get_run(json.loads((tmp_path / "sweep.json").read_text())["mlflow_run_id"]).info.status == "FAILED"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "--workers", 3], "needs 3 workers with 1 CPU and no GPU each, but the cluster has 2 CPUs and 1 GPU"),
        (["tune", "--workers", 2, "--gpus", 1], "needs 2 workers with 1 CPU and 1 GPU each, but the cluster has 2"),
    ],
)
def test_a_request_that_can_never_fit_is_refused(arguments, message, cli, demo_graph, tmp_path):
    status, _, said = cli(*arguments, demo_graph, "--out", tmp_path / "r")
    assert status == 1 and message in said
    assert not (tmp_path / "r").exists()


def test_a_cluster_that_can_grow_is_waited_for_visibly(cli, demo_graph, tmp_path, private_home, monkeypatch):
    node_types = {"head": {"resources": {"CPU": 2}}, "more": {"resources": {"CPU": 2}, "max_workers": 1}}
    autoscaling = {"head_node_type": "head", "available_node_types": node_types}
    (tmp_path / "ray_bootstrap_config.yaml").write_text(json.dumps(autoscaling))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RAY_AUTH_TOKEN_PATH", str(private_home / ".ray/auth_token"))
    monkeypatch.setenv("DIST_DIGNN_HOME", str(private_home / ".dist-dignn"))
    command = ["train", demo_graph, "--out", tmp_path / "r", "--set", "timeout=7", "--workers"]
    status, _, said = cli(*command, 4)
    assert status == 1 and "found no room for 4 workers" in said
    assert "Waiting for the cluster to free or add room" in said
    status, _, said = cli(*command, 5)
    assert status == 1 and "needs 5 workers" in said
