"""Requests to the cluster of ``cluster/local.sh``, with two CPUs and one logical GPU."""

import json
import tempfile

import pytest
import torch

from tests.support.network import free_port
from tests.support.processes import COMMAND, REPOSITORY, background, fails, listens, run, wait_until
from tests.support.tracking import client


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    port, dashboard, agent = free_port(), free_port(), free_port()
    # Ray's socket paths must be short.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as temp:
        ports = ["--port", port, "--dashboard-port", dashboard, "--dashboard-agent-listen-port", agent]
        command = [REPOSITORY / "cluster/local.sh", "--num-cpus", 2, "--num-gpus", 1, "--temp-dir", temp, *ports]
        with background(*command, log=tmp_path_factory.mktemp("cluster") / "log"):
            wait_until(lambda: listens(dashboard) and listens(agent))
            yield {"head": f"127.0.0.1:{port}"}


def test_rays_scheduler_shares_a_logical_gpu_between_two_trials(cluster, demo_graph, tmp_path):
    """PyTorch has no GPU behind the logical one, so each trial ends by saying so, once Ray has placed it."""
    if torch.cuda.is_available():
        pytest.skip("needs a machine without a GPU")
    arguments = ["--out", tmp_path, "--address", cluster["head"], "--gpus", 0.5, "--trials", 2]
    finished = run(*COMMAND, "tune", demo_graph, *arguments)
    fails(finished, "No trial has a score. Trial 0: Ray gave this worker a GPU, but PyTorch sees none")
    assert "2 at a time, each on 1 worker with 1 CPU and 0.5 GPU" in finished.stderr and "may vanish" in finished.stderr
    assert [json.loads(path.read_text())["gpus"] for path in tmp_path.glob("trials/*/trial.json")] == [["0"], ["0"]]
    assert client().get_run(json.loads((tmp_path / "sweep.json").read_text())["mlflow_run_id"]).info.status == "FAILED"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "--workers", 3], "needs 3 workers with 1 CPU and no GPU each, but the cluster has 2 CPUs and 1 GPU"),
        (["tune", "--workers", 2, "--gpus", 1], "needs 2 workers with 1 CPU and 1 GPU each, but the cluster has 2"),
    ],
)
def test_a_request_that_can_never_fit_is_refused(arguments, message, cluster, cli, tmp_path):
    cli("generate", "--nodes", 100, "--edges", 300, "--out", tmp_path / "g")
    fails(
        run(*COMMAND, *arguments, tmp_path / "g", "--out", tmp_path / "r", "--address", cluster["head"]),
        message,
    )
    assert not (tmp_path / "r").exists()


def test_a_cluster_that_can_grow_is_waited_for_visibly(cluster, cli, tmp_path, private_home):
    cli("generate", "--nodes", 100, "--edges", 300, "--out", tmp_path / "g")
    node_types = {"head": {"resources": {"CPU": 2}}, "more": {"resources": {"CPU": 2}, "max_workers": 1}}
    (tmp_path / "ray_bootstrap_config.yaml").write_text(
        json.dumps({"head_node_type": "head", "available_node_types": node_types})
    )
    env = {
        "HOME": str(tmp_path),
        "RAY_AUTH_TOKEN_PATH": str(private_home / ".ray/auth_token"),
        "RAY_ADDRESS": cluster["head"],
    }
    env["DIST_DIGNN_HOME"] = str(private_home / ".dist-dignn")
    command = [*COMMAND, "train", tmp_path / "g", "--out", tmp_path / "r", "--set", "timeout=7", "--workers"]
    waited = run(*command, 4, env=env)
    fails(waited, "found no room for 4 workers")
    assert "Waiting for the cluster to free or add room" in waited.stderr
    fails(run(*command, 5, env=env), "needs 5 workers")
