"""How far a run has come. Every worker keeps the same copy, and a checkpoint stores it."""

import statistics

import torch
from pydantic import BaseModel

from dist_dignn.distributed import Group
from dist_dignn.distributed.meter import Meter
from dist_dignn.job import Epoch
from dist_dignn.tasks.config import LOWER_IS_BETTER, is_better
from dist_dignn.training.result import ScorerResult, SplitResult, TestSelected


class Best(BaseModel):
    epoch: int
    val: float | None
    test: float | None


def step_costs(group: Group, meter: Meter, seconds: float) -> dict[str, float]:
    """What a step has cost, with the times as means over the workers, but the CPU time as the busiest one's.

    The last worker to reach an exchange waits for nobody, so the shortest time in each is what the transfer takes.
    """
    exchanges = [waited.seconds for waited in meter.exchanges]
    waits = sum(exchanges) + sum(waited.seconds for waited in meter.reductions)
    mine = torch.tensor([seconds, meter.halo_bytes, waits, meter.cpu_seconds, *exchanges], dtype=torch.float64)
    rows = group.sum(torch.eye(group.size, dtype=torch.float64)[group.rank, :, None] * mine)
    total, sent, blocked = rows[:, :3].mean(0).tolist()
    halo = float(rows[:, 4:].amin(0).sum())
    spent = {"compute_seconds": total - blocked, "halo_seconds": halo, "waiting_seconds": max(blocked - halo, 0)}
    spent["cpu_seconds"] = float(rows[:, 3].max())
    return {"seconds_per_step": total, "halo_bytes_per_step": round(sent * group.size), **spent}


def solve_costs(meter: Meter) -> dict[str, float]:
    """The sweeps of all of a step's solves, and their worst error."""
    costs: dict[str, float] = {}
    for direction, solves in meter.solves.items():
        if solves:
            costs[f"{direction}_sweeps"] = sum(stats.sweeps for stats in solves)
            costs[f"{direction}_error"] = max(stats.error for stats in solves)
            costs[f"{direction}_converged"] = all(stats.converged for stats in solves)
    return costs


class StepRecord(BaseModel):
    loss: float
    nodes: int
    costs: dict[str, float]


class Progress(BaseModel):
    runs: list[SplitResult] = []
    """The finished splits."""
    history: list[Epoch] = []
    """The finished epochs, of all splits."""
    epoch: int = 0
    """Finished epochs of the current split."""
    step: int = 0
    """Finished steps of the current split."""
    steps: list[StepRecord] = []
    """Those of the unfinished epoch."""
    best: Best | None = None
    test_curves: dict[int, list[float]] = {}
    """Of graph classification, by split. They choose nothing, and serve only ``test_selected``."""

    @property
    def split(self) -> int:
        return len(self.runs)

    @property
    def evaluated(self) -> bool:
        """Whether the model, as it is now, has been evaluated."""
        return self.epoch > 0 and not self.steps and "train_loss" in self.history[-1].metrics

    def improves(self, val: float | None, metric: str) -> bool:
        """Without validation nodes, the latest epoch is the best."""
        return self.best is None or is_better(val, self.best.val, metric)

    def finish_epoch(self, scores: dict[str, float]) -> Epoch:
        """An epoch has the mean loss of its nodes, the median and total cost of its steps, and their worst error."""
        steps = self.steps
        self.steps = []
        nodes = sum(step.nodes for step in steps)
        metrics = {"loss": sum(step.loss * (step.nodes / nodes) for step in steps)}
        for name in steps[0].costs:
            values = sorted(step.costs[name] for step in steps)
            combined = {"error": values[-1], "converged": values[0], "seconds": sum(values)}
            metrics[name] = combined.get(name.partition("_")[2], statistics.median(values))
        self.epoch += 1
        self.history.append(Epoch(self.split, self.epoch, metrics | scores))
        return self.history[-1]

    def finish_split(self, scores: dict[str, dict[str, float]], scorers: dict[str, ScorerResult]) -> None:
        assert self.best is not None
        loss = [epoch.metrics["loss"] for epoch in self.history if epoch.split == self.split]
        best = self.best
        result = SplitResult(
            split=self.split,
            best_epoch=best.epoch,
            val=best.val,
            test=best.test,
            loss=loss,
            scores=scores,
            scorers=scorers,
        )
        self.runs.append(result)
        self.epoch = 0
        self.step = 0
        self.best = None

    def test_selected(self, metric: str) -> TestSelected | None:
        if not (curves := list(self.test_curves.values())):
            return None
        best = min if metric in LOWER_IS_BETTER else max
        means = map(statistics.fmean, zip(*curves, strict=False))
        return TestSelected(each_fold=statistics.fmean(map(best, curves)), fold_mean=best(means))

    def median(self, metric: str) -> float:
        return statistics.median(epoch.metrics[metric] for epoch in self.history)
