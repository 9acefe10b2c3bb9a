"""Copies to the device."""

import torch
from torch import Tensor

MOST_PINNED_BYTES = 2**26
"""PyTorch keeps pinned memory for reuse. That suits a sampled batch, but not a shard, which is copied once."""


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """A batch goes to a GPU through pinned memory, so that the host need not wait for the work queued there."""
    if device.type == "cuda" and tensor.is_cpu and 0 < tensor.nbytes <= MOST_PINNED_BYTES:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
