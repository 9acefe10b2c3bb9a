"""Ctrl-C and SIGTERM ask for a checkpoint and an orderly end. A second one ends the run at once."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

SIGNALS = signal.SIGINT, signal.SIGTERM


class StopRequest:
    def __init__(self) -> None:
        self._signal: int | None = None

    def __bool__(self) -> bool:
        return self._signal is not None

    def _receive(self, number: int, frame: object) -> None:
        if self:
            self.leave()
        self._signal = number

    def leave(self) -> NoReturn:
        """End as the signal would have ended a Python program."""
        raise SystemExit(128 + signal.SIGTERM) if self._signal == signal.SIGTERM else KeyboardInterrupt


@contextmanager
def answered_at_the_end() -> Iterator[StopRequest]:
    """A signal that came too late to stop the work must still end the program, once the work is stored."""
    yield (request := StopRequest())
    if request:
        request.leave()


@contextmanager
def stop_on_signals(request: StopRequest | None = None) -> Iterator[StopRequest]:
    request = StopRequest() if request is None else request
    # Only the main thread can handle signals.
    handled = SIGNALS if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, request._receive) for number in handled}
    try:
        yield request
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
