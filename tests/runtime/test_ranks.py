"""Finding torchrun's processes, and starting them from SLURM."""

import os

import pytest

from dist_dignn.config import Request
from dist_dignn.errors import InputError
from dist_dignn.runtime.ranks import Ranks
from tests.support.processes import REPOSITORY, run, succeeds

VARIABLES = {"RANK": "1", "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "1"}


def test_which_runs_take_torchruns_processes(monkeypatch):
    assert Ranks.found() is None
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)
    ranks = Ranks.found()
    assert ranks.serve(Request()) and ranks.serve(Request.of({"workers": 2}))
    assert not ranks.serve(Request.of({"workers": 1})) and not ranks.serve(Request.of({"address": "auto"}))
    with pytest.raises(InputError, match="started 2 processes, but workers is 3"):
        ranks.serve(Request.of({"workers": 3}))


def test_the_slurm_job_gives_torchrun_a_command_that_it_parses(tmp_path):
    from torch.distributed.run import parse_args

    for name, body in {"scontrol": "echo first; echo second", "srun": r'printf "%s\n" "$@"'}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    slurm = {"SLURM_JOB_NODELIST": "n[1-2]", "SLURM_JOB_NUM_NODES": "2", "SLURM_JOB_ID": "7", "SLURM_GPUS_ON_NODE": "4"}
    env = slurm | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    words = succeeds(run("bash", REPOSITORY / "jobs/slurm.sbatch", "cora", "my run", "--epochs", 5, env=env)).stdout
    parsed = parse_args(words.splitlines()[1:])
    assert (parsed.nnodes, parsed.nproc_per_node, parsed.rdzv_endpoint) == ("2", "4", "first:20007")
    assert parsed.training_script_args == ["train", "cora", "--out", "my run", "--resume", "--epochs", "5"]
