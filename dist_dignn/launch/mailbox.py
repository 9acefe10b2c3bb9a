"""The actor through which workers and the driver talk while a run is under way.

``ray.train.report`` is a barrier that the controller polls every two seconds, which is too slow for a call each epoch.
This module imports nothing heavy, so that the actor starts quickly.
"""

from dist_dignn.errors import DistDignnError


class Mailbox:
    def __init__(self) -> None:
        self._letters: list[bytes] = []
        self._failure: DistDignnError | None = None

    def post(self, letter: bytes) -> None:
        self._letters.append(letter)

    def collect(self) -> list[bytes]:
        letters, self._letters = self._letters, []
        return letters

    def fail(self, error: DistDignnError) -> None:
        """Record a failure that no restart can mend. The first one is the cause."""
        self._failure = self._failure or error

    def failure(self) -> list[DistDignnError]:
        return [] if self._failure is None else [self._failure]
