"""How large a cluster can grow, from its autoscaler's config."""

from types import SimpleNamespace

import pytest
import requests
import yaml
from ray.autoscaler._private.kuberay import node_provider

from dist_dignn.config import Plan
from dist_dignn.runtime.ray import cluster
from dist_dignn.runtime.ray.autoscaler import autoscaling_config, capacity
from dist_dignn.runtime.resources import Node, decide
from tests.support.processes import REPOSITORY

HEAD = {"node:__internal_head__": 1}


def scaling(limit=8, **kinds):
    kinds = {name: {"resources": resources, "max_workers": most} for name, (resources, most) in kinds.items()}
    return {"max_workers": limit, "head_node_type": "head", "available_node_types": {"head": {}, **kinds}}


@pytest.mark.parametrize(("name", "threads"), [("aws", 8), ("gcp", 8)])
def test_the_shipped_launchers_give_each_worker_a_gpu_and_its_nodes_cores(name, threads):
    shipped, asked = yaml.safe_load((REPOSITORY / f"cluster/{name}.yaml").read_text()), Plan(workers=4)
    nodes, open_ended = capacity([HEAD], shipped, asked)
    assert (decide(asked, nodes).gpus, decide(asked, nodes).threads, open_ended) == (1, threads, False)


def test_a_node_that_is_up_counts_once_and_one_that_was_added_by_hand_counts_too():
    alive = [HEAD | {"CPU": 8}, {"CPU": 8}, {"CPU": 2, "GPU": 1}]
    nodes, _ = capacity(alive, scaling(cpu=({"CPU": 8}, 2)), Plan())
    assert sorted(nodes, key=lambda node: node.cpus) == [Node(2, 1), Node(8, 0), Node(8, 0), Node(8, 0)]


@pytest.mark.parametrize(("gpus", "best"), [(None, Node(4, 1)), (0, Node(64, 0))])
def test_under_the_limit_on_all_types_the_nodes_that_suit_the_run_count(gpus, best):
    kinds = scaling(2, cpu=({"CPU": 64}, 2**31 - 1), gpu=({"CPU": 4, "GPU": 1}, 8))
    assert capacity([HEAD], kinds, Plan(gpus=gpus)).nodes == [Node(0, 0), best, best]


def test_nodes_of_unknown_size_are_waited_for_and_then_decide(monkeypatch, caplog):
    alive, waits = [HEAD], []

    def nodes_come(config):
        waits.append((config.threads, config.gpus))
        alive[1:] = [{"CPU": 8, "GPU": 1}] * 2

    monkeypatch.setattr(cluster, "cluster_capacity", lambda config: capacity(alive, scaling(any=({}, 2)), config))
    monkeypatch.setattr(cluster, "_wait_for_room", nodes_come)
    assert cluster.decide_on_cluster(Plan(workers=2), trials=8)[1] == 1
    assert waits == [(1, 0), (8, 1)] and not caplog.text

    alive[:] = [HEAD | {"CPU": 2}]
    assert cluster.decide_on_cluster(Plan(workers=2))[0].gpus == 0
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
    assert capacity([HEAD], autoscaling_config(), Plan()) == ([Node(0, 0)] + [Node(6, 1)] * 8, False)
    monkeypatch.setenv("RAY_CLUSTER_NAMESPACE", "forbidden")
    assert capacity([HEAD], autoscaling_config(), Plan()) == ([Node(0, 0)], True)
