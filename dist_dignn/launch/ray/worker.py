"""What a Ray Train worker runs."""

import pickle
import threading
import time
from contextlib import suppress
from typing import Any

import ray
import ray.train
import torch.distributed as dist
from ray.exceptions import RayActorError

from dist_dignn.allocation import reuse_blocks
from dist_dignn.errors import DistDignnError
from dist_dignn.job import Job, Work
from dist_dignn.launch.ray.rendezvous import own_device
from dist_dignn.parallel import Group
from dist_dignn.storage import Location

POLL_S = 0.25
FAIL_TOGETHER_S = 3


class _MailReporter:
    def __init__(self, mailbox: Any, group: Group) -> None:
        self._mailbox, self._first, self._stop = mailbox, group.rank == 0, False
        if self._first:
            threading.Thread(target=self._keep_asking, name="stop", daemon=True).start()

    def _keep_asking(self) -> None:
        with suppress(RayActorError):  # A driver that has gone wants no more training either.
            while True:  # Asking is also the workers' sign of life.
                self._stop = ray.get(self._mailbox.should_stop.remote())
                time.sleep(POLL_S)
        self._stop = True

    def stop_requested(self) -> bool:
        return self._stop

    def report(self, event: object) -> None:
        if self._first:
            self._mailbox.post.remote(pickle.dumps(event))

    def saved(self, checkpoint: Location) -> None:
        # Each worker has written its own rows straight to the run's storage, so there is nothing left to upload.
        filesystem, path = checkpoint.resolve()
        stored = ray.train.Checkpoint(path, filesystem) if self._first else None
        ray.train.report({}, stored, checkpoint_upload_mode=ray.train.CheckpointUploadMode.NO_UPLOAD)


def serve(work: Work, job: Job, mailbox: Any) -> None:
    """An exception from here makes Ray Train restart the group, which then resumes from the latest checkpoint."""
    if ray.get(mailbox.failures.remote()):
        return
    try:
        device = own_device()  # Before the group, whose NCCL calls go to the current device.
        reuse_blocks(beside_halos=job.config.batch_size is None and job.config.workers > 1)
        group = Group(dist.group.WORLD)
        reporter = _MailReporter(mailbox, group)
        reporter.report(work(job, group, device, reporter))
    except DistDignnError as error:
        mailbox.fail.remote(error)
        # If all fail alike, they just return. If not, some wait in a collective call, and only a restart frees them.
        deadline = time.monotonic() + FAIL_TOGETHER_S
        while len(ray.get(mailbox.failures.remote())) < job.config.workers:
            if time.monotonic() > deadline:
                raise
            time.sleep(POLL_S)
    # An actor takes a caller's calls in order, so once this one returns, every message has arrived.
    ray.get(mailbox.failures.remote())
