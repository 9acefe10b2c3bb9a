"""One worker, in the caller's process."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

from dist_dignn.config import Plan
from dist_dignn.distributed import Group
from dist_dignn.job import Event, Job, Listener, T, Work
from dist_dignn.runtime.resources import decide_locally
from dist_dignn.storage import Location


class InProcess:
    on_cluster = False

    def __init__(self, config: Plan) -> None:
        self.config = decide_locally(config, in_process=True)

    def check_shared(self, folder: Location, what: str) -> None:
        """One process sees its own files."""

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterable[Any]:
        return map(function, items)

    def workers(self, out: Location) -> AbstractContextManager[None]:
        return nullcontext()

    def run(self, work: Work[T], job: Job, listener: Listener, *, last: bool = True) -> T | None:
        return work(job, Group(), torch.device("cuda" if job.config.gpus else "cpu"), DirectReporter(listener))


class DirectReporter:
    def __init__(self, listener: Listener) -> None:
        self._listener = listener

    def report(self, event: Event) -> None:
        self._listener.report(event)

    def stop_requested(self) -> bool:
        return self._listener.stop_requested()

    def saved(self, checkpoint: Location) -> None:
        """A process that is started again finds the checkpoint by itself."""
