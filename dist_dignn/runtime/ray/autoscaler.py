"""The nodes that a cluster has, and those that its autoscaler may add."""

import os
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import ray
import yaml

from dist_dignn.config import Plan
from dist_dignn.runtime.ray.internals import kuberay_autoscaling_config
from dist_dignn.runtime.ray.session import BOOTSTRAP_FILE
from dist_dignn.runtime.resources import Node, room

MAX_NODES = 4096
"""Of a type. KubeRay's default limit is two billion."""
CONFIG_OPTION = "--autoscaling-config="


class Capacity(NamedTuple):
    nodes: list[Node]
    """The cluster at its largest, as far as the nodes' sizes are known."""
    open_ended: bool
    """Whether nodes of unknown size may come too."""


def alive_nodes() -> list[dict]:
    return [node for node in ray.nodes() if node["Alive"]]


def cluster_capacity(config: Plan) -> Capacity:
    return capacity([node["Resources"] for node in alive_nodes()], autoscaling_config(), config)


def capacity(alive: list[dict], scaling: dict[str, Any] | None, config: Plan) -> Capacity:
    """``alive`` has each node's resources, and ``scaling`` is what ``autoscaling_config`` returns."""
    if scaling is None:
        return Capacity(list(map(_size, alive)), True)
    heads = [_size(node) for node in alive if "node:__internal_head__" in node]
    workers = Counter(map(_size, alive)) - Counter(heads)
    sized = list[Node]()
    unsized = 0
    limit = scaling.get("max_workers", MAX_NODES)
    for name, kind in scaling.get("available_node_types", {}).items():
        count = min(kind.get("max_workers", 0 if name == scaling.get("head_node_type") else limit), MAX_NODES)
        if "CPU" in kind.get("resources", {}):
            sized += [_size(kind["resources"])] * count
        else:
            unsized += count
    # Under the limit on all types together, take those that hold the most workers.
    gpus = 1 if config.gpus is None else config.gpus
    sized.sort(key=lambda node: (room([node], config.threads or 1, gpus), node.cpus), reverse=True)
    to_come = unsized > (workers - Counter(sized)).total()
    return Capacity([*heads, *(workers | Counter(sized[:limit])).elements()], to_come)


def _size(resources: dict) -> Node:
    return Node(resources.get("CPU", 0), resources.get("GPU", 0))


def autoscaling_config() -> dict[str, Any] | None:
    """Empty if there is none, and ``None`` if it cannot be read. No call of Ray returns it, so this looks where the
    autoscaler does, which works on the head."""
    if os.environ.get("RAY_CLUSTER_NAME") and os.environ.get("KUBERNETES_SERVICE_HOST"):
        with suppress(OSError, KeyError):
            return kuberay_autoscaling_config(os.environ["RAY_CLUSTER_NAME"], os.environ["RAY_CLUSTER_NAMESPACE"])
        return None
    file = _autoscalers_file()
    return (yaml.safe_load(file.read_text()) if os.path.isfile(file) else None) or {}


def _autoscalers_file() -> Path:
    """The one on the command line of this session's autoscaler; else the one that ``ray up`` leaves."""
    session = ray.get_runtime_context().get_session_name()
    for process in psutil.process_iter(["cmdline", "cwd"]):
        words = process.info["cmdline"] or []
        for word in words:
            if word.startswith(CONFIG_OPTION) and session in " ".join(words):
                return Path(process.info["cwd"] or "", os.path.expanduser(word.removeprefix(CONFIG_OPTION)))
    return Path(os.path.expanduser("~"), BOOTSTRAP_FILE)
