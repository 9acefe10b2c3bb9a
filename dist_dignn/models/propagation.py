"""A second classifier beside the network, which sees only the labels that the constrained problem spreads.

As an input of the network they would count for little, since it soon knows the training nodes by their features.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dist_dignn.distributed import Group
from dist_dignn.graph.block import TRAIN
from dist_dignn.kernels import counter_rng
from dist_dignn.kernels.transfer import upload
from dist_dignn.loaders.worker_data import WorkerData
from dist_dignn.nn.constrained import propagate_labels

FOLDS = 10
TO_LOGITS = 5
STEPS = 300
MOMENTUM = 0.95
PENALTY = 1e-4
BLENDS = [(scale * (1 - k / 10), scale * k / 10) for k in range(11) for scale in (0.25, 0.5, 0.7, 1, 1.4)]
"""The factors of the network's logits and of this classifier's."""


class LabelPropagation(nn.Module):
    """Each node's logits. They are solved for before training, and count only in evaluation."""

    table: Tensor
    blend: Tensor

    def __init__(self, rows: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("table", torch.zeros(rows, classes))
        self.register_buffer("blend", torch.tensor([0.5, 0.5]))

    def forward(self, outputs: Tensor, rows: slice | Tensor) -> Tensor:
        return self.blend[0] * outputs + self.blend[1] * self.table[rows]

    def choose_blend(self, outputs: Tensor, rows: Tensor, labels: Tensor, group: Group) -> None:
        """The one with the least loss on these rows of all workers."""
        blends = upload(torch.tensor(BLENDS, dtype=outputs.dtype), outputs.device)
        own = self.table[rows]
        losses = [F.cross_entropy(a * outputs + b * own, labels, reduction="sum") for a, b in BLENDS]
        totals = group.sum(torch.stack(losses))
        self.blend.copy_(torch.where(totals.any(), blends.index_select(0, totals.argmin()[None])[0], self.blend))


def propagated_logits(data: WorkerData, split: int, classes: int) -> Tensor:
    """A training node gets the solution in which a tenth of the labels, with its own, was not held."""
    training = data.roles[:, split] == TRAIN
    labels = torch.where(training, data.labels.long(), -1)
    fold = counter_rng.row_keys(counter_rng.stream(split, "label folds"), data.whole.ids) % FOLDS
    solution, _ = propagate_labels(data.whole.graph, labels, classes)
    for hidden in (training & (fold == k) for k in range(FOLDS)):
        blind, _ = propagate_labels(data.whole.graph, torch.where(hidden, -1, labels), classes)
        solution = torch.where(hidden[:, None], blind, solution)
    inputs = F.pad(TO_LOGITS * solution, (0, 1), value=1)
    return inputs @ _logistic_regression(inputs[training], labels[training], classes, data.whole.group)


def _logistic_regression(x: Tensor, labels: Tensor, classes: int, group: Group) -> Tensor:
    """By gradient descent with momentum. The sum of the squares of x bounds the curvature, and so gives the rate."""
    count, squares = group.sum(torch.stack([x.new_full((), len(x)), x.square().sum()]))
    wanted = F.one_hot(labels, classes)
    weight = x.new_zeros(x.shape[1], classes)
    velocity = torch.zeros_like(weight)
    for _ in range(STEPS):
        gradient = group.sum(x.T @ ((x @ weight).softmax(1) - wanted)) + PENALTY * count * weight
        weight -= 2 * velocity.mul_(MOMENTUM).add_(gradient) / squares
    return weight
