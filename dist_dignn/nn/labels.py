"""Training labels as inputs. A step hides some of them at random, and takes its loss on those alone."""

import math
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dist_dignn.kernels import counter_rng
from dist_dignn.loaders.batch import Batch
from dist_dignn.nn.dropout import mask_keys

GAIN = 3
"""Adam moves all weights alike, so a few label columns would otherwise lag behind wide embeddings."""


def shown(batch: Batch, share: float) -> Tensor:
    """(rows,), whether each may show its label in this step. Like dropout, it does not depend on the partition.

    Historical embeddings would carry a label into later steps, so with them the same nodes show theirs in every step.
    """
    if batch.graph.boundary:
        batch = replace(batch, rng_key=batch.rng_key[:-1])
    return counter_rng.bits(mask_keys(len(batch.ids), "labels", batch), 0) < counter_rng.threshold(share)


class LabelLinear(nn.Module):
    """A Linear of each row's centered label, or zero where none is shown. Evaluation shows all that are known."""

    def __init__(self, targets: int, outputs: int, share: float) -> None:
        super().__init__()
        bound = 1 / math.sqrt(3 * targets)
        self.weight = nn.Parameter(torch.empty(targets, outputs).uniform_(-bound, bound))
        self.share = share

    def forward(self, batch: Batch) -> Tensor:
        labels = batch.labels
        assert labels is not None
        gain = GAIN / math.sqrt(self.share) if self.training else GAIN
        visible = shown(batch, self.share) if self.training else labels.known
        if labels.values.dim() == 1:
            centered = F.pad(gain * (self.weight - self.weight.mean(0)), (0, 0, 1, 0))
            rows = centered.index_select(0, torch.where(visible, labels.values + 1, 0))
        else:
            rows = (labels.values.nan_to_num() * visible[:, None]) @ (gain * self.weight)
        return rows if labels.weights is None else rows * labels.weights[:, None]
