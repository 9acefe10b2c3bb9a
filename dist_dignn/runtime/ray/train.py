"""Workers as a Ray Train group."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import ray

from dist_dignn.config import Plan
from dist_dignn.job import Job, Listener, T, Work
from dist_dignn.runtime.ray import cluster
from dist_dignn.runtime.ray.session import joined_ray, private_ray
from dist_dignn.runtime.ray.tasks import task_map
from dist_dignn.runtime.ray.worker_group import WorkerGroup
from dist_dignn.runtime.resources import MAX_DEFAULT_TRIALS, decide_locally, gpus_needed, this_machine, trials_that_fit
from dist_dignn.storage import Location


@contextmanager
def on_ray(config: Plan, address: str | None, trials: int = 1, at_once: int | None = None) -> Iterator["OnRay"]:
    """Use the Ray that the caller has started, or join the one at ``address``, or start a private one.

    A sweep gives the number of its ``trials``, and the most that it wants ``at_once``.
    """
    most = min(trials, at_once or MAX_DEFAULT_TRIALS)
    with ExitStack() as stack:
        if ray.is_initialized() or address:
            if address and not ray.is_initialized():
                stack.enter_context(joined_ray(address))
            config, fitting = cluster.decide_on_cluster(config, most)
            yield OnRay(config, None, fitting)
        else:
            config = decide_locally(config, most)
            fitting = trials_that_fit(config, [this_machine()], most)
            cpus = fitting * config.workers * (config.threads or 1)
            scratch = stack.enter_context(private_ray(cpus, gpus_needed(config, fitting)))
            yield OnRay(config, scratch, fitting)


class OnRay:
    def __init__(self, config: Plan, scratch: Path | None, trials_at_once: int = 1) -> None:
        """``scratch`` is the folder of a private Ray, all of whose workers are on this machine."""
        self.config = config
        self.scratch = scratch
        self.on_cluster = scratch is None
        self.trials_at_once = trials_at_once
        self._keep: Callable[[], WorkerGroup] | None = None

    def check_shared(self, folder: Location, what: str) -> None:
        cluster.check_shared(folder, what)

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterable[Any]:
        if not self.on_cluster:
            return map(function, items)
        # Asking for a worker's resources keeps these steps off a small head node.
        resources = {"num_cpus": self.config.threads or 1, "num_gpus": self.config.gpus or 0}
        return task_map("Partitioning", function, items, self.config.workers * self.trials_at_once, **resources)

    @contextmanager
    def workers(self, out: Location) -> Iterator[None]:
        with ExitStack() as stack:
            self._keep = cache(lambda: stack.enter_context(WorkerGroup(self.config, out, self.scratch)))
            stack.callback(setattr, self, "_keep", None)
            if not self.on_cluster:  # There, ``map`` needs the workers' resources first.
                self._keep()
            yield

    def run(self, work: Work[T], job: Job, listener: Listener, *, last: bool = True) -> T | None:
        with nullcontext(self._keep()) if self._keep else WorkerGroup(job.config, job.out, self.scratch) as group:
            return group.run(work, job, listener, last)
