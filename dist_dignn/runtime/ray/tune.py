"""A sweep's trials on Ray Tune. ``Sweep`` says what to try, and Tune's ASHA scheduler what to give up."""

import logging
import warnings
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher

from dist_dignn.errors import TrainingError, first_line
from dist_dignn.job import Job
from dist_dignn.runtime.ray.cluster import worker_resources
from dist_dignn.runtime.ray.session import environment
from dist_dignn.runtime.ray.train import OnRay
from dist_dignn.runtime.ray.trial import TrialActor
from dist_dignn.tuning.records import Trial, goodness
from dist_dignn.tuning.sweep import Sweep
from dist_dignn.tuning.trial_run import REDUCTION, rungs

SCRATCH = ".tune"
"""Ray's own files. They are pickles, so a sweep never resumes from them."""
DRIVER_RESOURCES: dict[str, float] = {"CPU": 0, "memory": 2**20}
"""Of an actor that only waits for its trial's workers. If it held a CPU, such actors could leave the workers none."""
TUNE_ENVIRONMENT = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",  # A trial also reports before it has a score.
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
    "TUNE_MAX_PENDING_TRIALS_PG": "64",
}


def run_trials(sweep: Sweep, job: Job, launcher: OnRay, stop: Callable[[], bool]) -> None:
    """Returns when no trial remains, the time is up, or ``stop`` says so."""
    config = job.config
    plan = sweep.info.plan
    scratch = sweep.out / SCRATCH
    epochs = max([config.epochs, *(sweep.info.space["epochs"].values if "epochs" in sweep.info.space else ())])
    scheduler = ASHAScheduler("epoch", "goodness", "max", epochs, min(plan.grace_epochs, epochs), REDUCTION, 1, False)
    milestones = rungs(plan.grace_epochs, epochs)
    for trial in sweep.ended:
        _replay(scheduler, trial, sweep.metric, milestones)
    actor = tune.with_parameters(TrialActor, job=job, scratch=scratch, rungs=milestones, private=launcher.scratch)
    resources = worker_resources(config) if config.workers == 1 else DRIVER_RESOURCES
    filesystem, path = sweep.out.resolve()
    tune_log = logging.getLogger("ray.tune")
    level = tune_log.level
    tune_log.setLevel(logging.CRITICAL)
    scratch.remove()
    try:
        with environment(TUNE_ENVIRONMENT), warnings.catch_warnings(action="ignore"):
            tune.Tuner(
                tune.with_resources(actor, tune.PlacementGroupFactory([resources])),
                tune_config=tune.TuneConfig(
                    search_alg=_Suggestions(sweep, launcher.trials_at_once, stop),
                    scheduler=scheduler,
                    num_samples=sweep.remaining,
                    reuse_actors=True,
                    trial_dirname_creator=lambda trial: trial.trial_id,
                ),
                run_config=tune.RunConfig(
                    name=SCRATCH,
                    storage_path=path,
                    storage_filesystem=filesystem,
                    stop=_Deadline(sweep, stop, config.timeout),
                    callbacks=[_Bookkeeper(sweep)],
                    checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                    verbose=0,
                ),
            ).fit()
    except (tune.TuneError, ray.exceptions.RayError) as error:
        cause = error.__cause__ or error.__context__ or error
        raise TrainingError(f"The sweep failed: {first_line(cause)}. Continue it with --resume.") from error
    finally:
        tune_log.setLevel(level)
        scratch.remove()


def _replay(scheduler: ASHAScheduler, trial: Trial, metric: str, milestones: list[int]) -> None:
    """Tell a new scheduler how an earlier trial stood at each rung."""
    stand_in: Any = SimpleNamespace(trial_id=f"earlier-{trial.number}")
    scheduler.on_trial_add(None, stand_in)  # type: ignore[arg-type]
    curve = trial.curve(metric)
    for rung in milestones:
        if (epoch := next((epoch for epoch, _ in curve if epoch >= rung), None)) is not None:
            best = max(goodness(score, metric) for at, score in curve if at <= epoch)
            scheduler.on_trial_result(None, stand_in, {"epoch": epoch, "goodness": best})  # type: ignore[arg-type]


class _Local:
    """Tune pickles what it is given, to restore it later. These stay with the driver, and are never restored."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Suggestions(_Local, Searcher):
    def __init__(self, sweep: Sweep, at_once: int, stop: Callable[[], bool]) -> None:
        super().__init__()
        self._sweep = sweep
        self._at_once = at_once
        self._stop = stop

    def suggest(self, trial_id: str) -> Any:
        if self._stop() or not self._sweep.remaining:
            return Searcher.FINISHED
        if len(self._sweep.running) >= self._at_once:
            return None
        trial = self._sweep.begin()
        return {"number": trial.number, "settings": tuple(trial.settings.items())}

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        """``_Bookkeeper`` sees to it."""

    def save(self, checkpoint_path: str) -> None:
        """The sweep keeps its own records."""

    def save_to_dir(self, checkpoint_dir: str, session_str: str = "default") -> None:
        """The sweep keeps its own records."""


class _Bookkeeper(_Local, tune.Callback):
    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep

    def on_trial_result(self, iteration: int, trials: list, trial: Any, result: dict, **info: Any) -> None:
        number = trial.config["number"]
        report = result["report"]
        self._sweep.advance(number, report.epochs, result["node_ip"], result["gpus"])
        if result["done"]:
            self._sweep.end(
                number, "failed" if report.error else "finished" if report.done else "stopped", report.error
            )

    def on_trial_error(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        if (number := trial.config["number"]) in self._sweep.running:
            cause = first_line(getattr(error := trial.get_pickled_error(), "cause", error) or Exception("unknown"))
            self._sweep.end(
                number, "failed", f"Its process ended ({cause}). If memory ran out, lower --max-concurrent.", lost=True
            )


class _Deadline(_Local, tune.Stopper):
    def __init__(self, sweep: Sweep, stop: Callable[[], bool], timeout: int) -> None:
        self._sweep = sweep
        self._stop = stop
        self._timeout = timeout
        self._heard = sweep.seconds

    def __call__(self, trial_id: str, result: dict) -> bool:
        self._heard = self._sweep.seconds
        return False

    def stop_all(self) -> bool:
        # A trial reports every few seconds, whatever it is doing. So silence means that none has found room.
        if self._sweep.running and self._sweep.seconds - self._heard > self._timeout:
            raise TrainingError(f"the cluster has had no room for a trial for {self._timeout} s")
        return self._stop() or self._sweep.out_of_time
