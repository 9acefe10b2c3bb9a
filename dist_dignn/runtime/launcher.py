"""Choosing where the workers run: in this process, or on Ray."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

from dist_dignn.config import Plan
from dist_dignn.job import Job, Listener, T, Work
from dist_dignn.runtime.executors import cluster_at
from dist_dignn.storage import Location


class Launcher(Protocol):
    config: Plan
    """The given one, with ``threads`` and ``gpus`` decided."""
    on_cluster: bool
    """Whether the workers may be on other machines."""

    def check_shared(self, folder: Location, what: str) -> None:
        """Refuse a folder that not every node sees."""

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterable[Any]:
        """Run heavy steps where the workers will run."""

    def workers(self, out: Location) -> AbstractContextManager[None]:
        """Inside, the workers start beside the driver's own work, and stay from one ``run`` to the next."""

    def run(self, work: Work[T], job: Job, listener: Listener, *, last: bool = True) -> T | None:
        """What ``work`` returns on the first worker; nothing if the run was stopped on request."""


Launch = Callable[[Plan], AbstractContextManager[Launcher]]


def cluster_address(config: Plan) -> str | None:
    return cluster_at(config.address)


def open_launcher(config: Plan) -> AbstractContextManager[Launcher]:
    """One worker runs in this process and starts no Ray, unless there is a cluster address."""
    address = cluster_address(config)
    if config.workers == 1 and address is None:
        from dist_dignn.runtime.in_process import InProcess

        return nullcontext(InProcess(config))
    from dist_dignn.runtime.ray.train import on_ray

    return on_ray(config, address)
