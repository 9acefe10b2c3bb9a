"""The actor that Ray Tune runs trials in, one after another."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import ray
import torch
from ray import tune

from dist_dignn.job import Job, Listener
from dist_dignn.planning.checks import check_plan
from dist_dignn.planning.plan import varied
from dist_dignn.runtime.gpus import check_assigned_gpu
from dist_dignn.runtime.in_process import InProcess
from dist_dignn.storage import Location
from dist_dignn.training.worker import run_trial
from dist_dignn.tuning.records import goodness
from dist_dignn.tuning.trial_run import TrialRun


class TrialActor(tune.Trainable):
    """A trial of one worker trains in this process, which saves a start. One of several drives a Ray Train group."""

    def setup(self, config: dict[str, Any], **given: Any) -> None:
        self._job: Job = given["job"]
        self._scratch: Location = given["scratch"]
        self._private: Path | None = given["private"]
        self._rungs: list[int] = given["rungs"]
        self._start(config)

    def _start(self, config: dict[str, Any]) -> None:
        self._epoch = 0
        self._standing = dict[str, float]()
        self._run = TrialRun(partial(self._train, config["number"], dict(config["settings"])), self._rungs)

    def _train(self, number: int, settings: dict[str, Any], listener: Listener) -> None:
        graph = self._job.partition.info.graph
        # A trial has no checkpoint to restart from.
        config = varied(self._job.config, settings | {"splits": 1, "max_failures": 0}, graph)
        job = replace(self._job, config=config, out=self._scratch / f"trial-{number}")
        check_plan(job.config, graph)
        if config.workers == 1:
            if config.gpus:
                check_assigned_gpu(torch.device("cuda"))
            InProcess(config).run(run_trial, job, listener)
        else:
            from dist_dignn.runtime.ray.train import OnRay

            OnRay(config, self._private).run(run_trial, job, listener)

    def step(self) -> dict[str, Any]:
        report = self._run.next_report()
        metric = self._job.config.metric
        for metrics in report.epochs:
            self._epoch += 1
            if (score := metrics.get(f"val_{metric}")) is not None:
                best = max(goodness(score, metric), self._standing.get("goodness", -float("inf")))
                self._standing = {"epoch": self._epoch, "goodness": best}
        return {**self._standing, "done": report.done, "report": report, "gpus": list(map(str, ray.get_gpu_ids()))}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._run.stop()
        self._start(new_config)
        return True

    def cleanup(self) -> None:
        self._run.stop()
