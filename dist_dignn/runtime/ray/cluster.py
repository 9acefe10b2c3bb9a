"""Checks on a cluster that other people set up: is there room, and do its nodes share the storage?"""

import logging
import time
from contextlib import suppress

import ray
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from dist_dignn.config import Plan
from dist_dignn.errors import TrainingError
from dist_dignn.runtime.nodes import finder, require_shared
from dist_dignn.runtime.ray.autoscaler import alive_nodes, cluster_capacity
from dist_dignn.runtime.resources import decide, does_not_fit, request, room, trials_that_fit, warn_of_idle_gpus
from dist_dignn.storage import Location

log = logging.getLogger(__name__)
WAIT_NOTICE_S = 5


def worker_resources(config: Plan) -> dict[str, float]:
    return {"CPU": config.threads or 1} | ({"GPU": config.gpus} if config.gpus else {})


def on_node(node_id: str) -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(node_id, soft=False)


def decide_on_cluster(asked: Plan, trials: int = 1) -> tuple[Plan, int]:
    """The settings, decided for the cluster at its largest, and how many of ``trials`` run at once.

    A request that can never fit is refused. Otherwise this waits, visibly, until the cluster has had room for one run.
    """
    nodes, open_ended = cluster_capacity(asked)
    config = decide(asked, nodes, trials)
    if room(nodes, config.threads or 1, config.gpus or 0) < config.workers:
        if not open_ended:
            grows = len(nodes) > len(alive_nodes())
            raise does_not_fit(config, nodes, "the cluster at its largest" if grows else "the cluster")
        _wait_for_room(config)  # The nodes that come will show their sizes.
        nodes, open_ended = cluster_capacity(asked)
        config = decide(asked, nodes, trials)
    warn_of_idle_gpus(asked, config, nodes, "the cluster")
    if open_ended and asked.gpus is None and not config.gpus:
        log.warning("The cluster may add nodes of unknown size. If they have GPUs, pass --gpus 1; if not, --gpus 0.")
    _wait_for_room(config)
    # Each trial asks for all its workers at once, so where the limit is unknown, the worst is a wait.
    return config, trials if open_ended else trials_that_fit(config, nodes, trials)


def _wait_for_room(config: Plan) -> None:
    reservation = placement_group([worker_resources(config)] * config.workers)
    started = time.monotonic()
    notice = WAIT_NOTICE_S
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


def check_shared(folder: Location, what: str) -> None:
    """Nodes that start at zero are up by now, since the launcher has waited for room."""
    here = ray.get_runtime_context().get_node_id()
    others = [node for node in alive_nodes() if node["NodeID"] != here and node["Resources"].get("CPU")]

    def blind_nodes(path: str) -> list[str]:
        look = ray.remote(num_cpus=0)(finder())
        looks = [look.options(scheduling_strategy=on_node(node["NodeID"])).remote(path) for node in others]
        blind = []
        for node, found in zip(others, looks, strict=True):
            with suppress(ray.exceptions.TaskUnschedulableError):  # The autoscaler has just taken that node away.
                blind += [] if ray.get(found) else [node["NodeManagerAddress"]]
        return blind

    if others:
        require_shared(folder, what, blind_nodes)
