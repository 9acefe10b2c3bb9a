"""Copies to the device."""

import torch
from torch import Tensor

MAX_PINNED_BYTES = 2**26
"""PyTorch keeps pinned memory for reuse. That suits a sampled batch, but not a shard, which is copied once."""
ON_HOST = {"on_host": True}
"""The metadata of a batch's fields that lead into the shard's own tables, and so stay where those are."""


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy to ``device`` without waiting for the work that is queued there. A batch goes through pinned memory."""
    if device.type == "cuda" and tensor.is_cpu and 0 < tensor.nbytes <= MAX_PINNED_BYTES:
        with torch.cuda.device(device):  # A new thread, such as the sampler's, would pin through the first GPU.
            tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=tensor.is_cpu)
