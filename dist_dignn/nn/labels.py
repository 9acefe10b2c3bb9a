"""Training labels as inputs. A step hides some of them at random, and takes its loss on those alone."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dist_dignn.kernels import counter_rng
from dist_dignn.loaders.batch import Batch
from dist_dignn.nn.dropout import mask_keys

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
        self.weight = nn.Parameter(torch.empty(classes, outputs).uniform_(-bound, bound))
        self.share = share

    def forward(self, batch: Batch) -> Tensor:
        assert batch.input_labels is not None
        known = batch.input_labels
        gain = float(GAIN)
        weight = self.weight
        if self.training:
            known = torch.where(shown(batch, self.share), known, -1)
            gain = gain / math.sqrt(self.share)
        rows = F.pad(gain * (weight - weight.mean(0)), (0, 0, 1, 0)).index_select(0, known + 1)
        return rows if batch.label_weights is None else rows * batch.label_weights[:, None]
