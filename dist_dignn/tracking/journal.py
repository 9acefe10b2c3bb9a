"""``metrics.jsonl``: a line for each epoch, kept whatever becomes of MLflow."""

import json
import time

from dist_dignn.storage import Location
from dist_dignn.training.job import Epoch

METRICS_FILE = "metrics.jsonl"
UPLOAD_EVERY_S = 30


class Journal:
    def __init__(self, out: Location) -> None:
        self._file, self._lines, self._uploaded = out / METRICS_FILE, list[str](), time.monotonic()

    def reset(self, history: list[Epoch]) -> None:
        self._lines = [_line(epoch) for epoch in history]
        self.flush()

    def add(self, epoch: Epoch) -> None:
        self._lines.append(_line(epoch))
        if self._file.is_local:
            with open(self._file.uri, "a") as file:
                file.write(self._lines[-1])
        elif time.monotonic() - self._uploaded > UPLOAD_EVERY_S:
            # An object cannot be appended to.
            self.flush()

    def flush(self) -> None:
        self._file.write_bytes("".join(self._lines).encode())
        self._uploaded = time.monotonic()


def _line(epoch: Epoch) -> str:
    return json.dumps({"split": epoch.split, "epoch": epoch.epoch, **epoch.metrics}) + "\n"
