"""An all-to-all among the workers of one Linux machine, whose rows never pass through a socket."""

import os
import weakref
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

MAX_KEPT_BYTES = 2**27
"""A larger outbox is emptied once it has been read."""


class SharedMemory:
    """Each worker writes what it sends to an outbox, and the others read their shares from there.

    An outbox is an anonymous file in memory, so it goes when its workers do, however they end. A worker has two, and
    takes turns with them: once all have posted to one, all have finished reading the other.

    Args:
        outboxes: For each worker, the descriptors of its two.
    """

    def __init__(self, outboxes: list[list[int]], rank: int) -> None:
        self._outboxes = outboxes
        self._rank = rank
        self._turn = 0

    @classmethod
    def connect(cls, rank: int, gather: Callable[[Any], list[Any]]) -> Self | None:
        """Return nothing unless every worker can open every other's outboxes. All must make the call."""
        opened: list[int] = []
        place = None
        try:
            opened.extend(os.memfd_create("dist-dignn") for _ in range(2))
            place = _place()
        except (AttributeError, OSError):  # Only Linux has these.
            pass
        workers = gather([place, [f"/proc/{os.getpid()}/fd/{descriptor}" for descriptor in opened]])
        reached = place is not None and all(other == place for other, _ in workers)
        try:
            opened.extend(os.open(path, os.O_RDWR) for _, paths in workers for path in paths if reached)
        except OSError:
            reached = False
        if not all(gather(reached)):
            _close(opened)
            return None
        memory = cls([opened[first : first + 2] for first in range(2, len(opened), 2)], rank)
        weakref.finalize(memory, _close, opened)
        return memory

    def post(self, send: Tensor, counts: list[int]) -> Tensor:
        """Write the rows that go to each worker.

        Returns:
            (workers,), the byte at which each worker's rows start. Once it is told that, it may ``collect`` them.
        """
        self._turn = 1 - self._turn
        data = _bytes(send.contiguous())
        written = 0
        while written < len(data):
            written += os.pwrite(self._outboxes[self._rank][self._turn], data[written:], written)
        row_bytes = send.shape[1:].numel() * send.element_size()
        return torch.tensor([row_bytes * first for first in accumulate(counts[:-1], initial=0)])

    def collect(self, starts: Tensor, receive: Tensor, counts: list[int]) -> None:
        """Fill ``receive`` with the ``counts`` rows that each worker has posted at its one of ``starts``."""
        for outboxes, start, rows in zip(self._outboxes, starts.tolist(), receive.split(counts), strict=True):
            data = _bytes(rows)
            read = 0
            while read < len(data):
                count = os.preadv(outboxes[self._turn], [data[read:]], start + read)
                assert count, "The workers disagree on the size of an exchange."
                read += count
        idle = self._outboxes[self._rank][1 - self._turn]
        if os.fstat(idle).st_size > MAX_KEPT_BYTES:
            os.ftruncate(idle, 0)


def _place() -> list[str]:
    """What tells this machine from any other. A container with its own processes or network counts as another."""
    namespaces = (os.readlink(f"/proc/self/ns/{kind}") for kind in ("pid", "net"))
    return [Path("/proc/sys/kernel/random/boot_id").read_text(), *namespaces]


def _bytes(tensor: Tensor) -> memoryview:
    """The memory of a contiguous tensor."""
    return tensor.detach().view(-1).view(torch.uint8).numpy().data if tensor.numel() else memoryview(b"")


def _close(descriptors: list[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)
