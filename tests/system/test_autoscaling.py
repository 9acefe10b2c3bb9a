"""Clusters whose workers start at zero."""

import pytest
import torch

from tests.support.autoscaling import autoscaling_cluster
from tests.support.graphs import write_penn94
from tests.support.jobs import commands_of
from tests.support.processes import COMMAND, REPOSITORY, fails, run

SEES_NONE = "Ray gave this worker a GPU, but PyTorch sees none"
logical_gpus = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")


@logical_gpus
def test_the_penn94_job_gets_gpus_from_a_cluster_that_has_none_up(tmp_path):
    write_penn94(tmp_path / "root", 400, 2000)
    (words,) = commands_of(REPOSITORY / "jobs/penn94.yaml", tmp_path)
    job = [*words[words.index("--") + 1 :], "--data-root", tmp_path / "root"]
    with autoscaling_cluster({"CPU": 4, "GPU": 2}, 2, tmp_path / "log") as address:
        too_many = run(*job, "--workers", 5, env={"RAY_ADDRESS": address}, cwd=REPOSITORY)
        finished = run(*job, env={"RAY_ADDRESS": address}, cwd=REPOSITORY)
    fails(too_many, "the cluster at its largest has 8 CPUs and 4 GPUs")
    fails(finished, SEES_NONE)
    assert "Training dignn (preset penn94) on 4 workers with 2 CPUs and 1 GPU each" in finished.stderr


@logical_gpus
def test_a_sweep_that_names_no_gpus_gets_them_too_also_from_the_older_autoscaler(demo_graph, tmp_path):
    with autoscaling_cluster({"CPU": 2, "GPU": 1}, 2, tmp_path / "log", v2=False) as address:
        finished = run(
            *COMMAND,
            "tune",
            demo_graph,
            "--trials",
            3,
            "--model",
            "dignn",
            "--out",
            tmp_path / "r",
            "--address",
            address,
        )
    fails(finished, SEES_NONE)
    assert "3 trials, up to 2 at a time, each on 1 worker with 2 CPUs and 1 GPU" in finished.stderr
