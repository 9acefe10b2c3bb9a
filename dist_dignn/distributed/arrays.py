"""Collective operations on NumPy arrays. Every worker must make the same calls, with arrays of the same types."""

import math
from collections.abc import Iterator

import numpy as np
import torch

from dist_dignn.distributed.group import Group


def total(group: Group, values: np.ndarray) -> np.ndarray:
    """The elementwise sum over all workers."""
    return group.sum(torch.from_numpy(np.ascontiguousarray(values))).numpy()


def least(group: Group, values: np.ndarray) -> np.ndarray:
    return group.min(torch.from_numpy(np.ascontiguousarray(values))).numpy()


def greatest(group: Group, values: np.ndarray) -> np.ndarray:
    return -least(group, -values)


def count(group: Group, own: int | np.integer | np.bool_) -> int:
    """The sum of one whole number from each worker."""
    return int(group.sum(torch.tensor(int(own))))


def anywhere(group: Group, mask: np.ndarray) -> np.ndarray:
    """Where any worker's ``mask`` is true."""
    return greatest(group, mask.astype(np.int8)) > 0


def joined(group: Group, values: np.ndarray) -> np.ndarray:
    """The rows of all workers, in order of rank."""
    everyone = Delivery(group, np.arange(group.size).repeat(len(values)))
    return everyone.send(np.concatenate([values] * group.size))


def rounds(group: Group, rows: int, size: int) -> Iterator[slice]:
    """Cut this worker's ``rows`` into slices of ``size``. All workers get equally many, and one at least."""
    most = max(*group.gather(rows), 1)
    return (slice(min(first, rows), min(first + size, rows)) for first in range(0, most, size))


class Delivery:
    """A plan for sending each row of an array to some worker, and for bringing an answer to each row back.

    Args:
        group: The workers.
        ranks: (rows,), where each row goes.
    """

    def __init__(self, group: Group, ranks: np.ndarray) -> None:
        self._group = group
        self._arrival: np.ndarray | None = None
        if group.size > 1:
            self._departure = np.argsort(ranks.astype(np.uint16), kind="stable")
            self._sent = np.bincount(ranks, minlength=group.size).tolist()
            self._received = self._exchange(np.array(self._sent), [1] * group.size, [1] * group.size).tolist()

    def sort_by(self, keys: np.ndarray) -> np.ndarray:
        """Let the rows arrive in the order of their ``keys``, and not in that of their senders. Returns those keys."""
        arrived = self.send(keys)
        self._arrival = np.argsort(arrived, kind="stable")
        return arrived[self._arrival]

    def send(self, values: np.ndarray) -> np.ndarray:
        """The rows that arrive at this worker."""
        if self._group.size > 1:
            values = self._exchange(values[self._departure], self._sent, self._received)
        return values if self._arrival is None else values[self._arrival]

    def reply(self, answers: np.ndarray) -> np.ndarray:
        """From an answer for each row that arrived here, the answer for each row that was sent from here."""
        if self._arrival is not None:
            answers = _put_back(answers, self._arrival)
        if self._group.size == 1:
            return answers
        return _put_back(self._exchange(answers, self._received, self._sent), self._departure)

    def _exchange(self, values: np.ndarray, sent: list[int], received: list[int]) -> np.ndarray:
        arrived = np.empty((sum(received), *values.shape[1:]), values.dtype)
        if math.prod(values.shape[1:]):
            self._group.exchange(_as_bytes(np.ascontiguousarray(values)), sent, _as_bytes(arrived), received)
        return arrived


def _as_bytes(values: np.ndarray) -> torch.Tensor:
    row_bytes = values.itemsize * math.prod(values.shape[1:])
    return torch.from_numpy(values.reshape(-1).view(np.uint8)).reshape(len(values), row_bytes)


def _put_back(values: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Undo ``values[order]``."""
    restored = np.empty_like(values)
    restored[order] = values
    return restored
