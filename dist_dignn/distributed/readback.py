"""Batched reads of numbers from a device.

A read makes the host wait until a GPU has finished all queued work. So numbers that are not needed yet are read
together with the next ones that are.
"""

from collections.abc import Callable

import torch
from torch import Tensor

Later = Callable[[], list[float]]
"""A function that returns the numbers. It reads them first, unless an earlier read has included them."""


class Readback:
    def __init__(self) -> None:
        self._unread: list[tuple[Tensor, list[float]]] = []

    def later(self, values: Tensor) -> Later:
        if values.is_cpu:
            return values.detach().double().reshape(-1).clone().tolist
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
