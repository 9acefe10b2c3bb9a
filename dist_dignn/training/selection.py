"""Choosing among plans by short runs on the first split. The budget is in steps, so any machine chooses alike."""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch

from dist_dignn.distributed import Group
from dist_dignn.errors import TrainingError
from dist_dignn.job import Job, Reporter
from dist_dignn.stages.config import WITHOUT_LATE_STAGES
from dist_dignn.tasks.config import LOWER_IS_BETTER
from dist_dignn.tasks.registry import task_of
from dist_dignn.training.loop import SplitTrainer
from dist_dignn.training.progress import Progress
from dist_dignn.training.worker import working

ROUNDS = 40, 100
"""The steps that a candidate has taken by the end of each. One whose run is longer than the first's gets more."""
BATCHES_A_STEP = 4
"""So many mini-batches count as one step."""
PATIENCE = 30
GAP = 0.03
"""After a round, a candidate leaves if it trails the best by this share of that score."""
MARGIN = 0.01
"""The first wins unless it trails by this share. A validation score is noisy, and the first is the best guess."""


@dataclass(frozen=True)
class Selection:
    """Each candidate's best validation score, or ``None`` if it has diverged; and the index of the one to train."""

    scores: list[float | None]
    winner: int


def within(share: float, scores: list[float | None], metric: str) -> list[int]:
    """The indices of the scores that trail the best by at most that share of it. If none is known, all."""
    sign = -1 if metric in LOWER_IS_BETTER else 1
    known = {index: sign * score for index, score in enumerate(scores) if score is not None}
    best = max(known.values(), default=0)
    return [index for index, score in known.items() if best - score <= share * abs(best)] or list(range(len(scores)))


def winner_of(scores: list[float | None], metric: str) -> int:
    return 0 if 0 in within(MARGIN, scores, metric) else within(0, scores, metric)[0]


class _Candidate:
    def __init__(
        self, changes: dict[str, Any], job: Job, group: Group, device: torch.device, reporter: Reporter
    ) -> None:
        plan = job.config.model_copy(update=changes)
        self._pace = plan.epochs / job.config.epochs
        patience = math.ceil(PATIENCE * self._pace)
        job = replace(job, config=plan.model_copy(update=WITHOUT_LATE_STAGES | {"patience": patience}))
        data = task_of(job.partition.info.graph).load(job, group, device)
        self._trainer = SplitTrainer(job, data, Progress(), None, reporter)
        self._diverged = False

    def train(self, steps: int) -> bool:
        """Go on to the end of the epoch that has that step. Returns false if it was stopped on request."""
        trainer = self._trainer
        batches = steps * self._pace * (BATCHES_A_STEP if trainer.steps > 1 else 1)
        try:
            return self._diverged or trainer.train_until(math.ceil(batches / trainer.steps))
        except TrainingError:
            self._diverged = True
            return True

    @property
    def score(self) -> float | None:
        best = self._trainer.progress.best
        return None if self._diverged or best is None else best.val


def select(
    challengers: list[dict[str, Any]], job: Job, group: Group, device: torch.device, reporter: Reporter
) -> Selection | None:
    """Between the plan of ``job``, and that plan with each challenger's changes. Returns nothing if it is stopped."""
    metric = job.config.metric
    with working(job, reporter), torch.enable_grad():
        running = dict(enumerate(_Candidate(changes, job, group, device, reporter) for changes in ({}, *challengers)))
        scores: list[float | None] = [None] * len(running)
        for steps in ROUNDS:
            for index, candidate in running.items():
                if not candidate.train(steps):
                    return None
                scores[index] = candidate.score
            running = {index: running[index] for index in within(GAP, scores, metric) if index in running}
            if len(running) == 1:
                break
    return Selection(scores, winner_of(scores, metric))
