"""Training labels as inputs. A step hides some of them at random, and takes its loss on those alone."""

import math
from dataclasses import replace
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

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
    return batch.graph.kernels.choose_rows(mask_keys(len(batch.ids), "labels", batch), share)


@lru_cache(maxsize=4)
def _class_codes(classes: int, gain: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    """(classes + 1, classes): the centered one-hot rows times ``gain``, and last a row of zeros for the label −1."""
    return F.pad(gain * (torch.eye(classes, dtype=dtype, device=device) - 1 / classes), (0, 0, 0, 1))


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
        if labels.values.dim() == 1 and not self.weight.is_cpu:
            # The backward pass of a lookup would add all nodes into a few rows, which a GPU does badly.
            codes = _class_codes(len(self.weight), gain, self.weight.dtype, self.weight.device)
            rows = (codes[labels.values] * visible[:, None]) @ self.weight
        elif labels.values.dim() == 1:
            centered = F.pad(gain * (self.weight - self.weight.mean(0)), (0, 0, 1, 0))
            rows = centered.index_select(0, torch.where(visible, labels.values + 1, 0))
        else:
            rows = (labels.values.nan_to_num() * visible[:, None]) @ (gain * self.weight)
        return rows if labels.weights is None else rows * labels.weights[:, None]
