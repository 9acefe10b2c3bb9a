"""What a Ray Train worker runs."""

import importlib
import pickle
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import ray
import ray.cloudpickle
import ray.train
import torch.distributed as dist
from ray.exceptions import RayActorError

from dist_dignn.allocation import reuse_blocks
from dist_dignn.config import Plan
from dist_dignn.distributed import Group
from dist_dignn.errors import DistDignnError
from dist_dignn.job import Event, Job, Work
from dist_dignn.runtime.ray.rendezvous import own_device
from dist_dignn.storage import Location

POST_S = 0.25
IDLE_S = 0.1
FAIL_TOGETHER_S = 3


class _MailReporter:
    """The first worker posts its events in bundles. Posting is also the workers' sign of life."""

    def __init__(self, mailbox: Any, group: Group) -> None:
        self._mailbox = mailbox
        self._first = group.rank == 0
        self._stop = False
        self._unsent: list[bytes] = []
        self._posting = threading.Lock()
        if self._first:
            threading.Thread(target=self._keep_posting, name="post", daemon=True).start()

    def _keep_posting(self) -> None:
        with suppress(RayActorError):  # A driver that has gone wants no more training either.
            while True:
                self.post()
                time.sleep(POST_S)
        self._stop = True

    def post(self) -> None:
        with self._posting:
            events = self._unsent[:]
            self._stop = ray.get(self._mailbox.post.remote(events))
            del self._unsent[: len(events)]

    def stop_requested(self) -> bool:
        return self._stop

    def report(self, event: Event) -> None:
        if self._first:
            self._unsent.append(pickle.dumps(event))

    def finish(self, outcome: object) -> None:
        if self._first:
            self.post()
            ray.get(self._mailbox.finish.remote(pickle.dumps(outcome)))

    def saved(self, checkpoint: Location) -> None:
        # Each worker has written its own rows straight to the run's storage, so there is nothing left to upload.
        filesystem, path = checkpoint.resolve()
        stored = ray.train.Checkpoint(path, filesystem) if self._first else None
        ray.train.report({}, stored, checkpoint_upload_mode=ray.train.CheckpointUploadMode.NO_UPLOAD)


def serve(config: Plan, mailbox: Any) -> None:
    """An exception from here makes Ray Train restart the group, which then resumes from the latest checkpoint."""
    if ray.get(mailbox.failures.remote()):
        return
    reporter = None
    try:
        device = own_device()  # Before the group, whose NCCL calls go to the current device.
        reuse_blocks(beside_halos=config.batch_size is None and config.workers > 1)
        group = Group(dist.group.WORLD)
        reporter = _MailReporter(mailbox, group)
        importlib.import_module("dist_dignn.training.worker")  # While the driver is still partitioning.
        for work, job in _tasks(mailbox):
            outcome = work(job, group, device, reporter)
            group.gather(None)  # All have written their files.
            reporter.finish(outcome)
    except DistDignnError as error:
        if reporter:
            reporter.post()
        mailbox.fail.remote(error)
        # If all fail alike, they just return. If not, some wait in a collective call, and only a restart frees them.
        deadline = time.monotonic() + FAIL_TOGETHER_S
        while len(ray.get(mailbox.failures.remote())) < config.workers:
            if time.monotonic() > deadline:
                raise
            time.sleep(POST_S)


def _tasks(mailbox: Any) -> Iterator[tuple[Work, Job]]:
    done = 0
    with suppress(RayActorError):
        while True:
            if (order := ray.get(mailbox.order_after.remote(done))) is None:
                time.sleep(IDLE_S)
                continue
            if order.task:
                yield ray.cloudpickle.loads(order.task)
            if order.last:
                return
            done = order.number
