"""Workers as a Ray Train group."""

import logging
import pickle
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import ray
from ray.train import FailureConfig, RunConfig, ScalingConfig
from ray.train.torch import TorchTrainer

from dist_dignn.config import Config
from dist_dignn.errors import DistDignnError, TrainingError, first_line
from dist_dignn.job import Event, Job, Listener, T, Work
from dist_dignn.launch.ray import cluster
from dist_dignn.launch.ray.mailbox import Mailbox
from dist_dignn.launch.ray.rendezvous import Rendezvous
from dist_dignn.launch.ray.session import joined_ray, private_ray
from dist_dignn.launch.ray.worker import serve
from dist_dignn.launch.resources import MOST_DEFAULT_TRIALS, decide_locally, gpus_needed, this_machine, trials_that_fit
from dist_dignn.parallel.group import NCCL
from dist_dignn.storage import Location
from dist_dignn.training.checkpoint import CHECKPOINTS

log = logging.getLogger(__name__)
POLL_S = 0.25
ABSENT_S = 10
START_ATTEMPT_S = 60
"""How long Ray Train waits for room for the workers, before it tries again."""
RAY_SNAPSHOT = "checkpoint_manager_snapshot.json"


@contextmanager
def on_ray(config: Config, address: str | None, trials: int = 1, at_once: int | None = None) -> Iterator["OnRay"]:
    """Use the Ray that the caller has started, or join the one at ``address``, or start a private one.

    A sweep gives the number of its ``trials``, and the most that it wants ``at_once``.
    """
    most = min(trials, at_once or MOST_DEFAULT_TRIALS)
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
    def __init__(self, config: Config, scratch: Path | None, trials_at_once: int = 1) -> None:
        """``scratch`` is the folder of a private Ray, all of whose workers are on this machine."""
        self.config, self.scratch, self.on_cluster = config, scratch, scratch is None
        self.trials_at_once = trials_at_once

    def check_shared(self, folder: Location, what: str) -> None:
        cluster.check_shared(folder, what)

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterable[Any]:
        if not self.on_cluster:
            return map(function, items)
        # Asking for a worker's resources keeps these steps off a small head node. They leave the GPU alone, so
        # their processes can be used again, which Ray would not do by default.
        task: Any = ray.remote(num_cpus=self.config.threads or 1, num_gpus=self.config.gpus or 0, max_calls=0)(
            lambda call, item: call(item)
        )
        shared = ray.put(function)
        try:
            return ray.get([task.remote(shared, item) for item in items])
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", error)
            if isinstance(cause, DistDignnError):
                raise cause from None
            raise TrainingError(f"Partitioning failed on the cluster: {first_line(cause)}. See Ray's logs.") from error

    def run(self, work: Work[T], job: Job, listener: Listener) -> T | None:
        here = cluster.on_node(ray.get_runtime_context().get_node_id())
        mailbox: Any = ray.remote(Mailbox).options(num_cpus=0, scheduling_strategy=here).remote()
        # Ray Train would refuse to start from its list of checkpoints, since old ones are deleted without it.
        (job.out / CHECKPOINTS / RAY_SNAPSHOT).remove()
        fitting = _in_thread(_trainer(work, job, mailbox, self.scratch).fit)
        try:
            outcomes = _relay(mailbox, listener, fitting)
            failures = ray.get(mailbox.failures.remote())
        except ray.exceptions.RayError as error:
            raise TrainingError(f"Ray itself failed: {first_line(error)}. Continue the run with --resume.") from error
        finally:
            ray.kill(mailbox)
        if failures:
            raise failures[0]
        if not outcomes:
            raise _lost_workers(fitting.exception()) from fitting.exception()
        return outcomes[-1]


def _relay(mailbox: Any, listener: Listener, fitting: Future) -> list[Any]:
    """Pass on the workers' events until they have ended. Returns what they returned, if they came that far."""
    outcomes: list[Any] = []
    finished, noticed = False, 0.0
    while not finished:
        finished = bool(wait([fitting], POLL_S).done)
        messages, silence = ray.get(mailbox.collect.remote(listener.stop_requested()))
        for message in map(pickle.loads, messages):
            if isinstance(message, Event):
                listener.report(message)
            else:
                outcomes.append(message)
        if silence > ABSENT_S and listener.stop_requested():
            return outcomes or [None]  # No worker is there to write a checkpoint, so the latest one stands.
        if silence // START_ATTEMPT_S > noticed:
            log.info("Waiting for Ray to start the workers (%d s)", silence)
        noticed = silence // START_ATTEMPT_S
    return outcomes


def _trainer(work: Work, job: Job, mailbox: Any, scratch: Path | None) -> TorchTrainer:
    config = job.config
    filesystem, path = job.out.resolve()
    # NCCL refuses two workers on one GPU.
    backend = NCCL if config.gpus == 1 else "gloo"
    return TorchTrainer(
        partial(serve, work, job, mailbox),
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
