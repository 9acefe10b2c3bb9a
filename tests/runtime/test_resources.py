import sys

import pytest

from dist_dignn.config import Plan
from dist_dignn.runtime.resources import Node, decide, room
from tests.support.processes import run, succeeds


@pytest.mark.parametrize(
    ("nodes", "workers", "threads", "gpus"),
    [
        ([Node(2, 0)], 1, 2, 0),
        ([Node(2, 0)], 3, 1, 0),
        ([Node(0, 0), Node(8, 0), Node(6, 0)], 3, 4, 0),
        ([Node(4, 0), Node(16, 2)], 2, 8, 1),
        ([Node(16, 1)], 2, 8, 0),
    ],
)
def test_defaults_are_a_gpu_each_if_there_are_enough_and_an_even_share_of_cores(nodes, workers, threads, gpus):
    config = decide(Plan(workers=workers), nodes)
    assert (config.threads, config.gpus) == (threads, gpus)


def test_a_worker_spans_neither_nodes_nor_gpus():
    assert room([Node(3, 0), Node(3, 0)], threads=2, gpus=0) == 2
    assert room([Node(64, 2)], threads=1, gpus=0.4) == 4
    assert room([Node(64, 1)], threads=1, gpus=0.1) == 10


THREADS = """
import numba, torch
from dist_dignn.config import Plan
from dist_dignn.kernels import select_kernels
from dist_dignn.runtime.in_process import InProcess
from dist_dignn.job import Job
from dist_dignn.training.worker import working

with working(Job(InProcess(Plan(gpus=0)).config, None, None), None):
    select_kernels("numba", torch.device("cpu")).take(torch.ones(1), torch.zeros(1, dtype=torch.int32))
    print(torch.get_num_threads(), numba.get_num_threads())
"""


@pytest.mark.parametrize(
    "quota",
    [
        "echo 100000 100000 >cpu.max",
        "mkdir cpu; echo 100000 >cpu/cpu.cfs_quota_us; echo 100000 >cpu/cpu.cfs_period_us",
    ],
    ids=["cgroup-v2", "cgroup-v1"],
)
def test_a_containers_quota_of_one_cpu_gives_pytorch_and_numba_one_thread(quota):
    """The quota's files are laid over the real ones, in a mount namespace."""
    if sys.platform != "linux" or run("unshare", "--mount", "true").returncode:
        pytest.skip("needs permission to make namespaces")
    script = f'mount -t tmpfs none /sys/fs/cgroup; (cd /sys/fs/cgroup; {quota}); exec "$@"'
    assert (
        succeeds(run("unshare", "--mount", "sh", "-ec", script, "sh", sys.executable, "-c", THREADS)).stdout == "1 1\n"
    )
