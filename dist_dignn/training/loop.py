"""The training loop. Every worker runs it, and all take the same decisions from the same reduced numbers."""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from dist_dignn.distributed.meter import Meter, Stopwatch
from dist_dignn.distributed.readback import Later
from dist_dignn.errors import TrainingError
from dist_dignn.job import Job, Listener, Step, WarningEvent
from dist_dignn.loaders.steps import LabeledBatch
from dist_dignn.loaders.worker_data import WorkerData
from dist_dignn.prediction.model_store import save_model
from dist_dignn.stages.pipeline import Blended
from dist_dignn.storage import Location
from dist_dignn.tasks.registry import task_of
from dist_dignn.training.checkpoint import Checkpoints
from dist_dignn.training.optimizer import ShardedAdam
from dist_dignn.training.progress import Best, Progress, StepRecord, solve_costs, step_costs
from dist_dignn.training.stepping import Stepping
from dist_dignn.training.steps import calibrate_and_test, compared_scores, evaluate, scorers_alone, train_step
from dist_dignn.training.warm_start import start_from_earlier

STEP_REPORT_S = 1
SAME_SCORE = 1e-4
MAX_SAMPLED_HOPS = 10
"""A batch of more holds about the whole graph."""


class _TakenStep(NamedTuple):
    loss: Later
    nodes: int
    stopwatch: Stopwatch
    meter: Meter


class SplitTrainer:
    """Trains a model on the split that ``progress`` has come to. It stores the best epoch's in ``folder``."""

    def __init__(
        self,
        job: Job,
        data: WorkerData,
        progress: Progress,
        checkpoints: Checkpoints | None,
        reporter: Listener,
        folder: Location | None = None,
    ) -> None:
        self.job = job
        self.config = job.config
        self.data = data
        self.progress = progress
        self.checkpoints = checkpoints
        self.reporter = reporter
        config = job.config
        split = progress.split
        self.group = data.whole.group
        self.task = task_of(job.partition.info.graph)
        self.pipeline = self.task.build(config, data.whole.ids, split)
        self.model = self.pipeline.network
        if config.init:
            start_from_earlier(self.pipeline, job, data)
        self.examples = self.task.training_set(job, data, split, self.pipeline)
        self.steps = self.examples.steps
        self.objective = self.examples.objective
        self._stepping = Stepping(self.model, self.task, config, data)
        self._stepping_objective = self._stepping.placed(self.objective)
        groups = self.task.spec(config.model).parameter_groups(config, self._stepping.network)
        self.optimizer = ShardedAdam(self._stepping.network, config, self.group, groups, lazy=bool(config.batch_size))
        data.history.clear()
        self._warn_of_reach()
        self._folder = folder
        self._metrics = dict.fromkeys((self.objective.metrics[0], config.metric))
        self.best_weights: dict[str, Tensor] = {}
        self._unrecorded: _TakenStep | None = None
        # The first checkpoint is due at once, so that storage that cannot be written shows early.
        self._saved_at = self._reported_at = -math.inf

    def _warn_of_reach(self) -> None:
        config = self.config
        reach = self.model.reach()
        sampled = len(config.fanout) + self.data.samples_extra_hop
        if config.batch_size and config.sampler == "neighbors" and self.data.graphs is None and sampled < reach:
            hops = "any number of" if math.isinf(reach) else f"{math.ceil(reach):,}"
            remedy = "Give --fanout more of them" if reach <= MAX_SAMPLED_HOPS else "Without --batch-size it has all"
            text = f"{config.model} reaches {hops} hops, but a batch has only {sampled}. {remedy}."
            self.reporter.report(WarningEvent("reach", text))

    def run(self) -> bool:
        """Returns whether the split was finished, and not stopped on request."""
        if not self.train_until(self.config.epochs):
            return False
        if self.best_weights:
            self._finish()
        else:
            self.progress.finish_split({}, {})
        return True

    def train_until(self, epochs: int) -> bool:
        """Or until the patience runs out. Returns false if it was stopped on request."""
        progress = self.progress
        stop = False
        upcoming = self.examples.batches(progress.step)
        done = self._done(epochs)
        while not (done or stop):
            self._step(upcoming)
            if self._evaluates(progress.step):
                self._record()
                done = self._done(epochs)
            due = time.monotonic() - self._saved_at >= self.config.checkpoint_seconds
            due, stop = self.group.sum(torch.tensor([due, self.reporter.stop_requested()]).long()).bool().tolist()
            if due or stop or done:
                self._save()
        upcoming.close()
        return not stop

    def _finish(self) -> None:
        """Calibrate and store the best epoch's model. Record every test metric, of it and of its rivals."""
        assert self.progress.best is not None
        self.pipeline.load_fitted(self.best_weights)
        self._require_storable()
        for norm in self.model.norms():
            norm.frozen = True
        best = self.progress.best
        metric = self.config.metric
        if any(each.stage.joins_late for each in self.pipeline.blended):
            blended = self._scores(self.pipeline.to_choose(late=True))
            best.val = blended.get(f"val_{metric}")
            best.test = blended.get(f"test_{metric}")
        objective, scores = calibrate_and_test(self.pipeline, self.objective, self.examples.evaluated, self.job)
        stored = scores.get(metric)
        if best.test is not None and stored is not None and not math.isclose(stored, best.test, rel_tol=SAME_SCORE):
            text = (
                f"As it is stored, the model has a test score of {stored:.4f}, not {best.test:.4f}. That is reported."
            )
            self.reporter.report(WarningEvent("stored score", text))
            best.test = stored
        if self._folder:
            ids = self.data.whole.ids
            node_scores = self.examples.node_scores
            save_model(self._folder, self.job, self.pipeline, objective, node_scores, best.epoch, ids, self.group)
        other = self.examples.other_scores.in_full() if self.examples.other_scores else {}
        best.val = other.get("model", {}).get(f"val_{metric}", best.val)
        best.test = other.get("model", {}).get(f"test_{metric}", best.test)
        compared = compared_scores(self.pipeline, objective, self.examples, scores, other, self.job)
        alone = scorers_alone(self.pipeline, self.objective, self.examples.evaluated, other, self.job)
        self.progress.finish_split(compared, alone)

    def _done(self, epochs: int) -> bool:
        progress = self.progress
        config = self.config
        if progress.best is None or not progress.evaluated:
            return False
        out_of_patience = 0 < config.patience <= progress.epoch - progress.best.epoch
        return out_of_patience or progress.epoch >= min(epochs, config.epochs)

    def _evaluates(self, step: int) -> bool:
        epoch, within = divmod(step, self.steps)
        return not within and (epoch % self.config.eval_every == 0 or epoch >= self.config.epochs)

    def _step(self, upcoming: Iterator[LabeledBatch]) -> None:
        """A step is recorded after the next, whose one read from the device brings its loss along."""
        group = self.group
        done = self.progress.step / (self.steps * self.config.epochs)
        group.meter = meter = Meter()
        started = time.process_time()
        with Stopwatch(self._stepping.device) as stopwatch:
            labeled = self._stepping.placed(next(upcoming))
            loss = train_step(self._stepping.network, self._stepping_objective, self.optimizer, labeled, done)
        meter.cpu_seconds = time.process_time() - started
        group.meter = Meter()
        self._record()
        self.progress.step += 1
        self._unrecorded = _TakenStep(group.readback.later(loss), labeled.count, stopwatch, meter)

    def _record(self) -> None:
        """Of step number ``progress.step``, unless that is done already."""
        progress = self.progress
        taken = self._unrecorded
        self._unrecorded = None
        if taken is None:
            return
        # An evaluation's first read brings the loss along too.
        scores = self._evaluate() if self._evaluates(progress.step) else {}
        (loss,) = taken.loss()
        self._require_finite(loss, "The loss or its gradient")
        costs = step_costs(self.group, taken.meter, taken.stopwatch.seconds) | solve_costs(taken.meter)
        progress.steps.append(StepRecord(loss=loss, nodes=taken.nodes, costs=costs))
        if len(progress.steps) == self.steps:
            self.reporter.report(progress.finish_epoch(scores and self._keep_if_best(progress.epoch + 1, scores)))
        elif time.monotonic() - self._reported_at > STEP_REPORT_S:
            self._reported_at = time.monotonic()
            self.reporter.report(Step(progress.split, progress.epoch + 1, len(progress.steps), self.steps, loss))

    def _save(self) -> None:
        self._record()
        if self.checkpoints:
            self._stepping.pull()
            self.checkpoints.save(self.progress, self._state(), self._sharded_names())
        self._saved_at = time.monotonic()

    def _scores(self, chooses: list[Blended]) -> dict[str, float]:
        return evaluate(
            self.pipeline, self.objective, self.examples.evaluated, self._metrics, self.job, chooses=chooses
        )

    def _evaluate(self) -> dict[str, float]:
        with Stopwatch(self.data.device) as stopwatch:
            self._stepping.pull()
            scores = self._scores(self.pipeline.to_choose(late=False))
            if self.examples.other_scores:
                scores |= self.examples.other_scores.after_epoch()
            self._stepping.push()
        if self.progress.best is None and math.isfinite(scores["train_loss"]):
            self._require_storable()
        return scores | {"eval_seconds": stopwatch.seconds}

    def _require_storable(self) -> None:
        """A pass normalizes in float64, but the statistics are stored in the model's own type."""
        if not all(bool(norm.variance.isfinite().all()) for norm in self.model.norms()):
            raise TrainingError(
                f"The variance of a layer is beyond {self.config.dtype}, so the model cannot be stored. Scale the "
                "features and edge weights down."
            )

    def _keep_if_best(self, epoch: int, scores: dict[str, float]) -> dict[str, float]:
        """Returns the scores to publish."""
        self._require_finite(scores["train_loss"], "The model's output")
        val, test = (scores.get(f"{role}_{self.config.metric}") for role in ("val", "test"))
        if val is None and "val_loss" in scores:
            text = (
                f"The validation labels are all alike, so {self.config.metric} is undefined and the last epoch is kept."
            )
            self.reporter.report(WarningEvent("undefined metric", text))
        if test is not None and self.task.keeps_test_curves:
            self.progress.test_curves.setdefault(self.progress.split, []).append(test)
        if self.progress.improves(val, self.config.metric):
            self.progress.best = Best(epoch=epoch, val=val, test=test)
            if self._folder or self.checkpoints:
                self.best_weights.clear()
                self.best_weights.update({name: tensor.clone() for name, tensor in self.pipeline.state_dict().items()})
        # No test curve is published, so that nobody is tempted to choose by it.
        return {name: score for name, score in scores.items() if not name.startswith("test_")}

    def _require_finite(self, value: float, what: str) -> None:
        if not math.isfinite(value):
            raise TrainingError(
                f"{what} became NaN or infinite at step {self.progress.step} of split {self.progress.split}. "
                f"Lower lr (now {self.config.lr:g}), or scale the features and edge weights down."
            )

    def _state(self) -> dict[str, Tensor]:
        parts = {"model": self.pipeline.state_dict(), "adam": self.optimizer.state_dict(), "best": self.best_weights}
        parts["history"] = self.data.history.state_dict()
        return {f"{part}.{name}": tensor for part, tensors in parts.items() for name, tensor in tensors.items()}

    def _sharded_names(self) -> list[str]:
        parts = {"model": self.pipeline, "best": self.pipeline, "adam": self.optimizer, "history": self.data.history}
        return [f"{part}.{name}" for part, owner in parts.items() for name in owner.sharded_names()]  # type: ignore[attr-defined]

    def restore(self, tensors: dict[str, Tensor]) -> None:
        """Take over, and empty, what ``_state`` gave a checkpoint."""
        model, adam, self.best_weights, history = (
            {name.removeprefix(part): tensors.pop(name) for name in list(tensors) if name.startswith(part)}
            for part in ("model.", "adam.", "best.", "history.")
        )
        self.pipeline.load_fitted(model)
        self._stepping.push()
        self.optimizer.load_state_dict(adam)
        self.data.history.load_state_dict(history)
