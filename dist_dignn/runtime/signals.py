"""Ctrl-C and SIGTERM ask for a checkpoint and an orderly end. Another Ctrl-C ends the run at once.

Another SIGTERM changes nothing: SLURM sends one to every process, and torchrun passes its own on as well.
"""

import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NoReturn

SIGNALS = signal.SIGINT, signal.SIGTERM


class StopRequest:
    def __init__(self) -> None:
        self._signal: int | None = None

    def __bool__(self) -> bool:
        return self._signal is not None

    def _receive(self, number: int, frame: object) -> None:
        if not self:
            self._signal = number
        elif number == signal.SIGINT:
            self.leave()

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
    with _handled(SIGNALS, request._receive):
        yield request


def exit_on_sigterm() -> AbstractContextManager[None]:
    """SIGTERM raises ``SystemExit``, so that scratch folders and partial files are removed, as they are on Ctrl-C."""

    def leave(number: int, frame: object) -> None:
        if not isinstance(sys.exception(), SystemExit):  # Otherwise that removal is under way.
            raise SystemExit(128 + number)

    return _handled([signal.SIGTERM], leave)


@contextmanager
def _handled(numbers: Iterable[int], handler: Callable[[int, object], None]) -> Iterator[None]:
    # Only the main thread can handle signals.
    handled = numbers if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, handler) for number in handled}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier or signal.SIG_DFL)
