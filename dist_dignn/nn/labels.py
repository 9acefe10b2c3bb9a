"""Training labels as inputs. A step hides some of them at random, and takes its loss on those alone."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dist_dignn.kernels import counter_rng
from dist_dignn.nn.dropout import mask_keys
from dist_dignn.sampling.batch import Batch

GAIN = 3
"""Adam moves all weights alike, so a few label columns would otherwise lag behind a wide table."""


def shown(batch: Batch, share: float) -> Tensor:
    """The rows that may show their label in this step. Like dropout, it does not depend on the partition."""
    return counter_rng.bits(mask_keys(len(batch.ids), "labels", batch), 0) < counter_rng.threshold(share)


class LabelLinear(nn.Module):
    """A Linear of each row's centred one-hot label, or zero. Evaluation shows all training labels."""

    def __init__(self, classes: int, outputs: int, share: float) -> None:
        super().__init__()
        bound = 1 / math.sqrt(3 * classes)
        self.weight, self.share = nn.Parameter(torch.empty(classes, outputs).uniform_(-bound, bound)), share

    def forward(self, batch: Batch) -> Tensor:
        assert batch.input_labels is not None
        known, gain, weight = batch.input_labels, float(GAIN), self.weight
        if self.training:
            known, gain = torch.where(shown(batch, self.share), known, -1), gain / math.sqrt(self.share)
        rows = F.pad(gain * (weight - weight.mean(0)), (0, 0, 1, 0)).index_select(0, known + 1)
        return rows if batch.label_weights is None else rows * batch.label_weights[:, None]
