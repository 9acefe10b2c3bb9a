"""A progress bar in a terminal, and plain lines in a job's log."""

import logging
import sys
import time

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from dist_dignn.config import Config
from dist_dignn.training.job import Epoch

log = logging.getLogger(__name__)
LINE_EVERY_S = 10


class Display:
    def __init__(self, config: Config) -> None:
        self._config, self._last_line, self._scores = config, -float("inf"), ""
        columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
        self._bar = Progress(*columns, TextColumn("{task.fields[scores]}"), console=Console(stderr=True))
        self._live = sys.stderr.isatty() and log.isEnabledFor(logging.INFO)

    def show(self, epoch: Epoch) -> None:
        config = self._config
        if (val := epoch.metrics.get(f"val_{config.metric}")) is not None:
            self._scores = f"  val {config.metric} {val:.4f}"
        scores = f"loss {epoch.metrics['loss']:.4f}{self._scores}"
        label = f"split {epoch.split}, epoch" if config.splits > 1 else "epoch"
        if self._live:
            if not self._bar.tasks:
                self._bar.add_task(label, total=config.epochs, scores=scores)
                self._bar.start()
            self._bar.update(self._bar.task_ids[0], description=label, completed=epoch.epoch, scores=scores)
        elif epoch.epoch in (1, config.epochs) or time.monotonic() - self._last_line > LINE_EVERY_S:
            self._last_line = time.monotonic()
            log.info("%s %d/%d  %s", label, epoch.epoch, config.epochs, scores)

    def close(self) -> None:
        if self._bar.tasks:
            self._bar.stop()
