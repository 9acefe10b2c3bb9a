"""Choosing between two encoders or two models, by short runs on the first split's validation nodes."""

from dataclasses import dataclass, replace
from typing import Any

import torch

from dist_dignn.config import Plan, Request
from dist_dignn.distributed import Group
from dist_dignn.graph.info import GraphInfo
from dist_dignn.job import Job, Reporter
from dist_dignn.planning.plan import make_plan
from dist_dignn.stages.config import WITHOUT_LATE_STAGES
from dist_dignn.tasks.config import LOWER_IS_BETTER
from dist_dignn.tasks.registry import task_of
from dist_dignn.training.loop import SplitTrainer
from dist_dignn.training.progress import Progress
from dist_dignn.training.worker import working

LENGTH = {"epochs": 100, "patience": 30}
MARGIN = 0.01
"""The challenger must win by this share of the other's score. Node embeddings, for one, tie a model to its nodes."""
MIN_READERS = 12
"""A node's embedding is learned from the training nodes that have it as a neighbor. So many must, on average."""
MAX_EMBEDDING_NUMBERS = 2**24
"""With their gradient, Adam's state and the best epoch's copy, that is 320 MiB."""


@dataclass(frozen=True)
class Race:
    default: float
    challenger: float
    metric: str

    @property
    def challenger_wins(self) -> bool:
        lead = (self.challenger - self.default) * (-1 if self.metric in LOWER_IS_BETTER else 1)
        return lead > MARGIN * abs(self.default)


def challenger(request: Request, plan: Plan, rival: Request | None, graph: GraphInfo) -> dict[str, Any]:
    """The changes that ``plan`` gets if they win a race against it; none if no race is worth its time.

    Args:
        request: What ``plan`` was made from.
        rival: The request for another model that might have been chosen.
    """
    if plan.batch_size or plan.epochs < LENGTH["epochs"] or not graph.splits[0].val:
        return {}
    if rival is None and "encoder" not in request and _embeddings_may_pay(plan, graph):
        rival = request.suggest({"encoder": "table"})
    return {key: value for key, value in make_plan(rival, graph) if value != getattr(plan, key)} if rival else {}


def _embeddings_may_pay(plan: Plan, graph: GraphInfo) -> bool:
    return (
        plan.encoder == "neighbors"
        and task_of(graph).chooses_model
        and not plan.inductive
        and graph.entries * graph.splits[0].train >= MIN_READERS * graph.nodes**2
        and graph.nodes * max(plan.hidden, graph.outputs) <= MAX_EMBEDDING_NUMBERS
    )


def run_race(changes: dict[str, Any], job: Job, group: Group, device: torch.device, reporter: Reporter) -> Race | None:
    """``job`` against itself with ``changes``. Returns nothing if it was stopped on request."""
    scores = []
    task = task_of(job.partition.info.graph)
    with working(job, reporter), torch.enable_grad():
        for own in ({}, changes):
            short = replace(job, config=job.config.model_copy(update=LENGTH | own | WITHOUT_LATE_STAGES))
            progress = Progress()
            if not SplitTrainer(short, task.load(short, group, device), progress, None, reporter).run():
                return None
            scores.append(progress.runs[0].val or 0.0)
    return Race(scores[0], scores[1], job.config.metric)
