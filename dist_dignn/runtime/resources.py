"""Whether the workers fit, and how many threads and GPUs each gets when the user does not say."""

import logging
import math
from dataclasses import dataclass

import joblib  # type: ignore[import-untyped]
import torch

from dist_dignn.config import Plan
from dist_dignn.errors import InputError
from dist_dignn.runtime.gpus import gpu_fault, gpus_present, workers_gpu_fault

log = logging.getLogger(__name__)
MAX_DEFAULT_THREADS = 16
"""The kernels are bound by memory bandwidth well before this, and a shared cluster has other users."""
MAX_DEFAULT_TRIALS = 8
"""Trials that run at once cannot learn from each other."""


@dataclass(frozen=True)
class Node:
    cpus: float
    gpus: float


def this_machine() -> Node:
    """Its CPUs are those that the affinity and a container's quota leave to this process."""
    return Node(joblib.cpu_count(), gpus_present())


def room(nodes: list[Node], threads: int, gpus: float) -> int:
    """How many workers of this size the nodes hold. A worker cannot span two nodes, nor a share two GPUs."""
    return sum(
        int(min(node.cpus // threads, node.gpus * int(1 / gpus + 1e-9)) if gpus else node.cpus // threads)
        for node in nodes
    )


def decide(config: Plan, nodes: list[Node], trials: int = 1) -> Plan:
    """A GPU each if there are enough, and an even share of the cores among the workers of up to ``trials`` trials."""
    gpus = float(room(nodes, 1, 1) >= config.workers) if config.gpus is None else config.gpus
    workers = config.workers * trials_that_fit(config.model_copy(update={"gpus": gpus}), nodes, trials)
    fitting = (t for t in range(MAX_DEFAULT_THREADS, 0, -1) if room(nodes, t, gpus) >= workers)
    return config.model_copy(update={"threads": config.threads or next(fitting, 1), "gpus": gpus})


def trials_that_fit(config: Plan, nodes: list[Node], most: int) -> int:
    """From 1 to ``most``."""
    return max(1, min(most, room(nodes, config.threads or 1, config.gpus or 0) // config.workers))


def gpus_needed(config: Plan, trials: int) -> int:
    return math.ceil(config.workers * trials / int(1 / config.gpus + 1e-9)) if config.gpus else 0


def request(config: Plan) -> str:
    """As in "2 workers with 4 CPUs and no GPU each"."""
    each = f"with {_count(config.threads or 1, 'CPU')} and {f'{config.gpus:g}' if config.gpus else 'no'} GPU"
    return f"{_count(config.workers, 'worker')} {each}{' each' * (config.workers > 1)}"


def _count(number: float, thing: str) -> str:
    return f"{number:g} {thing}{'s' * (number != 1)}"


def warn_of_idle_gpus(asked: Plan, decided: Plan, nodes: list[Node], place: str) -> None:
    if asked.gpus is None and not decided.gpus and (usable := room(nodes, 1, 1)):
        share = max(100 // math.ceil(asked.workers / usable), 1) / 100
        log.warning(
            f"No GPU is used, since {place} has {_count(usable, 'GPU')} for {asked.workers} workers. "
            f"Pass --workers {usable}, or --gpus {share:g} to share, or --gpus 0."
        )


def does_not_fit(config: Plan, nodes: list[Node], place: str) -> InputError:
    cpus = sum(node.cpus for node in nodes)
    gpus = sum(node.gpus for node in nodes)
    spread = f" on {len(nodes)} nodes" if len(nodes) > 1 else ""
    return InputError(
        f"The run needs {request(config)}, but {place} has {_count(cpus, 'CPU')} and {_count(gpus, 'GPU')}{spread}. "
        "Lower --workers, --threads or --gpus, or use a larger cluster."
    )


def decide_locally(asked: Plan, trials: int = 1, *, in_process: bool = False) -> Plan:
    """Workers on this machine may share its cores, so only GPUs can fall short."""
    machine = this_machine()
    nodes = [Node(max(machine.cpus, asked.workers), machine.gpus)]
    config = decide(asked, nodes, trials)
    if room(nodes, 1, config.gpus or 0) < config.workers:
        raise does_not_fit(config, [machine], "this machine")
    warn_of_idle_gpus(asked, config, nodes, "this machine")
    count = gpus_needed(config, trials_that_fit(config, nodes, trials))
    if count and (fault := gpu_fault(torch.device("cuda")) if in_process else workers_gpu_fault(count)):
        if asked.gpus:
            raise InputError(f"The run asks for a GPU, but {fault}")
        log.warning("Running on the CPU. This machine has a GPU, but %s", fault)
        return decide(asked.model_copy(update={"gpus": 0.0}), nodes, trials)
    return config
