"""The training loop. Every worker runs it, and all take the same decisions from the same reduced numbers."""

import math
import time

import torch
from torch import Tensor

from dist_dignn.errors import TrainingError
from dist_dignn.storage import Location
from dist_dignn.training.batches import Lesson, lessons, steps_per_epoch, training_units
from dist_dignn.training.checkpoint import Checkpoints
from dist_dignn.training.job import Caution, Job, Reporter, Step
from dist_dignn.training.model_store import build_model, save_model
from dist_dignn.training.optimizer import ShardedAdam
from dist_dignn.training.progress import Best, Progress, StepRecord, step_costs
from dist_dignn.training.ridge import ridge_logits
from dist_dignn.training.steps import evaluate, train_step
from dist_dignn.training.tasks import make_task
from dist_dignn.training.worker_data import WorkerData

STEP_REPORT_S = 1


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
        # The first checkpoint is due at once, so that storage that cannot be written shows early.
        self._saved_at = self._reported_at = -math.inf

    def run(self) -> bool:
        """Returns whether the split was finished, and not stopped on request."""
        progress, stop = self.progress, False
        upcoming = lessons(self.data, self.config, progress.split, self.units, progress.step)
        done = self._done()
        while not (done or stop):
            started = time.perf_counter()
            self._step(next(upcoming), started)
            if progress.step % self.steps == 0:
                self._finish_epoch()
                done = self._done()
            due = time.monotonic() - self._saved_at >= self.config.checkpoint_seconds
            due, stop = self.group.sum(torch.tensor([due, self.reporter.stop_requested()]).long()).bool().tolist()
            if self.checkpoints and (due or stop or done):
                self.checkpoints.save(progress, self._state())
                self._saved_at = time.monotonic()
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

    def _step(self, lesson: Lesson, started: float) -> None:
        progress, meter = self.progress, self.group.meter
        meter.reset()
        loss = train_step(self.model, self.task, self.optimizer, lesson)
        progress.step += 1
        self._require_finite(loss, "The loss or its gradient")
        costs = step_costs(self.group, time.perf_counter() - started)
        progress.steps.append(StepRecord.of(loss, lesson.count, costs, self.model.solve_log()))
        if len(progress.steps) < self.steps and time.monotonic() - self._reported_at > STEP_REPORT_S:
            self._reported_at = time.monotonic()
            self.reporter.report(Step(progress.split, progress.epoch + 1, len(progress.steps), self.steps, loss))

    def _finish_epoch(self) -> None:
        epoch, scores = self.progress.epoch + 1, {}
        if epoch % self.config.eval_every == 0 or epoch >= self.config.epochs:
            started = time.perf_counter()
            scores = self._evaluate(epoch)
            scores["eval_seconds"] = time.perf_counter() - started
        self.reporter.report(self.progress.finish_epoch(scores))

    def _evaluate(self, epoch: int) -> dict[str, float]:
        scores = evaluate(self.model, self.task, self.data, self.progress.split, self.job)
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
