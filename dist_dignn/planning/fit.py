"""Refusing a model that this machine cannot hold, before it is built."""

import resource
from contextlib import suppress
from pathlib import Path

import psutil

from dist_dignn.config import Plan
from dist_dignn.errors import InputError
from dist_dignn.graph.info import GraphInfo
from dist_dignn.planning.memory import IDLE_BYTES, weight_bytes

GIB = 2**30
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def _room(workers: int) -> float:
    """For each, within the machine's memory, a container's, and the limits of a process."""
    shared = [psutil.virtual_memory().total]
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            shared.append(int(Path(path).read_text()))
    own = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_DATA, resource.RLIMIT_AS)]
    return min([min(shared) / workers, *(limit for limit in own if limit != resource.RLIM_INFINITY)])


def check_weights_fit(config: Plan, graph: GraphInfo) -> None:
    """Neither batches nor more workers shrink the layers that read the features."""
    weights = weight_bytes(config.hidden, config.encoder, graph.features) * (1 + (config.dtype == "float64"))
    if config.embeddings and weights > IDLE_BYTES and (need := IDLE_BYTES + weights) > (room := _room(config.workers)):
        raise InputError(
            f"With {graph.features:,} features and hidden={config.hidden}, a worker needs about {need / GIB:,.1f} GiB "
            f"for its weights, but has {room / GIB:,.1f}. Hash the features into fewer columns, or lower hidden."
        )
