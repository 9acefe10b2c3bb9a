"""The actor through which workers and the driver talk while the workers live.

``ray.train.report`` is a barrier that the controller polls every two seconds, which is too slow for a call each epoch.
This module imports nothing heavy, so that the actor starts quickly.
"""

import time
from typing import NamedTuple

from dist_dignn.errors import DistDignnError


class Order(NamedTuple):
    number: int
    task: bytes | None
    """The work and the job. Without one, the workers end."""
    last: bool


class News(NamedTuple):
    events: list[bytes]
    outcome: bytes | None
    silence: float
    """The seconds since a worker last posted."""


class Mailbox:
    def __init__(self) -> None:
        self._events: list[bytes] = []
        self._failures: list[DistDignnError] = []
        self._order: Order | None = None
        self._outcome: bytes | None = None
        self._stop = False
        self._heard = time.monotonic()
        self._orders = 0

    def assign(self, task: bytes | None, last: bool) -> None:
        self._orders += 1
        self._order = Order(self._orders, task, last)
        self._outcome = None
        self._stop = False

    def order_after(self, number: int) -> Order | None:
        """An order stands until it is finished, so a group that is restarted takes it up again."""
        return self._order if self._order and self._order.number > number else None

    def post(self, events: list[bytes]) -> bool:
        """Returns whether to stop."""
        self._events += events
        self._heard = time.monotonic()
        return self._stop

    def finish(self, outcome: bytes) -> None:
        if self._order and self._order.task:
            self._order = self._order._replace(task=None) if self._order.last else None
        self._outcome = outcome

    def collect(self, stop: bool) -> News:
        events = self._events
        self._events = []
        self._stop = stop
        return News(events, self._outcome, time.monotonic() - self._heard)

    def fail(self, error: DistDignnError) -> None:
        """Record a failure that no restart can mend. The first one is the cause."""
        self._failures.append(error)

    def failures(self) -> list[DistDignnError]:
        return self._failures
