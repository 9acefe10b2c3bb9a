"""One training step and one evaluation. Sums are local and counts global, so K workers compute what one would."""

import torch
import torch.nn.functional as F
from torch import Tensor

from dist_dignn.data.block import TEST, TRAIN, VAL
from dist_dignn.nn.models import Dignn
from dist_dignn.nn.piecewise import infer
from dist_dignn.training.batches import Lesson
from dist_dignn.training.optimizer import ShardedAdam
from dist_dignn.training.worker_data import WorkerData

ROLE_NAMES = {TRAIN: "train", VAL: "val", TEST: "test"}


def local_loss(model: Dignn, lesson: Lesson) -> Tensor:
    """This worker's share of the mean loss of the lesson's training nodes."""
    chosen = (lesson.roles == TRAIN).nonzero()[:, 0]
    logits = model.train()(lesson.batch).index_select(0, chosen)
    return F.cross_entropy(logits, lesson.labels[chosen].long(), reduction="sum") / lesson.count


def train_step(model: Dignn, optimizer: ShardedAdam, lesson: Lesson) -> float:
    loss = local_loss(model, lesson)
    # A worker without training nodes still runs backward, since the others need its part of the adjoint solve.
    loss.backward()
    return optimizer.step(loss.detach())


def evaluate(model: Dignn, data: WorkerData, split: int, budget: int, most_rows: int) -> dict[str, float]:
    """``<role>_accuracy`` and ``<role>_loss`` on the full graph, for each role that has nodes."""
    sums = torch.zeros(TEST + 1, 3, dtype=torch.float64, device=data.labels.device)
    for rows, logits in infer(model, data.whole, budget, most_rows):
        labels = data.labels[rows].long().clamp(min=0)
        columns = torch.ones_like(labels), logits.argmax(1) == labels, F.cross_entropy(logits, labels, reduction="none")
        for number, column in enumerate(columns):
            sums[:, number] += torch.bincount(data.roles[rows, split], column.double(), minlength=TEST + 1)
    totals = data.whole.group.sum(sums).tolist()
    scores: dict[str, float] = {}
    for role, name in ROLE_NAMES.items():
        count, correct, loss = totals[role]
        if count:
            scores |= {f"{name}_accuracy": correct / count, f"{name}_loss": loss / count}
    return scores
