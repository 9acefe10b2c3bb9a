"""What a Ray Train worker runs."""

import pickle
from typing import Any

import ray
import ray.train.torch
import torch
import torch.distributed as dist

from dist_dignn.errors import DistDignnError, InputError
from dist_dignn.parallel import Group
from dist_dignn.training.job import Event, Job
from dist_dignn.training.loop import run_worker
from dist_dignn.training.result import Result


class _MailReporter:
    def __init__(self, mailbox: Any, group: Group) -> None:
        self._mailbox, self._first = mailbox, group.rank == 0

    def report(self, event: Event | Result) -> None:
        if self._first:
            self._mailbox.post.remote(pickle.dumps(event))


def work(job: Job, mailbox: Any) -> None:
    try:
        if job.config.gpus and not torch.cuda.is_available():
            raise InputError(
                "Ray gave this worker a GPU, but PyTorch sees none on its node. Install a CUDA build, or pass --gpus 0."
            )
        group = Group(dist.group.WORLD)
        reporter = _MailReporter(mailbox, group)
        device = ray.train.torch.get_device() if job.config.gpus else torch.device("cpu")
        reporter.report(run_worker(job, group, device, reporter))
    except DistDignnError as error:
        ray.get(mailbox.fail.remote(error))
        raise
    # An actor takes a caller's calls in order, so once this one returns, every letter has arrived.
    ray.get(mailbox.failure.remote())
