"""A real cluster of two Ray nodes, each in network and mount namespaces of its own, joined by a veth pair."""

import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import dist_dignn
from tests.support.hosts import ADDRESSES, two_hosts
from tests.support.jobs import commands_of
from tests.support.large_tables import write_tables
from tests.support.processes import COMMAND, REPOSITORY, background, fails, kill_tree, run, succeeds, wait_until
from tests.support.runs import LONG_RUN, epochs_done, options
from tests.support.tracking import LOGIN, server

HEAD = f"{ADDRESSES[0]}:6379"
JOBS = "http://127.0.0.1:8265"
LIST_RUNS = """
import json, mlflow
runs = mlflow.search_runs(experiment_names=["demo"], output_format="list")
print(json.dumps({run.info.run_name: run.info.status for run in runs}))
"""
HELD_IMPORT = """
import pathlib, sys, time, ray
from dist_dignn.cli import main
from dist_dignn.graph import sorted_edges
from dist_dignn.ingest.read import parquet_table
from dist_dignn.runtime.ray import data
from dist_dignn.runtime.ray.data import RayExecutor

parquet_table.PART_ROWS, sorted_edges.BUCKET_KEYS, shuffle = 1000, 1000, RayExecutor.shuffle
data.ITEMS_A_TASK = 1
address, marker = sys.argv.pop(), pathlib.Path(sys.argv.pop())

def held(self, step, scatter, items, gather, buckets):
    def slowly(item):
        if ray.util.get_node_ip_address() != address:
            time.sleep(0 if marker.exists() else 1)
        elif len(list(marker.parent.glob("scattered-*"))) < 2:
            marker.with_name(f"scattered-{time.time()}").touch()
        else:
            marker.touch()
            time.sleep(600)
        return scatter(item)
    shuffle(self, step, slowly, items, gather, buckets)

RayExecutor.shuffle = held
main()
"""
"""The node at the last argument's address hangs in its third task of the sort, and says so in a file."""


@dataclass
class Cluster:
    head: list
    """What to put before a command to run it on the head."""
    unshared: Path
    """A folder that both nodes have, each with its own content."""
    second_node: subprocess.Popen
    temp: Path
    start_node: Callable

    def listens(self, port):
        return bool(run(*self.head, "ss", "--no-header", "--listening", "--tcp", f"sport = {port}").stdout)

    def bytes_received(self):
        lines = succeeds(run(*self.head, "cat", "/proc/net/dev")).stdout.splitlines()
        return next(int(line.split(":")[1].split()[0]) for line in lines if "wire0" in line)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    logs, unshared = tmp_path_factory.mktemp("nodes"), tmp_path_factory.mktemp("unshared")
    with contextlib.ExitStack() as stack:
        temp = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True))
        hosts = stack.enter_context(two_hosts(unshared, logs / "holders"))
        succeeds(run("ray", "get-auth-token", "--generate"))

        def start_node(number):
            role = ["--address", HEAD] if number else ["--head", "--temp-dir", temp, "--dashboard-host", "127.0.0.1"]
            size = ["--num-cpus", 1, "--num-gpus", 0, "--object-store-memory", 2**28]
            command = *hosts[number], "ray", "start", "--block", *role, *size, "--node-ip-address", ADDRESSES[number]
            log = logs / f"node{len(list(logs.iterdir()))}"
            node = stack.enter_context(background(*command, log=log, env={"PYTHONUNBUFFERED": "1"}))
            wait_until(lambda: "Ray runtime started" in log.read_text())
            return node

        start_node(0)
        yield Cluster(hosts[0], unshared, start_node(1), Path(temp), start_node)


def test_a_training_job_and_a_sweep_of_jobs_use_both_nodes_and_log_to_a_server(cluster, tmp_path):
    checkout, shared = tmp_path / "checkout", tmp_path / "shared"
    for folder in ("dist_dignn", "jobs"):
        shutil.copytree(REPOSITORY / folder, checkout / folder)
    for folder in (".venv", "data", "runs"):
        (checkout / folder).mkdir()
        (checkout / folder / "large").write_text("not for the cluster")
    logging = {"MLFLOW_TRACKING_URI": "http://127.0.0.1:5000", **LOGIN}
    environment = yaml.safe_load((checkout / "jobs/runtime-env.yaml").read_text())
    environment["env_vars"] |= logging
    (checkout / "jobs/runtime-env.yaml").write_text(yaml.safe_dump(environment))
    # The upload would compile the kernels again, so these jobs use PyTorch's.
    small = {"backend": "torch", "dtype": "float64", "hidden": 4, "epochs": 5, "train_tol": 1e-4}

    def submit(command, *more):
        in_checkout = [*cluster.head, f"--wd={checkout}"]
        return succeeds(run(*in_checkout, *command, *options(small), *more, env={"RAY_API_SERVER_ADDRESS": JOBS}))

    train, tune = commands_of(checkout / "jobs/demo.yaml", shared)
    with server(tmp_path, 5000, *cluster.head):
        wait_until(lambda: all(cluster.listens(port) for port in (5000, 8265, 52365)))
        before = cluster.bytes_received()
        assert "epoch 5/5  loss" in submit(train).stdout
        received = cluster.bytes_received() - before
        (tmp_path / "space.yaml").write_text("mu: {log_uniform: [1, 5]}")
        submit(tune, "--space", tmp_path / "space.yaml", "--trials", 4)
        trained, swept = (json.loads((shared / name / "result.json").read_text()) for name in ("demo", "demo-sweep"))
        logged = json.loads(succeeds(run(*cluster.head, sys.executable, "-c", LIST_RUNS, env=logging)).stdout)

    expected = dist_dignn.train("demo", **small).runs[0].loss
    np.testing.assert_allclose(trained["runs"][0]["loss"], expected, rtol=0, atol=1e-9)
    # The head receives about half of the halo rows of each step.
    assert received > 5 * trained["halo_bytes_per_step"] / 3 > 10**6
    assert {trial["node"] for trial in swept["trials"]} == set(ADDRESSES)
    assert logged == dict.fromkeys(["demo", "demo-sweep", "trial 0", "trial 1", "trial 2", "trial 3"], "FINISHED")
    (uploaded,) = cluster.temp.glob("session_latest/runtime_resources/working_dir_files/*/dist_dignn")
    assert (uploaded / "graph/store.py").exists() and not list(uploaded.parent.rglob("large"))


def test_the_large_job_gives_what_one_process_does_though_a_node_is_killed_in_the_import(cluster, cli, tmp_path):
    write_tables(tmp_path, 2000, 20_000, labelled=0.5, text_ids=True, hub=0.1, rows_a_file=2000)
    small = {"dtype": "float64", "epochs": 2, "batch_size": 100}
    jobs = commands_of(REPOSITORY / "jobs/large.yaml", tmp_path)
    importing, training, predicting = (job[job.index("dist_dignn") + 1 :] for job in jobs)
    on_head, in_a_job = [*cluster.head, f"--wd={REPOSITORY}"], {"RAY_ADDRESS": HEAD}
    command = [*on_head, sys.executable, "-c", HELD_IMPORT, *importing, tmp_path / "held", ADDRESSES[1]]
    with background(*command, log=tmp_path / "log", env=in_a_job) as driver:
        wait_until((tmp_path / "held").exists, 120)
        kill_tree(cluster.second_node)
        assert driver.wait(300) == 0, (tmp_path / "log").read_text()
    cluster.second_node = cluster.start_node(1)
    succeeds(run(*on_head, *COMMAND, *training, *options(small), env=in_a_job))
    succeeds(run(*on_head, *COMMAND, *predicting, env=in_a_job))

    assert cli(*importing, "--workers", 1, "--out", tmp_path / "alone")[0] == 0
    ours, theirs = (json.loads((tmp_path / name / "graph.json").read_text()) for name in ("graph", "alone"))
    assert {key for key in ours if ours[key] != theirs[key]} == {"name", "file"}
    expected = dist_dignn.train(tmp_path / "alone", config=REPOSITORY / "jobs/large.yaml", **small)
    losses = json.loads((tmp_path / "large/result.json").read_text())["runs"][0]["loss"]
    np.testing.assert_allclose(losses, expected.runs[0].loss, rtol=0, atol=1e-9)
    tables = pd.read_parquet(tmp_path / "predictions"), dist_dignn.load(expected.out).predict().to_pandas()
    pd.testing.assert_frame_equal(*(table.set_index("id").sort_index() for table in tables))
    assert len(list((tmp_path / "predictions").glob("part-*"))) == 2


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
    graph = shutil.copytree(demo_graph, tmp_path / "graph", ignore=shutil.ignore_patterns("partitions"))
    # The driver cannot run the partitioner, so the run starts only if that step is a task.
    script = "import pymetis; pymetis.part_graph = None; from dist_dignn.cli import main; main()"
    command = [*cluster.head, sys.executable, "-c", script, "train", graph, "--out", out, *options(settings)]
    with background(*command, log=tmp_path / "log", env={"RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "20"}) as driver:
        wait_until(lambda: epochs_done(out) >= 1, 300)
        kill_tree(cluster.second_node)
        assert driver.wait(300) == 1
    said = (tmp_path / "log").read_text()
    assert "The workers failed" in said and "--resume" in said and "Traceback" not in said
    assert list(out.glob("checkpoints/*/checkpoint.json"))
