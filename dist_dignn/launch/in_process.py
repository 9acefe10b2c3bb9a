"""One worker, in the caller's process."""

from collections.abc import Callable, Iterable
from typing import Any

import torch

from dist_dignn.config import Config
from dist_dignn.launch.resources import decide_locally
from dist_dignn.parallel import Group
from dist_dignn.storage import Location
from dist_dignn.training.job import Job, Reporter
from dist_dignn.training.loop import run_worker
from dist_dignn.training.result import Result


class InProcess:
    on_cluster = False

    def __init__(self, config: Config) -> None:
        self.config = decide_locally(config)

    def check_shared(self, folder: Location, what: str) -> None:
        """One process sees its own files."""

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterable[Any]:
        return map(function, items)

    def run(self, job: Job, reporter: Reporter) -> Result:
        return run_worker(job, Group(), torch.device("cuda" if job.config.gpus else "cpu"), reporter)
