"""One training step and one evaluation. Sums are local and counts global, so K workers compute what one would."""

import torch
from torch import Tensor

from dist_dignn.config import METRICS
from dist_dignn.data.block import ROLE_NAMES
from dist_dignn.nn.base import Network
from dist_dignn.nn.labels import shown
from dist_dignn.nn.piecewise import infer
from dist_dignn.training.batches import Lesson
from dist_dignn.training.job import Job
from dist_dignn.training.metrics import Scorer
from dist_dignn.training.optimizer import ShardedAdam
from dist_dignn.training.tasks import Task
from dist_dignn.training.worker_data import WorkerData


def local_loss(model: Network, task: Task, lesson: Lesson) -> Tensor:
    """This worker's share of the mean loss of the lesson's training nodes."""
    losses = task.losses(model.train()(lesson.batch).index_select(0, lesson.rows), lesson.labels)
    if lesson.shown:
        losses = torch.where(shown(lesson.batch, lesson.shown)[lesson.rows], 0, losses)
    return losses.sum() / (lesson.count * (1 - lesson.shown))


def train_step(model: Network, task: Task, optimizer: ShardedAdam, lesson: Lesson) -> Tensor:
    """Returns the loss of all workers, on the device."""
    while True:
        loss = local_loss(model, task, lesson)
        # A worker without training nodes still runs backward, since the others need its part of the adjoint solve.
        loss.backward()
        if model.solves_ended():
            break
        model.zero_grad()
    total = optimizer.step(loss.detach())
    model.constrain()
    return total


def evaluate(model: Network, task: Task, data: WorkerData, split: int, job: Job) -> dict[str, float]:
    """``<role>_loss`` and ``<role>_<metric>`` on the full graph, for the task's usual metric and the chosen one."""
    graph = job.partition.info.graph
    metrics = dict.fromkeys((METRICS[graph.task][0], job.config.metric))
    scorers = {role: Scorer(graph, metrics, data.device) for role in ROLE_NAMES}
    for piece in infer(model, data.for_evaluation(split), job.eval_budget, job.partition.info.most_rows):
        roles = data.roles[piece.rows, split]
        for role, scorer in scorers.items():
            chosen = torch.nonzero(roles == role)[:, 0]
            outputs, labels = piece.outputs[chosen], data.labels[piece.rows][chosen]
            scorer.add(task.answers(outputs), labels, task.losses(outputs, labels))
    return {
        f"{ROLE_NAMES[role]}_{name}": score
        for role, scorer in scorers.items()
        for name, score in scorer.finish(data.whole.group).items()
    }
