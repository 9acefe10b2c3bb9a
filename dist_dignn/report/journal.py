"""``metrics.jsonl``: a line for each epoch, kept whatever becomes of MLflow."""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from dist_dignn.errors import first_line
from dist_dignn.job import Epoch
from dist_dignn.storage import Location

log = logging.getLogger(__name__)
METRICS_FILE = "metrics.jsonl"
UPLOAD_EVERY_S = 30


class MetricsFile:
    """A failed write costs nothing but a warning: the next one writes every line again."""

    def __init__(self, out: Location) -> None:
        self._file = out / METRICS_FILE
        self._lines = list[str]()
        self._flushed = time.monotonic()
        self._write_failed = False

    def reset(self, history: list[Epoch]) -> None:
        self._lines = [_line(epoch) for epoch in history]
        self.flush()

    def add(self, epoch: Epoch) -> None:
        self._lines.append(_line(epoch))
        if self._file.is_local and not self._write_failed:
            with self._warning_on_failure(), open(self._file.uri, "a") as file:
                file.write(self._lines[-1])
        elif time.monotonic() - self._flushed > UPLOAD_EVERY_S:
            # An object cannot be appended to.
            self.flush()

    def flush(self) -> None:
        self._flushed = time.monotonic()
        with self._warning_on_failure():
            self._file.write_bytes("".join(self._lines).encode())
            self._write_failed = False

    @contextmanager
    def _warning_on_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self._write_failed:
                log.warning("Cannot write %s (%s). Training goes on.", self._file, first_line(error))
            self._write_failed = True


def _line(epoch: Epoch) -> str:
    return json.dumps({"split": epoch.split, "epoch": epoch.epoch, **epoch.metrics}) + "\n"
