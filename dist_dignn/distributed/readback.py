"""Numbers on their way from a device to the host.

A read makes the host wait until a GPU has done all that is queued. So what is not needed yet goes with the next read.
"""

from collections.abc import Callable

import torch
from torch import Tensor

Later = Callable[[], list[float]]
"""Gives the numbers, and reads them first if no read has brought them along."""


class Readback:
    def __init__(self) -> None:
        self._unread: list[tuple[Tensor, list[float]]] = []

    def later(self, values: Tensor) -> Later:
        arrived: list[float] = []
        self._unread.append((values.detach().double().reshape(-1), arrived))

        def numbers() -> list[float]:
            if not arrived:
                self._read()
            return arrived

        return numbers

    def now(self, values: Tensor) -> list[float]:
        return self.later(values)()

    def _read(self) -> None:
        unread = self._unread
        self._unread = []
        numbers = iter(torch.cat([values for values, _ in unread]).tolist())
        for values, arrived in unread:
            arrived.extend(next(numbers) for _ in range(len(values)))
