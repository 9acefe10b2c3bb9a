"""Sending a matrix again and again, as its change from what the receiver has.

Successive sweeps differ by a shrinking amount. So a change can be rounded to a few bits, and its rounding error shrinks
with it. That error stays in the next change, and so never adds up (*error feedback*).
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from dist_dignn.distributed.group import Group


class Codec(NamedTuple):
    encode: Callable[[Tensor], Tensor]
    decode: Callable[[Tensor], Tensor]
    loss: float
    """The fraction of a solver's progress in each sweep that it should expect to lose to the rounding."""


def _to_bytes(change: Tensor) -> Tensor:
    """Quantize each row to int8 with a scale of its own, and append the two bytes of that scale."""
    # Not 127, since bfloat16 may round the step down.
    step = (change.abs().amax(1) / 126).bfloat16().clamp(min=torch.finfo(torch.bfloat16).tiny)
    return torch.cat([(change / step[:, None]).round_().char(), step.view(torch.int8).view(-1, 2)], dim=1)


def _from_bytes(message: Tensor) -> Tensor:
    step = message[:, -2:].clone(memory_format=torch.contiguous_format).view(-1).view(torch.bfloat16)
    return message[:, :-2] * step.float()[:, None]


CODECS = {
    "overlap": Codec(Tensor.contiguous, Tensor.contiguous, 0),
    "16bit": Codec(Tensor.bfloat16, Tensor.contiguous, 1 / 64),
    "8bit": Codec(_to_bytes, _from_bytes, 1 / 64),
}


class DeltaStream:
    """One direction of one solve's exchanges. A worker may compute between ``send`` and ``receive``."""

    def __init__(self, codec: Codec, group: Group, send_counts: list[int], receive_counts: list[int], like: Tensor):
        self._codec = codec
        self._group = group
        self._counts = (send_counts, receive_counts)
        self._told = like.new_zeros(sum(send_counts), like.shape[1])
        self.known = like.new_zeros(sum(receive_counts), like.shape[1])
        """The sum of the changes received."""

    def send(self, rows: Tensor) -> None:
        message = self._codec.encode(rows - self._told)
        self._arriving = message.new_empty(len(self.known), message.shape[1])
        self._wait = self._group.start_exchange(message, self._counts[0], self._arriving, self._counts[1])
        self._group.meter.halo_bytes += message.nbytes
        self._told += self._codec.decode(message)

    def receive(self) -> Tensor:
        self._wait()
        change = self._codec.decode(self._arriving).to(self.known.dtype)
        self.known += change
        return change
