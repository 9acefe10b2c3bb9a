"""One training step and one evaluation. Sums are local and counts global, so K workers compute what one would."""

import torch
import torch.nn.functional as F
from torch import Tensor

from dist_dignn.data.block import TEST, TRAIN, VAL
from dist_dignn.nn.batch import Batch
from dist_dignn.nn.models import Dignn
from dist_dignn.training.optimizer import ShardedAdam

ROLE_NAMES = {TRAIN: "train", VAL: "val", TEST: "test"}


def train_step(model: Dignn, optimizer: ShardedAdam, batch: Batch, labels: Tensor, roles: Tensor, count: int) -> float:
    """``count`` is the number of training nodes in the batch, over all workers. Returns their mean loss."""
    model.train()
    # A worker without training nodes still runs backward, since the others need its part of the adjoint solve.
    chosen = (roles == TRAIN).nonzero()[:, 0]
    loss = F.cross_entropy(model(batch).index_select(0, chosen), labels[chosen].long(), reduction="sum") / count
    loss.backward()
    return optimizer.step(loss.detach())


@torch.no_grad()
def evaluate(model: Dignn, batch: Batch, labels: Tensor, roles: Tensor) -> dict[str, float]:
    """``<role>_accuracy`` and ``<role>_loss``, for each role that has nodes."""
    logits = model.eval()(batch)
    labels = labels.long().clamp(min=0)
    columns = torch.ones_like(labels), logits.argmax(1) == labels, F.cross_entropy(logits, labels, reduction="none")
    local = torch.stack([torch.bincount(roles, column.double(), minlength=TEST + 1) for column in columns], dim=1)
    sums = batch.group.sum(local.double()).tolist()
    scores: dict[str, float] = {}
    for role, name in ROLE_NAMES.items():
        count, correct, loss = sums[role]
        if count:
            scores |= {f"{name}_accuracy": correct / count, f"{name}_loss": loss / count}
    return scores
