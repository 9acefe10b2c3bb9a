"""The driver's side of a Ray Train group, which takes one task after another."""

import logging
import pickle
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

import ray
import ray.cloudpickle
from ray.train import FailureConfig, RunConfig, ScalingConfig
from ray.train.torch import TorchTrainer

from dist_dignn.config import Plan
from dist_dignn.distributed.group import NCCL
from dist_dignn.errors import TrainingError, first_line
from dist_dignn.job import Job, Listener, T, Work
from dist_dignn.runtime.ray import cluster
from dist_dignn.runtime.ray.mailbox import Mailbox, News
from dist_dignn.runtime.ray.rendezvous import Rendezvous
from dist_dignn.runtime.ray.worker import serve
from dist_dignn.storage import Location
from dist_dignn.training.checkpoint import CHECKPOINTS

log = logging.getLogger(__name__)
POLL_S = 0.25
ABSENT_S = 10
START_ATTEMPT_S = 60
"""How long Ray Train waits for room for the workers, before it tries again."""
END_S = 60
INTERRUPTED_END_S = 2
"""How long the workers may take to end."""
RAY_SNAPSHOT = "checkpoint_manager_snapshot.json"


class WorkerGroup:
    """It starts in the background. Leaving it ends the workers."""

    def __init__(self, config: Plan, out: Location, scratch: Path | None) -> None:
        here = cluster.on_node(ray.get_runtime_context().get_node_id())
        self._mailbox: Any = ray.remote(Mailbox).options(num_cpus=0, scheduling_strategy=here).remote()
        # Ray Train would refuse to start from its list of checkpoints, since old ones are deleted without it.
        (out / CHECKPOINTS / RAY_SNAPSHOT).remove()
        self._fitting = _in_thread(_trainer(config, out, self._mailbox, scratch).fit)
        self._absent = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, cause: BaseException | None, traceback: object) -> None:
        with suppress(ray.exceptions.RayError):
            self._mailbox.assign.remote(None, True)
            self._mailbox.collect.remote(True)
        patient = not self._absent and (cause is None or isinstance(cause, Exception))
        wait([self._fitting], END_S if patient else INTERRUPTED_END_S)
        ray.kill(self._mailbox)

    def run(self, work: Work[T], job: Job, listener: Listener, last: bool) -> T | None:
        try:
            self._mailbox.assign.remote(ray.cloudpickle.dumps((work, job)), last)
            outcome = self._relay(listener)
            failures = ray.get(self._mailbox.failures.remote())
        except ray.exceptions.RayError as error:
            raise TrainingError(f"Ray itself failed: {first_line(error)}. Continue the run with --resume.") from error
        if failures:
            raise failures[0]
        if outcome is None and not self._absent:
            raise _lost_workers(self._fitting.exception()) from self._fitting.exception()
        return None if outcome is None else pickle.loads(outcome)

    def _relay(self, listener: Listener) -> bytes | None:
        """Pass on the workers' events until the task has ended. Returns its outcome, if it came that far."""
        noticed = 0.0
        while True:
            ended = bool(wait([self._fitting], POLL_S).done)
            news: News = ray.get(self._mailbox.collect.remote(listener.stop_requested()))
            for event in news.events:
                listener.report(pickle.loads(event))
            # If no worker is there to write a checkpoint, the latest one stands.
            self._absent = news.silence > ABSENT_S and listener.stop_requested()
            if ended or self._absent or news.outcome is not None:
                return news.outcome
            if news.silence // START_ATTEMPT_S > noticed:
                log.info("Waiting for Ray to start the workers (%d s)", news.silence)
            noticed = news.silence // START_ATTEMPT_S


def _trainer(config: Plan, out: Location, mailbox: Any, scratch: Path | None) -> TorchTrainer:
    filesystem, path = out.resolve()
    # NCCL refuses two workers on one GPU.
    backend = NCCL if config.gpus == 1 else "gloo"
    return TorchTrainer(
        partial(serve, config, mailbox),
        scaling_config=ScalingConfig(
            num_workers=config.workers, use_gpu=bool(config.gpus), resources_per_worker=cluster.worker_resources(config)
        ),
        torch_config=Rendezvous(
            backend=backend, timeout_s=config.timeout, folder=str(scratch) if scratch else None, mailbox=mailbox
        ),
        run_config=RunConfig(
            name=CHECKPOINTS,
            storage_path=path,
            storage_filesystem=filesystem,
            # By default Ray would wait for ever for a node that is gone.
            failure_config=FailureConfig(  # type: ignore[call-arg]  # Ray's annotations describe Train V1.
                max_failures=config.max_failures, controller_failure_limit=config.timeout // START_ATTEMPT_S
            ),
        ),
    )


def _in_thread(function: Callable[[], Any]) -> Future:
    """Off the main thread, Ray Train leaves the signals to us; as a daemon, it cannot keep the process alive."""
    future: Future = Future()

    def call() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, name="ray-train", daemon=True).start()
    return future


def _lost_workers(error: BaseException | None) -> TrainingError:
    failures = getattr(error, "worker_failures", None) or {}
    causes = "; ".join(f"worker {rank}: {first_line(cause)}" for rank, cause in sorted(failures.items())[:3])
    return TrainingError(
        f"The workers failed ({causes or first_line(error or Exception('no result'))}). "
        "Ray's logs have the details. Continue with --resume; if memory ran out, on more workers or with --batch-size."
    )
