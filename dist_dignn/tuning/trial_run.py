"""One trial, training on a thread of its own while its owner takes its reports."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from dist_dignn.errors import DistDignnError, first_line
from dist_dignn.job import Epoch, Event, Listener

log = logging.getLogger(__name__)
REPORT_EVERY_S = 2
REDUCTION = 3
"""ASHA keeps one trial in this many at each rung, and each rung is this many times as far as the last."""


def rungs(grace_epochs: int, epochs: int) -> list[int]:
    return [rung for power in range(32) if (rung := grace_epochs * REDUCTION**power) < epochs]


@dataclass(frozen=True)
class TrialReport:
    epochs: list[dict[str, float]]
    done: bool = False
    error: str | None = None


class TrialRun:
    def __init__(self, train: Callable[[Listener], object], rungs: Sequence[int]) -> None:
        self._events: queue.SimpleQueue[Epoch | TrialReport] = queue.SimpleQueue()
        self._rungs = list(rungs)
        self._stop = False
        self._thread = threading.Thread(target=self._run, args=[train], name="trial", daemon=True)
        self._thread.start()

    def _run(self, train: Callable[[Listener], object]) -> None:
        error = None
        try:
            train(self)
        except DistDignnError as failure:
            error = str(failure)
        except Exception as failure:
            log.exception("The trial failed")
            error = f"{type(failure).__name__}: {first_line(failure)}. Ray's logs have the details."
        self._events.put(TrialReport([], True, error))

    def report(self, event: Event) -> None:
        if isinstance(event, Epoch):
            self._events.put(event)

    def stop_requested(self) -> bool:
        return self._stop

    def next_report(self) -> TrialReport:
        """The epochs of the next two seconds. It ends at a rung, so that all trials are compared at the same epoch."""
        epochs = list[dict[str, float]]()
        deadline = time.monotonic() + REPORT_EVERY_S
        with suppress(queue.Empty):
            while (left := deadline - time.monotonic()) > 0:
                if isinstance(event := self._events.get(timeout=left), TrialReport):
                    return TrialReport(epochs, True, event.error)
                epochs.append(event.metrics)
                if self._rungs and event.epoch >= self._rungs[0] and "train_loss" in event.metrics:
                    self._rungs.pop(0)
                    break
        return TrialReport(epochs)

    def stop(self) -> None:
        """Returns once the workers have ended, so that the next trial finds their room free."""
        self._stop = True
        self._thread.join()
