"""The training loop. Every worker runs it, and all take the same decisions from the same reduced numbers."""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from dist_dignn.errors import TrainingError
from dist_dignn.parallel.meter import Meter, Stopwatch
from dist_dignn.parallel.readback import Later
from dist_dignn.storage import Location
from dist_dignn.training.batches import Lesson, lessons, steps_per_epoch, training_units
from dist_dignn.training.checkpoint import Checkpoints
from dist_dignn.training.job import Caution, Job, Reporter, Step
from dist_dignn.training.model_store import build_model, save_model
from dist_dignn.training.optimizer import ShardedAdam
from dist_dignn.training.progress import Best, Progress, StepRecord, solve_costs, step_costs
from dist_dignn.training.ridge import ridge_logits
from dist_dignn.training.steps import evaluate, train_step
from dist_dignn.training.tasks import make_task
from dist_dignn.training.worker_data import WorkerData

STEP_REPORT_S = 1


class _TakenStep(NamedTuple):
    loss: Later
    nodes: int
    stopwatch: Stopwatch
    meter: Meter
    solves: dict[str, float]


class SplitTrainer:
    """Trains a model on the split that ``progress`` has come to. It stores the best epoch's in ``folder``."""

    def __init__(
        self,
        job: Job,
        data: WorkerData,
        progress: Progress,
        checkpoints: Checkpoints | None,
        reporter: Reporter,
        folder: Location | None = None,
    ) -> None:
        self.job, self.config, self.data, self.progress = job, job.config, data, progress
        self.checkpoints, self.reporter = checkpoints, reporter
        self.group, graph = data.whole.group, job.partition.info.graph
        self.units = int(self.group.sum(torch.tensor(len(training_units(data, progress.split)))))
        self.steps = steps_per_epoch(job.config, self.units)
        self.model = build_model(job.config, graph, data.whole.ids, progress.split)
        if path := self.model.linear_path():
            path.table.copy_(ridge_logits(data, progress.split, graph.outputs, job.config.linear_features))
        self.task = make_task(job.config, graph, data.labels, data.roles[:, progress.split], self.group)
        lr, decay, own_decay = job.config.lr, job.config.weight_decay, job.config.implicit_weight_decay
        implicit = job.config.implicit_lr or lr, decay if own_decay is None else own_decay
        self.optimizer = ShardedAdam(self.model, lr, decay, self.group, implicit)
        self._folder = folder
        self.best_weights: dict[str, Tensor] = {}
        self._unrecorded: _TakenStep | None = None
        # The first checkpoint is due at once, so that storage that cannot be written shows early.
        self._saved_at = self._reported_at = -math.inf

    def run(self) -> bool:
        """Returns whether the split was finished, and not stopped on request."""
        progress, stop = self.progress, False
        upcoming = lessons(self.data, self.config, progress.split, self.units, progress.step)
        done = self._done()
        while not (done or stop):
            self._step(upcoming)
            if self._evaluates(progress.step):
                self._record()
                done = self._done()
            due = time.monotonic() - self._saved_at >= self.config.checkpoint_seconds
            due, stop = self.group.sum(torch.tensor([due, self.reporter.stop_requested()]).long()).bool().tolist()
            if due or stop or done:
                self._save()
        upcoming.close()
        if stop:
            return False
        if self._folder and progress.best is not None:
            epoch, ids = progress.best.epoch, self.data.whole.ids
            save_model(self._folder, self.job, self.task, self.best_weights, epoch, ids, self.group)
        progress.finish_split()
        return True

    def _done(self) -> bool:
        progress, config = self.progress, self.config
        if progress.best is None or not progress.evaluated:
            return False
        return progress.epoch >= config.epochs or 0 < config.patience <= progress.epoch - progress.best.epoch

    def _evaluates(self, step: int) -> bool:
        epoch, within = divmod(step, self.steps)
        return not within and (epoch % self.config.eval_every == 0 or epoch >= self.config.epochs)

    def _step(self, upcoming: Iterator[Lesson]) -> None:
        """A step is recorded after the next, whose one read from the device brings its loss along."""
        group = self.group
        group.meter = meter = Meter()
        with Stopwatch(self.data.device) as stopwatch:
            lesson = next(upcoming)
            loss = train_step(self.model, self.task, self.optimizer, lesson)
        group.meter = Meter()
        self._record()
        self.progress.step += 1
        solves = solve_costs(self.model.solve_log())
        self._unrecorded = _TakenStep(group.readback.later(loss), lesson.count, stopwatch, meter, solves)

    def _record(self) -> None:
        """Of step number ``progress.step``, unless that is done already."""
        progress, taken, self._unrecorded = self.progress, self._unrecorded, None
        if taken is None:
            return
        # An evaluation's first read brings the loss along too.
        scores = self._evaluate() if self._evaluates(progress.step) else {}
        (loss,) = taken.loss()
        self._require_finite(loss, "The loss or its gradient")
        costs = step_costs(self.group, taken.meter, taken.stopwatch.seconds) | taken.solves
        progress.steps.append(StepRecord(loss=loss, nodes=taken.nodes, costs=costs))
        if len(progress.steps) == self.steps:
            self.reporter.report(progress.finish_epoch(scores and self._keep_if_best(progress.epoch + 1, scores)))
        elif time.monotonic() - self._reported_at > STEP_REPORT_S:
            self._reported_at = time.monotonic()
            self.reporter.report(Step(progress.split, progress.epoch + 1, len(progress.steps), self.steps, loss))

    def _save(self) -> None:
        self._record()
        if self.checkpoints:
            self.checkpoints.save(self.progress, self._state())
        self._saved_at = time.monotonic()

    def _evaluate(self) -> dict[str, float]:
        with Stopwatch(self.data.device) as stopwatch:
            scores = evaluate(self.model, self.task, self.data, self.progress.split, self.job)
        return scores | {"eval_seconds": stopwatch.seconds}

    def _keep_if_best(self, epoch: int, scores: dict[str, float]) -> dict[str, float]:
        """Returns the scores to publish."""
        self._require_finite(scores["train_loss"], "The model's output")
        val, test = (scores.get(f"{role}_{self.config.metric}") for role in ("val", "test"))
        if val is None and "val_loss" in scores:
            text = (
                f"The validation labels are all alike, so {self.config.metric} is undefined and the last epoch is kept."
            )
            self.reporter.report(Caution("undefined metric", text))
        if test is not None and self.data.graph_level:
            self.progress.test_curves.setdefault(self.progress.split, []).append(test)
        if self.progress.improves(val, self.config.metric):
            self.progress.best = Best(epoch=epoch, val=val, test=test)
            if self._folder:
                self.best_weights.clear()
                self.best_weights.update({name: tensor.clone() for name, tensor in self.model.state_dict().items()})
        # No test curve is published, so that nobody is tempted to choose by it.
        return {name: score for name, score in scores.items() if not name.startswith("test_")}

    def _require_finite(self, value: float, what: str) -> None:
        if not math.isfinite(value):
            raise TrainingError(
                f"{what} became NaN or infinite at step {self.progress.step} of split {self.progress.split}. "
                f"Lower lr (now {self.config.lr:g}), or scale the features and edge weights down."
            )

    def _state(self) -> dict[str, Tensor]:
        parts = {"model": self.model.state_dict(), "adam": self.optimizer.state, "best": self.best_weights}
        return {f"{part}.{name}": tensor for part, tensors in parts.items() for name, tensor in tensors.items()}

    def restore(self, tensors: dict[str, Tensor]) -> None:
        """Take over, and empty, what ``_state`` gave a checkpoint."""
        for name, tensor in self._state().items():
            tensor.copy_(tensors.pop(name))
        self.best_weights = {name.removeprefix("best."): tensors.pop(name) for name in list(tensors)}
