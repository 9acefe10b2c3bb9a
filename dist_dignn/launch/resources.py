"""Whether the workers fit, and how many threads and GPUs each gets when the user does not say."""

import os
from dataclasses import dataclass

import torch

from dist_dignn.config import Config
from dist_dignn.errors import InputError

MOST_DEFAULT_THREADS = 16
"""The kernels are bound by memory bandwidth well before this, and a shared cluster has other users."""
MOST_DEFAULT_TRIALS = 8
"""Trials that run at once cannot learn from each other."""


@dataclass(frozen=True)
class Node:
    cpus: float
    gpus: float


def this_machine() -> Node:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return Node(cpus, torch.cuda.device_count())


def room(nodes: list[Node], threads: int, gpus: float) -> int:
    """How many workers of this size the nodes hold. A worker cannot span two nodes, nor a share two GPUs."""
    return sum(
        int(min(node.cpus // threads, node.gpus * int(1 / gpus + 1e-9)) if gpus else node.cpus // threads)
        for node in nodes
    )


def decide(config: Config, nodes: list[Node], trials: int = 1) -> Config:
    """A GPU each if there are enough, and an even share of the cores among the workers of up to ``trials`` trials."""
    gpus = float(room(nodes, 1, 1) >= config.workers) if config.gpus is None else config.gpus
    workers = config.workers * trials_that_fit(config.model_copy(update={"gpus": gpus}), nodes, trials)
    fitting = (t for t in range(MOST_DEFAULT_THREADS, 0, -1) if room(nodes, t, gpus) >= workers)
    return config.model_copy(update={"threads": config.threads or next(fitting, 1), "gpus": gpus})


def trials_that_fit(config: Config, nodes: list[Node], most: int) -> int:
    """From 1 to ``most``."""
    return max(1, min(most, room(nodes, config.threads or 1, config.gpus or 0) // config.workers))


def check_cuda(config: Config) -> None:
    if config.gpus and not torch.cuda.is_available():
        raise InputError(
            "Ray gave this worker a GPU, but PyTorch sees none on its node. Install a CUDA build, or pass --gpus 0."
        )


def request(config: Config) -> str:
    gpus = f" and {config.gpus:g} GPU" if config.gpus else ""
    return f"{config.workers} worker{'s' * (config.workers > 1)} with {config.threads} CPU{gpus} each"


def does_not_fit(config: Config, nodes: list[Node], place: str) -> InputError:
    cpus, gpus = sum(node.cpus for node in nodes), sum(node.gpus for node in nodes)
    spread = f" on {len(nodes)} nodes" if len(nodes) > 1 else ""
    return InputError(
        f"The run needs {request(config)}, but {place} has {cpus:g} CPUs and {gpus:g} GPUs{spread}. "
        "Lower --workers, --threads or --gpus, or use a larger cluster."
    )


def decide_locally(config: Config, trials: int = 1) -> Config:
    """Workers on this machine may share its cores, so only GPUs can fall short."""
    machine = this_machine()
    config = decide(config, [machine], trials)
    if room([Node(config.workers, machine.gpus)], 1, config.gpus or 0) < config.workers:
        raise does_not_fit(config, [machine], "this machine")
    return config
