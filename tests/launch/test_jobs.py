"""``ray job submit`` to the cluster of ``cluster/local.sh``, with the files of ``jobs/``."""

import json
import shlex
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.support.graphs import write_penn94
from tests.support.network import free_port
from tests.support.processes import COMMAND, REPOSITORY, background, fails, listens, run, succeeds, wait_until
from tests.support.tracking import client


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    port, dashboard, agent = free_port(), free_port(), free_port()
    # Ray's socket paths must be short.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as temp:
        ports = ["--port", port, "--dashboard-port", dashboard, "--dashboard-agent-listen-port", agent]
        command = [REPOSITORY / "cluster/local.sh", "--num-cpus", 2, "--num-gpus", 0, "--temp-dir", temp, *ports]
        with background(*command, log=tmp_path_factory.mktemp("cluster") / "log"):
            wait_until(lambda: listens(dashboard) and listens(agent))
            yield {"head": f"127.0.0.1:{port}", "jobs": f"http://127.0.0.1:{dashboard}", "temp": Path(temp)}


def test_the_cornell5_job_runs_as_its_header_says_and_uploads_only_code(cluster, tmp_path):
    checkout = tmp_path / "checkout"
    for folder in ("dist_dignn", "jobs"):
        shutil.copytree(REPOSITORY / folder, checkout / folder)
    for folder in (".venv", "data", "runs"):
        (checkout / folder).mkdir()
        (checkout / folder / "large").write_text("not for the cluster")
    write_penn94(tmp_path, 500, 4000)
    (tmp_path / "penn94").rename(tmp_path / "cornell5")

    (header,) = (
        line for line in (checkout / "jobs/cornell5.yaml").read_text().splitlines() if "ray job submit" in line
    )
    command = [*shlex.split(header.lstrip("# ").replace("$SHARED", str(tmp_path / "shared"))), "--epochs", 3]
    command += ["--set", "backend=torch"]  # The upload would compile the kernels again.
    finished = succeeds(
        run(*command, "--data-root", tmp_path, cwd=checkout, env={"RAY_API_SERVER_ADDRESS": cluster["jobs"]})
    )

    result = json.loads((tmp_path / "shared/cornell5/result.json").read_text())
    assert len(result["peak_rss_mib"]) == 2 and client().get_run(result["mlflow_run_id"]).info.status == "FINISHED"
    assert "epoch 3/3  loss" in finished.stdout and "may vanish" in finished.stdout
    (uploaded,) = cluster["temp"].glob("session_latest/runtime_resources/working_dir_files/*/dist_dignn")
    assert (uploaded / "data/store.py").exists() and not list(uploaded.parent.rglob("large"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--workers", 3], "needs 3 workers with 1 CPU each, but the cluster has 2 CPUs and 0 GPUs"),
        (["--gpus", 1], "needs 1 worker with 1 CPU and 1 GPU each, but the cluster has 2 CPUs and 0 GPUs"),
    ],
)
def test_a_request_that_can_never_fit_is_refused(arguments, message, cluster, cli, tmp_path):
    cli("generate", "--nodes", 100, "--edges", 300, "--out", tmp_path / "g")
    fails(
        run(*COMMAND, "train", tmp_path / "g", "--out", tmp_path / "r", "--address", cluster["head"], *arguments),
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
