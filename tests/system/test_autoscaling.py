"""Clusters whose workers start at zero."""

from types import SimpleNamespace

import pytest
import requests
import torch
import yaml
from ray.autoscaler._private.kuberay import node_provider

from dist_dignn.config import Config
from dist_dignn.launch.ray import cluster
from dist_dignn.launch.ray.autoscaler import autoscaling_config, capacity
from dist_dignn.launch.resources import Node, decide
from tests.support.autoscaling import autoscaling_cluster
from tests.support.graphs import write_penn94
from tests.support.jobs import commands_of
from tests.support.processes import COMMAND, REPOSITORY, fails, run

HEAD = {"node:__internal_head__": 1}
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
@pytest.mark.parametrize("v2", [True, pytest.param(False, marks=pytest.mark.slow)], ids=["v2", "v1"])
def test_a_sweep_that_names_no_gpus_gets_them_too(v2, demo_graph, tmp_path):
    with autoscaling_cluster({"CPU": 2, "GPU": 1}, 2, tmp_path / "log", v2=v2) as address:
        finished = run(*COMMAND, "tune", demo_graph, "--trials", 3, "--out", tmp_path / "r", "--address", address)
    fails(finished, SEES_NONE)
    assert "3 trials, up to 2 at a time, each on 1 worker with 2 CPUs and 1 GPU" in finished.stderr


def scaling(limit=8, **kinds):
    kinds = {name: {"resources": resources, "max_workers": most} for name, (resources, most) in kinds.items()}
    return {"max_workers": limit, "head_node_type": "head", "available_node_types": {"head": {}, **kinds}}


@pytest.mark.parametrize(("name", "threads"), [("aws", 8), ("gcp", 8)])
def test_the_shipped_launchers_give_each_worker_a_gpu_and_its_nodes_cores(name, threads):
    shipped, asked = yaml.safe_load((REPOSITORY / f"cluster/{name}.yaml").read_text()), Config(workers=4)
    nodes, open_ended = capacity([HEAD], shipped, asked)
    assert (decide(asked, nodes).gpus, decide(asked, nodes).threads, open_ended) == (1, threads, False)


def test_a_node_that_is_up_counts_once_and_one_that_was_added_by_hand_counts_too():
    alive = [HEAD | {"CPU": 8}, {"CPU": 8}, {"CPU": 2, "GPU": 1}]
    nodes, _ = capacity(alive, scaling(cpu=({"CPU": 8}, 2)), Config())
    assert sorted(nodes, key=lambda node: node.cpus) == [Node(2, 1), Node(8, 0), Node(8, 0), Node(8, 0)]


@pytest.mark.parametrize(("gpus", "best"), [(None, Node(4, 1)), (0, Node(64, 0))])
def test_under_the_limit_on_all_types_the_nodes_that_suit_the_run_count(gpus, best):
    kinds = scaling(2, cpu=({"CPU": 64}, 2**31 - 1), gpu=({"CPU": 4, "GPU": 1}, 8))
    assert capacity([HEAD], kinds, Config(gpus=gpus)).nodes == [Node(0, 0), best, best]


def test_nodes_of_unknown_size_are_waited_for_and_then_decide(monkeypatch, caplog):
    alive, waits = [HEAD], []

    def nodes_come(config):
        waits.append((config.threads, config.gpus))
        alive[1:] = [{"CPU": 8, "GPU": 1}] * 2

    monkeypatch.setattr(cluster, "cluster_capacity", lambda config: capacity(alive, scaling(any=({}, 2)), config))
    monkeypatch.setattr(cluster, "_wait_for_room", nodes_come)
    assert cluster.decide_on_cluster(Config(workers=2), trials=8)[1] == 1
    assert waits == [(1, 0), (8, 1)] and not caplog.text

    alive[:] = [HEAD | {"CPU": 2}]
    assert cluster.decide_on_cluster(Config(workers=2))[0].gpus == 0
    assert "may add nodes of unknown size. If they have GPUs, pass --gpus 1" in caplog.text


def test_on_kuberay_the_sizes_come_from_the_clusters_resource(monkeypatch):
    resource = yaml.safe_load((REPOSITORY / "cluster/kuberay/raycluster.yaml").read_text())
    resource["metadata"]["namespace"] = "team"

    def get(url, **options):
        if not url.endswith("/namespaces/team/rayclusters/dist-dignn"):
            raise requests.HTTPError("403 Client Error: Forbidden")
        return SimpleNamespace(status_code=200, json=lambda: resource)

    monkeypatch.setattr(node_provider, "requests", SimpleNamespace(get=get))
    monkeypatch.setattr(node_provider, "load_k8s_secrets", lambda: ({}, "", None))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("RAY_CLUSTER_NAME", "dist-dignn")
    monkeypatch.setenv("RAY_CLUSTER_NAMESPACE", "team")
    assert capacity([HEAD], autoscaling_config(), Config()) == ([Node(0, 0)] + [Node(6, 1)] * 8, False)
    monkeypatch.setenv("RAY_CLUSTER_NAMESPACE", "forbidden")
    assert capacity([HEAD], autoscaling_config(), Config()) == ([Node(0, 0)], True)
