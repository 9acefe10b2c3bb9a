"""A real cluster of two Ray nodes, each in network and mount namespaces of its own, joined by a veth pair."""

import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.processes import COMMAND, background, fails, kill_tree, run, succeeds, wait_until
from tests.support.runs import LONG_RUN, assert_recorded_once, epochs_done, options, undisturbed_losses

ADDRESSES = "10.213.0.1", "10.213.0.2"
HEAD = f"{ADDRESSES[0]}:6379"


@dataclass
class Cluster:
    head: list
    """What to put before a command to run it on the head."""
    unshared: Path
    """A folder that both nodes have, each with its own content."""
    second_node: subprocess.Popen

    def bytes_received(self):
        lines = succeeds(run(*self.head, "cat", "/proc/net/dev")).stdout.splitlines()
        return next(int(line.split(":")[1].split()[0]) for line in lines if "wire0" in line)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    if not all(map(shutil.which, ("ip", "unshare", "nsenter"))):
        pytest.skip("needs ip (iproute2), unshare and nsenter (util-linux)")
    if (refusal := run("unshare", "--net", "--mount", "true")).returncode:
        pytest.skip(f"namespaces are not allowed here: {refusal.stderr.strip()}")
    logs, unshared = tmp_path_factory.mktemp("nodes"), tmp_path_factory.mktemp("unshared")
    with contextlib.ExitStack() as stack:
        temp = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True))
        holders = [
            stack.enter_context(background("unshare", "--net", "--mount", "sleep", "3600", log=logs / "holders"))
            for _ in ADDRESSES
        ]
        wait_until(lambda: all(Path(f"/proc/{holder.pid}/comm").read_text() == "sleep\n" for holder in holders))
        hosts = [["nsenter", "--target", holder.pid, "--net", "--mount"] for holder in holders]
        succeeds(run(*hosts[0], "ip", "link", "add", "wire0", "type", "veth", "peer", "wire1", "netns", holders[1].pid))
        succeeds(run("ray", "get-auth-token", "--generate"))
        for number, (host, address) in enumerate(zip(hosts, ADDRESSES, strict=True)):
            network = f"ip link set lo up; ip address add {address}/24 dev wire{number}; ip link set wire{number} up"
            succeeds(run(*host, "sh", "-ec", f"{network}; mount -t tmpfs none {unshared}"))
        for number, (host, address) in enumerate(zip(hosts, ADDRESSES, strict=True)):
            role = ["--address", HEAD] if number else ["--head", "--temp-dir", temp, "--include-dashboard", "false"]
            size = ["--num-cpus", 1, "--num-gpus", 0, "--object-store-memory", 2**28, "--node-ip-address", address]
            log = logs / f"node{number}"
            node = stack.enter_context(
                background(*host, "ray", "start", "--block", *role, *size, log=log, env={"PYTHONUNBUFFERED": "1"})
            )
            wait_until(lambda log=log: "Ray runtime started" in log.read_text())
        yield Cluster(hosts[0], unshared, node)


def test_workers_on_two_nodes_train_the_model_of_one(cluster, demo_graph, tmp_path):
    shutil.copytree(demo_graph, tmp_path / "graph", ignore=shutil.ignore_patterns("partitions"))
    # The driver cannot import the partitioner, so the run succeeds only if that step is a task.
    driver = [
        sys.executable,
        "-c",
        "import sys; sys.modules['pymetis'] = None; from dist_dignn.cli import main; main()",
    ]
    arguments = ["--workers", 2, "--address", HEAD, "--out", tmp_path / "run", *options(LONG_RUN | {"epochs": 5})]
    before = cluster.bytes_received()
    succeeds(run(*cluster.head, *driver, "train", tmp_path / "graph", *arguments))
    assert_recorded_once(tmp_path / "run", undisturbed_losses(demo_graph, epochs=5))
    # The head receives about half of the halo rows of each of the 20 steps.
    halo_bytes = json.loads((tmp_path / "run/result.json").read_text())["halo_bytes_per_step"]
    assert cluster.bytes_received() - before > 20 * halo_bytes / 3 > 10**6


def test_storage_that_is_local_to_one_node_is_refused_before_training(cluster, demo_graph):
    finished = run(
        *cluster.head,
        *COMMAND,
        "train",
        demo_graph,
        "--workers",
        2,
        "--address",
        HEAD,
        "--out",
        cluster.unshared / "run",
    )
    fails(finished, f"which the node at {ADDRESSES[1]} does not share with this one. Put it on storage that every node")
    assert succeeds(run(*cluster.head, "ls", "-A", cluster.unshared)).stdout == ""


def test_a_node_that_is_lost_for_good_ends_the_run_and_costs_no_checkpoint(cluster, demo_graph, tmp_path):
    """It comes last, since it leaves the cluster with one node."""
    out, settings = tmp_path / "run", LONG_RUN | {"epochs": 10_000, "workers": 2, "timeout": 30, "address": HEAD}
    command = [*cluster.head, *COMMAND, "train", demo_graph, "--out", out, *options(settings)]
    with background(*command, log=tmp_path / "log", env={"RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "20"}) as driver:
        wait_until(lambda: epochs_done(out) >= 1, 300)
        kill_tree(cluster.second_node)
        assert driver.wait(300) == 1
    said = (tmp_path / "log").read_text()
    assert "The workers failed" in said and "--resume" in said and "Traceback" not in said
    assert list(out.glob("checkpoints/*/checkpoint.json"))
