"""Choosing between two encoders or two models, by short runs on the first split's validation nodes."""

from dataclasses import dataclass, replace
from typing import Any

import torch

from dist_dignn.config import LOWER_IS_BETTER, Plan
from dist_dignn.distributed import Group
from dist_dignn.graph.info import GraphInfo
from dist_dignn.job import Job, Reporter
from dist_dignn.loaders.worker_data import load_worker_data
from dist_dignn.prediction.model_store import INDUCTIVE_FOLDER, MODEL_FOLDER, ModelInfo
from dist_dignn.training.loop import SplitTrainer
from dist_dignn.training.progress import Progress
from dist_dignn.training.worker import working

LENGTH = {"epochs": 100, "patience": 30}
MARGIN = 0.01
"""The challenger must win by this share of the other's score. A table, for one, ties a model to its graph."""
MIN_READERS = 12
"""A row of the table is learned from the training nodes that have its node as a neighbor. So many must, on average."""
LARGEST_TABLE = 2**24
"""In numbers. With its gradient, Adam's state and the best epoch's copy, that is 320 MiB."""
RACE_FOLDER = ".race"
"""In the run's folder. It is hidden, so that a run that is killed in the race can start there again."""


@dataclass(frozen=True)
class Race:
    default: float
    challenger: float
    metric: str

    @property
    def challenger_wins(self) -> bool:
        lead = (self.challenger - self.default) * (-1 if self.metric in LOWER_IS_BETTER else 1)
        return lead > MARGIN * abs(self.default)


def can_race(config: Plan, graph: GraphInfo) -> bool:
    return not config.batch_size and config.epochs >= LENGTH["epochs"] and graph.splits[0].val > 0


def worth_a_race(config: Plan, graph: GraphInfo) -> bool:
    """With a table. ``config`` is one whose encoder was left to the defaults."""
    return (
        config.encoder == "neighbors"
        and can_race(config, graph)
        and not (graph.pair_task or config.inductive or config.label_inputs)
        and graph.entries * graph.splits[0].train >= MIN_READERS * graph.nodes**2
        and graph.nodes * max(config.hidden, graph.outputs) <= LARGEST_TABLE
    )


def run_race(changes: dict[str, Any], job: Job, group: Group, device: torch.device, reporter: Reporter) -> Race | None:
    """``job`` against itself with ``changes``. Returns nothing if it was stopped on request.

    It leaves the model of the first in ``job.out``.
    """
    scores = []
    with working(job, reporter), torch.enable_grad():
        for own, folder in (({}, job.out / MODEL_FOLDER), (changes, None)):
            short = replace(job, config=job.config.model_copy(update=LENGTH | own))
            data = load_worker_data(job.partition, short.config, group, device)
            progress = Progress()
            if not SplitTrainer(short, data, progress, None, reporter, folder).run():
                return None
            scores.append(progress.runs[0].val or 0.0)
    return Race(scores[0], scores[1], job.config.metric)


def keep_runner_up(job: Job) -> None:
    """A table cannot serve another graph, so a model that won with one takes the other along."""
    waiting = job.out / RACE_FOLDER / MODEL_FOLDER
    if job.config.encoder == "table" and ModelInfo.is_in(waiting):
        for name in (*ModelInfo.read(waiting).files, ModelInfo.FILE):
            (job.out / MODEL_FOLDER / INDUCTIVE_FOLDER / name).write_bytes((waiting / name).read_bytes())
        (waiting / ModelInfo.FILE).remove()
    waiting.parent.remove()
