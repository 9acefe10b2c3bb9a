"""A progress bar in a terminal, and plain lines in a job's log."""

import logging
import sys
import time

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from dist_dignn.config import Plan
from dist_dignn.job import Epoch, Step

log = logging.getLogger(__name__)
LINE_EVERY_S = 10


class ProgressDisplay:
    def __init__(self, config: Plan) -> None:
        self._config = config
        self._last_line = time.monotonic()
        self._validation = ""
        columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
        self._bar = Progress(*columns, TextColumn("{task.fields[text]}"), console=Console(stderr=True))
        self._live = sys.stderr.isatty() and log.isEnabledFor(logging.INFO)

    def show_epoch(self, epoch: Epoch) -> None:
        config = self._config
        if (val := epoch.metrics.get(f"val_{config.metric}")) is not None:
            self._validation = f"  val {config.metric} {val:.4f}"
        text = f"loss {epoch.metrics['loss']:.4f}{self._validation}"
        self._show(epoch.split, epoch.epoch, epoch.epoch, text, always=epoch.epoch in (1, config.epochs))

    def show_step(self, step: Step) -> None:
        text = f"step {step.done}/{step.steps}  loss {step.loss:.4f}{self._validation}"
        self._show(step.split, step.epoch, step.epoch - 1 + step.done / step.steps, text, always=False)

    def _show(self, split: int, epoch: int, completed: float, text: str, always: bool) -> None:
        label = f"split {split}, epoch" if self._config.splits > 1 else "epoch"
        if self._live:
            if not self._bar.tasks:
                self._bar.add_task(label, total=self._config.epochs, text=text)
                self._bar.start()
            self._bar.update(self._bar.task_ids[0], description=label, completed=completed, text=text)
        elif always or time.monotonic() - self._last_line > LINE_EVERY_S:
            self._last_line = time.monotonic()
            log.info("%s %d/%d  %s", label, epoch, self._config.epochs, text)

    def close(self) -> None:
        if self._bar.tasks:
            self._bar.stop()
