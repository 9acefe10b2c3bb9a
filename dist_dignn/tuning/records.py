"""What a sweep keeps in its folder. It is plain JSON, and all that resuming needs."""

from typing import Any, Literal

from pydantic import BaseModel

from dist_dignn.config import Plan
from dist_dignn.manifest import Manifest
from dist_dignn.storage import Location
from dist_dignn.tasks.config import LOWER_IS_BETTER
from dist_dignn.training.result import TrialResult
from dist_dignn.tuning.space import Space

TRIALS = "trials"


class SweepPlan(BaseModel):
    """How long a sweep goes on, and how soon it gives up on a trial."""

    trials: int
    seconds: float | None
    grace_epochs: int


class SweepInfo(Manifest):
    KIND = "sweep"
    VERSION = 4
    FILE = "sweep.json"
    REMEDY = "Start again with another --out."

    config: Plan
    """What the trials start from."""
    space: Space
    plan: SweepPlan
    graph: str
    fingerprint: str
    mlflow_run_id: str = ""
    seconds: float = 0
    """Spent on the search so far."""
    winner: int | None = None
    """Set once the search is over."""


class Trial(Manifest):
    KIND = "trial"
    VERSION = 1
    FILE = "trial.json"
    REMEDY = "Delete that folder, and --resume will run another trial in its place."

    number: int
    settings: dict[str, Any]
    status: Literal["running", "finished", "stopped", "failed"] = "running"
    history: list[dict[str, float]]
    """The metrics of each epoch. No test score is among them."""
    seconds: float = 0
    node: str | None = None
    gpus: list[str] | None = None
    error: str | None = None
    lost: bool = False
    """Whether it failed because its process ended."""

    def folder(self, out: Location) -> Location:
        return out / TRIALS / f"{self.number:04d}"

    def curve(self, metric: str) -> list[tuple[int, float]]:
        """Each evaluated epoch, with its validation score."""
        return [(k + 1, epoch[f"val_{metric}"]) for k, epoch in enumerate(self.history) if f"val_{metric}" in epoch]

    def result(self, metric: str) -> TrialResult:
        curve = [] if self.status == "failed" else self.curve(metric)
        best_epoch, val = max(curve, key=lambda point: goodness(point[1], metric), default=(None, None))
        own = self.model_dump(exclude={"history", "settings", "lost"})
        return TrialResult(**own, config=self.settings, val=val, best_epoch=best_epoch, epochs=len(self.history))


def goodness(score: float, metric: str) -> float:
    return -score if metric in LOWER_IS_BETTER else score


def read_trials(out: Location) -> list[Trial]:
    return [Trial.read(folder) for folder in (out / TRIALS).children() if Trial.is_in(folder)]


def ranked(trials: list[Trial], metric: str) -> list[TrialResult]:
    """The best on validation first, and of two equals the earlier. Those without a score come last."""
    results = [trial.result(metric) for trial in trials]
    return sorted(results, key=lambda r: (r.val is None, -goodness(r.val or 0, metric), r.number))
