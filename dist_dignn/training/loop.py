"""The training loop. Every worker runs it, and all take the same decisions from the same reduced numbers."""

import math
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from dist_dignn.errors import ConvergenceWarning, TrainingError
from dist_dignn.parallel import Group
from dist_dignn.training.job import Caution, Epoch, Job, Reporter
from dist_dignn.training.memory import peak_rss_mib
from dist_dignn.training.model_store import build_model, save_model
from dist_dignn.training.optimizer import ShardedAdam
from dist_dignn.training.progress import Best, Progress
from dist_dignn.training.result import Result, mean_and_std
from dist_dignn.training.steps import evaluate, train_step
from dist_dignn.training.worker_data import WorkerData, load_worker_data


def run_worker(job: Job, group: Group, device: torch.device, reporter: Reporter) -> Result:
    progress = Progress()
    with _threads(job.config.threads), _solver_warnings_to(reporter), torch.enable_grad():
        data = load_worker_data(job.partition, job.config, group, device)
        while progress.split < job.config.splits:
            SplitTrainer(job, data, progress, reporter).run()
    test, test_std = mean_and_std([run.test for run in progress.runs])
    return Result(
        metric=job.config.metric,
        val=mean_and_std([run.val for run in progress.runs])[0],
        test=test,
        test_std=test_std,
        seconds_per_step=progress.median("seconds_per_step"),
        peak_rss_mib=group.gather(round(peak_rss_mib(), 1)),
        halo_bytes_per_step=round(progress.median("halo_bytes_per_step")),
        out=str(job.out),
        runs=progress.runs,
    )


class SplitTrainer:
    """Trains a fresh model on the split that ``progress`` has come to."""

    def __init__(self, job: Job, data: WorkerData, progress: Progress, reporter: Reporter) -> None:
        self.job, self.config, self.data, self.progress, self.reporter = job, job.config, data, progress, reporter
        self.group, self.graph = data.whole.group, job.partition.info.graph
        self.roles = data.roles[:, progress.split].contiguous()
        self.model = build_model(job.config, self.graph, data.whole.ids, progress.split)
        self.optimizer = ShardedAdam(self.model, job.config.lr, job.config.weight_decay, self.group)
        self.best_weights: dict[str, Tensor] = {}

    def run(self) -> None:
        progress = self.progress
        while not self._done():
            metrics = self._train_epoch()
            progress.epoch += 1
            metrics |= self._evaluate()
            progress.history.append(Epoch(progress.split, progress.epoch, metrics))
            self.reporter.report(progress.history[-1])
        if progress.split == 0 and progress.best is not None:
            save_model(self.job, self.best_weights, progress.best.epoch, self.data.whole.ids, self.group)
        progress.finish_split()

    def _done(self) -> bool:
        epoch, best = self.progress.epoch, self.progress.best
        return epoch >= self.config.epochs or (best is not None and 0 < self.config.patience <= epoch - best.epoch)

    def _train_epoch(self) -> dict[str, float]:
        progress, started, sent = self.progress, time.perf_counter(), self.group.halo_bytes
        batch = replace(self.data.whole, noise=(self.config.seed, progress.split, progress.step))
        count = self.graph.splits[progress.split].train
        loss = train_step(self.model, self.optimizer, batch, self.data.labels, self.roles, count)
        progress.step += 1
        self._require_finite(loss, "The loss or its gradient")
        seconds = time.perf_counter() - started
        sent = int(self.group.sum(torch.tensor(self.group.halo_bytes - sent)))
        return {"loss": loss, "seconds_per_step": seconds, "halo_bytes_per_step": sent, **self._solver_metrics()}

    def _solver_metrics(self) -> dict[str, float]:
        solves = self.model.diffusion.solves
        return {
            f"{direction}_{name}": float(getattr(stats, name))
            for direction, stats in (("forward", solves.forward), ("backward", solves.backward))
            for name in ("sweeps", "error", "converged")
        }

    def _evaluate(self) -> dict[str, float]:
        scores = evaluate(self.model, self.data.whole, self.data.labels, self.roles)
        self._require_finite(scores["train_loss"], "The model's output")
        val, test = (scores.get(f"{role}_{self.config.metric}") for role in ("val", "test"))
        if self.progress.improves(val):
            self.progress.best = Best(epoch=self.progress.epoch, val=val, test=test)
            if self.progress.split == 0:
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


@contextmanager
def _threads(count: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def _solver_warnings_to(reporter: Reporter) -> Iterator[None]:
    """Nobody reads a remote worker's standard error."""
    show = warnings.showwarning

    def relay(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
        if issubclass(category, ConvergenceWarning):
            reporter.report(Caution(str(message)))
        else:
            show(message, category, *where, **more)

    with warnings.catch_warnings(action="always", category=ConvergenceWarning):
        warnings.showwarning = relay
        yield
