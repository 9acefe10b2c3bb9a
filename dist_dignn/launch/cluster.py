"""Checks on a cluster that other people set up: is there room, and do its nodes share the storage?"""

import logging
import os
import time
import uuid
from collections.abc import Callable
from pathlib import Path

import ray
import yaml
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from dist_dignn.config import Config
from dist_dignn.errors import InputError, TrainingError
from dist_dignn.launch.resources import Node, decide, does_not_fit, request, room, trials_that_fit
from dist_dignn.launch.session import BOOTSTRAP_FILE
from dist_dignn.storage import Location

log = logging.getLogger(__name__)
WAIT_NOTICE_S = 5


def _alive() -> list[dict]:
    return [node for node in ray.nodes() if node["Alive"]]


def _size(resources: dict) -> Node:
    return Node(resources.get("CPU", 0), resources.get("GPU", 0))


def worker_resources(config: Config) -> dict[str, float]:
    return {"CPU": config.threads or 1} | ({"GPU": config.gpus} if config.gpus else {})


def on_node(node_id: str) -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(node_id, soft=False)


def decide_on_cluster(config: Config, trials: int = 1) -> Config:
    """Refuse a request that can never fit. Otherwise wait, visibly, until the cluster has had room for it."""
    nodes = [_size(node["Resources"]) for node in _alive()]
    config = decide(config, nodes, trials)
    if room(nodes, config.threads or 1, config.gpus or 0) < config.workers and not _may_grow_to_fit(config):
        raise does_not_fit(config, nodes, "the cluster")

    reservation = placement_group([worker_resources(config)] * config.workers)
    started, notice = time.monotonic(), WAIT_NOTICE_S
    try:
        while not reservation.wait(1):
            waited = time.monotonic() - started
            if waited > config.timeout:
                raise TrainingError(
                    f"The cluster found no room for {request(config)} in {config.timeout} s. "
                    "Free some, ask for less, or raise the timeout setting."
                )
            if waited > notice:
                log.info("Waiting for the cluster to free or add room for %s (%d s)", request(config), waited)
                notice += 30
    finally:
        remove_placement_group(reservation)
    return config


def _may_grow_to_fit(config: Config) -> bool:
    return (
        _on_kuberay() or room(_possible_nodes(config.workers), config.threads or 1, config.gpus or 0) >= config.workers
    )


def _on_kuberay() -> bool:
    return bool(os.environ.get("RAY_NODE_TYPE_NAME") and os.environ.get("KUBERNETES_SERVICE_HOST"))


def _possible_nodes(workers: int) -> list[Node]:
    """Ray has no call that says how far a cluster can grow, so this reads what its launcher leaves on the head."""
    bootstrap = Path.home() / BOOTSTRAP_FILE
    launched = (yaml.safe_load(bootstrap.read_text()) if bootstrap.is_file() else None) or {}
    alive, possible = [_size(node["Resources"]) for node in _alive()], []
    for name, kind in launched.get("available_node_types", {}).items():
        head = name == launched.get("head_node_type")
        most = head + kind.get("max_workers", 0 if head else launched.get("max_workers", 0))
        # A node type whose resources are left to be detected may have any.
        unknown = {} if head else {"CPU": 2**20, "GPU": 2**20}
        possible += [_size({**unknown, **kind.get("resources", {})})] * min(most, workers + head)
    return max(alive, possible, key=lambda nodes: room(nodes, 1, 0))


def trials_at_once(config: Config, most: int) -> int:
    """Never more than can have all their workers, so that no trial waits for room that others hold for good."""
    if _on_kuberay():  # Its limit is unknown. Each trial asks for all its workers at once, so the worst is a wait.
        return most
    return trials_that_fit(config, _possible_nodes(config.workers * most), most)


def check_shared(folder: Location, what: str) -> None:
    """Every node that can take a worker must see a file written just now: an equal path proves nothing."""
    here = ray.get_runtime_context().get_node_id()
    others = [node for node in _alive() if node["NodeID"] != here and node["Resources"].get("CPU")]
    if not others or not folder.is_local:
        return
    folder = folder.nearest()
    writable = folder.is_writable()
    marker = folder / f".shared-{uuid.uuid4().hex}" if writable else folder
    try:
        if writable:
            marker.write_bytes(b"")
        look = ray.remote(num_cpus=0)(_file_finder())
        seen = ray.get(
            [look.options(scheduling_strategy=on_node(node["NodeID"])).remote(marker.uri) for node in others]
        )
    finally:
        if writable:
            marker.remove()
    blind = [node["NodeManagerAddress"] for node, found in zip(others, seen, strict=True) if not found]
    if blind:
        raise InputError(
            f"{what} is in {folder}, which the node at {blind[0]} does not share with this one. "
            "Put it on storage that every node mounts at the same path, or on s3:// or gs://."
        )


def _file_finder() -> Callable[[str], bool]:
    # A nested function travels by value, so the other node need not import this package, and PyTorch with it.
    def appears(path: str) -> bool:
        deadline = time.monotonic() + 3  # A network file system may take a moment.
        while not os.path.exists(path) and time.monotonic() < deadline:
            time.sleep(0.2)
        return os.path.exists(path)

    return appears
