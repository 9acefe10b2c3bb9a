"""How far a run has come. Every worker keeps the same copy."""

import statistics

from pydantic import BaseModel

from dist_dignn.training.job import Epoch
from dist_dignn.training.result import SplitResult


class Best(BaseModel):
    epoch: int
    val: float | None
    test: float | None


class Progress(BaseModel):
    runs: list[SplitResult] = []
    """The finished splits."""
    history: list[Epoch] = []
    """The finished epochs, of all splits."""
    epoch: int = 0
    """Finished epochs of the current split."""
    step: int = 0
    """Finished steps of the current split."""
    best: Best | None = None

    @property
    def split(self) -> int:
        return len(self.runs)

    def improves(self, val: float | None) -> bool:
        """Without validation nodes, the latest epoch is the best."""
        return self.best is None or val is None or self.best.val is None or val > self.best.val

    def finish_split(self) -> None:
        assert self.best is not None
        loss = [epoch.metrics["loss"] for epoch in self.history if epoch.split == self.split]
        self.runs.append(
            SplitResult(split=self.split, best_epoch=self.best.epoch, val=self.best.val, test=self.best.test, loss=loss)
        )
        self.epoch, self.step, self.best = 0, 0, None

    def median(self, metric: str) -> float:
        return statistics.median(epoch.metrics[metric] for epoch in self.history)
