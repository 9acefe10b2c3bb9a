"""The actor through which workers and the driver talk while a run is under way.

``ray.train.report`` is a barrier that the controller polls every two seconds, which is too slow for a call each epoch.
This module imports nothing heavy, so that the actor starts quickly.
"""

import time

from dist_dignn.errors import DistDignnError


class Mailbox:
    def __init__(self) -> None:
        self._messages: list[bytes] = []
        self._failures: list[DistDignnError] = []
        self._stop, self._heard = False, time.monotonic()

    def post(self, message: bytes) -> None:
        self._messages.append(message)

    def collect(self, stop: bool) -> tuple[list[bytes], float]:
        """The driver says whether to stop, and gets the new messages and the seconds since a worker last asked."""
        messages, self._messages, self._stop = self._messages, [], stop
        return messages, time.monotonic() - self._heard

    def should_stop(self) -> bool:
        self._heard = time.monotonic()
        return self._stop

    def fail(self, error: DistDignnError) -> None:
        """Record a failure that no restart can mend. The first one is the cause."""
        self._failures.append(error)

    def failures(self) -> list[DistDignnError]:
        return self._failures
