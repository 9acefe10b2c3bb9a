"""A sweep under way: which trial comes next, what became of each, and when to stop."""

import itertools
import logging
import time
from collections.abc import Callable
from typing import Any

from dist_dignn.errors import TrainingError
from dist_dignn.storage import Location
from dist_dignn.tuning.records import SweepInfo, Trial, ranked, read_trials
from dist_dignn.tuning.search import suggest_settings
from dist_dignn.tuning.space import grid_size

log = logging.getLogger(__name__)
MAX_FAILURES = 10
"""If this many trials fail before any has succeeded, the sweep gives up."""


class Sweep:
    """A trial is written down when it begins and when it ends. One that had not ended is run again on resuming."""

    def __init__(self, out: Location, info: SweepInfo, on_change: Callable[[Trial], None] = lambda trial: None) -> None:
        self.out = out
        self.info = info
        self.metric = info.config.metric
        self._on_change = on_change
        self.trials = {trial.number: trial for trial in read_trials(out)}
        if info.winner is None:
            # Where a process was lost, or nothing worked at all, the cause may have been mended since.
            all_failed = all(trial.status in ("failed", "running") for trial in self.trials.values())
            again: dict[str, Any] = {"status": "running", "history": [], "error": None, "lost": False}
            self.trials |= {n: t.model_copy(update=again) for n, t in self.trials.items() if t.lost or all_failed}
        self._unfinished = [trial for trial in self.trials.values() if trial.status == "running"]
        self.running: dict[int, float] = {}
        """When each began."""
        self._spent_before = info.seconds
        self._started = time.monotonic()

    @property
    def ended(self) -> list[Trial]:
        return [trial for trial in self.trials.values() if trial.status != "running"]

    @property
    def remaining(self) -> int:
        """Trials that are still to begin."""
        all_failed = len(self.ended) >= MAX_FAILURES and all(trial.status == "failed" for trial in self.ended)
        return (
            0 if self.out_of_time or all_failed else max(0, self.info.plan.trials - len(self.ended) - len(self.running))
        )

    @property
    def seconds(self) -> float:
        return self._spent_before + time.monotonic() - self._started

    @property
    def out_of_time(self) -> bool:
        """The budget waits for a first score, or there would be no winner."""
        if self.info.plan.seconds is None or self.seconds < self.info.plan.seconds:
            return False
        scored = (t for t in self.trials.values() if t.number in self.running or t.status in ("finished", "stopped"))
        return any(trial.curve(self.metric) for trial in scored)

    def begin(self) -> Trial:
        if self._unfinished:
            again = self._unfinished.pop(0)
            number = again.number
            settings = again.settings
        else:
            number = next(number for number in itertools.count() if number not in self.trials)
            settings = self._settings(number)
        self.running[number] = time.monotonic()
        return self._record(Trial(number=number, settings=settings, history=[]))

    def _settings(self, number: int) -> dict[str, Any]:
        space = self.info.space
        config = self.info.config
        if number or grid_size(space):
            return suggest_settings(
                space, ranked(list(self.trials.values()), self.metric), self.metric, number, config.seed
            )
        own = config.model_dump(mode="json")
        return {
            key: dimension.values[0] if len(dimension.values) == 1 else own[key] for key, dimension in space.items()
        }

    def advance(self, number: int, epochs: list[dict[str, float]], node: str, gpus: list[str]) -> None:
        trial = self.trials[number] = self.trials[number].model_copy(update={"node": node, "gpus": gpus})
        trial.history.extend(epochs)
        self._on_change(trial)

    def end(self, number: int, status: str, error: str | None = None, *, lost: bool = False) -> None:
        seconds = round(time.monotonic() - self.running.pop(number), 2)
        result = self._record(
            self.trials[number].model_copy(update={"status": status, "error": error, "lost": lost, "seconds": seconds})
        )
        self.save()
        settings = " ".join(f"{key}={value}" for key, value in result.settings.items())
        count = f"[{len(self.ended)}/{self.info.plan.trials}]"
        if error:
            log.warning("%s Trial %d failed (%s): %s", count, number, settings, error)
        elif (val := result.result(self.metric).val) is not None:
            best = ranked(self.ended, self.metric)[0]
            ending = f"{status} after {len(result.history)} epochs"
            log.info("%s trial %d %s: val %.4f (best %.4f)  %s", count, number, ending, val, best.val, settings)

    def _record(self, trial: Trial) -> Trial:
        self.trials[trial.number] = trial
        trial.write(trial.folder(self.out))
        self._on_change(trial)
        return trial

    def save(self, **changes: Any) -> None:
        self.info = self.info.model_copy(update={"seconds": round(self.seconds, 1), **changes})
        self.info.write(self.out)

    def choose_winner(self) -> None:
        """Trials that the time budget cut short count with what they had reached."""
        for number in list(self.running):
            self.end(number, "stopped")
        for trial in self._unfinished:
            self.trials.pop(trial.number).folder(self.out).remove()
        if (unrun := grid_size(self.info.space) - len(self.ended)) > 0:
            log.warning("%d points of the grid were not run.", unrun)
        best = ranked(self.ended, self.metric)[0]
        if best.val is None:
            cause = best.error or f"Its {self.metric} is undefined on the validation nodes."
            raise TrainingError(f"No trial has a score. Trial {best.number}: {cause}")
        self.save(winner=best.number)
