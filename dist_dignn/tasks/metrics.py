"""Scores over the nodes of all workers. Each is exact, and the same however the nodes are shared."""

from collections.abc import Iterable

import torch
from torch import Tensor

from dist_dignn.distributed import Group

RANKED = ("roc_auc", "pr_auc")
HITS = {f"hits_at_{k}": k for k in (10, 20, 50, 100)}


class Scorer:
    """Takes one set of nodes in pieces. Only r² and the ranking metrics keep anything for each node."""

    def __init__(self, metrics: Iterable[str], device: torch.device, sums: int) -> None:
        self._metrics = list(metrics)
        self._sums = torch.zeros(2 + sums, dtype=torch.float64, device=device)

    def add(self, answers: Tensor, labels: Tensor, loss: Tensor | None = None) -> None:
        self._sums[0] += len(labels)
        self._sums[1] += 0 if loss is None else loss.double().sum()
        self._sums[2:] += self._summed(answers, labels)

    def finish(self, group: Group) -> dict[str, float]:
        """The metrics that are defined for these nodes, and their mean ``loss``. Every worker must call it."""
        nodes, loss, *sums = group.readback.now(group.sum(self._sums))
        if not nodes:
            return {}
        scores = self._scores(nodes, sums, group)
        return {name: scores[name] for name in self._metrics if name in scores} | {"loss": loss / nodes}

    def _summed(self, answers: Tensor, labels: Tensor) -> Tensor:
        raise NotImplementedError

    def _scores(self, nodes: float, sums: list[float], group: Group) -> dict[str, float]:
        raise NotImplementedError


class RegressionScorer(Scorer):
    """Of several regression targets, each is scored where it is known, and the scores are averaged."""

    def __init__(self, metrics: Iterable[str], device: torch.device, targets: int = 1) -> None:
        super().__init__(metrics, device, 4 * targets)
        self._kept: list[Tensor] = []

    def _summed(self, answers: Tensor, labels: Tensor) -> Tensor:
        labels = labels.reshape(answers.shape)
        self._kept += [labels.clone()] if "r2" in self._metrics else []
        errors = answers - labels
        return torch.stack([errors.square(), errors.abs(), labels, (~labels.isnan()).double()]).nansum(1).flatten()

    def _scores(self, nodes: float, sums: list[float], group: Group) -> dict[str, float]:
        squares, distances, totals, counts = torch.tensor(sums, dtype=torch.float64).view(4, -1)
        scores = {"rmse": float((squares / counts).sqrt().nanmean()), "mae": float((distances / counts).nanmean())}
        if "r2" in self._metrics:
            # Around the mean itself, since the sum of squares cancels for targets such as timestamps.
            own = ((kept.cpu() - totals / counts).square().nansum(0) for kept in self._kept)
            if (spread := group.sum(sum(own, torch.zeros_like(totals)))).any():
                scores["r2"] = float((1 - squares / spread)[spread > 0].mean())
        return scores


class ClassScorer(Scorer):
    """Labels are one class a node, or a row of 0 and 1. With a ``positive`` class, only that one is ranked."""

    def __init__(self, metrics: Iterable[str], device: torch.device, classes: int, positive: int | None) -> None:
        super().__init__(metrics, device, 1 + 3 * classes)
        self._classes = classes
        self._positive = positive
        self._ranked = any(name in RANKED for name in self._metrics)
        self._kept: list[tuple[Tensor, Tensor]] = []

    def _summed(self, answers: Tensor, labels: Tensor) -> Tensor:
        classes = self._classes
        answers = torch.nn.functional.pad(answers, (0, classes - answers.shape[1]))
        if labels.dim() == 2:
            answers = torch.where(labels < 0, torch.nan, answers)  # A gap counts for nothing.
            predicted = answers > 0.5
            true = labels > 0
            right = (predicted == true).all(1)
            counts = [(predicted & true).sum(0), predicted.sum(0), true.sum(0)]
        else:
            predicted = answers.argmax(1)
            true = labels.long()
            right = predicted == true
            counts = [torch.bincount(some, minlength=classes) for some in (true[right], predicted, true)]
        if self._ranked:
            true = true if true.dim() == 2 else true[:, None] == torch.arange(classes, device=true.device)
            columns = slice(None) if self._positive is None else slice(self._positive, self._positive + 1)
            self._kept.append((answers[:, columns].clone(), true[:, columns].clone()))
        return torch.cat([right.sum()[None], *counts])

    def _scores(self, nodes: float, sums: list[float], group: Group) -> dict[str, float]:
        right, predicted, true = torch.tensor(sums[1:], dtype=torch.float64).view(3, -1)
        seen = predicted + true > 0
        scores = {
            "accuracy": sums[0] / nodes,
            "micro_f1": float(2 * right.sum() / (predicted + true).sum().clamp(min=1)),
        }
        scores["macro_f1"] = float((2 * right / (predicted + true))[seen].sum() / seen.sum().clamp(min=1))
        return scores | self._areas(group) if self._ranked else scores

    def _areas(self, group: Group) -> dict[str, float]:
        """One class against the rest, averaged. A class's nodes are ranked on one worker, and workers take turns."""
        totals = self._sums.new_zeros(3)
        columns = self._classes if self._positive is None else 1
        for column in range(columns):
            pairs = [torch.stack([scores[:, column], true[:, column]], 1) for scores, true in self._kept]
            mine = torch.cat([totals.new_zeros(0, 2), *pairs])
            mine = mine[~mine[:, 0].isnan()]
            owner = column % group.size
            scores, true = group.route(mine, [len(mine) * (rank == owner) for rank in range(group.size)])[0].T
            if 0 < true.sum() < len(true):
                totals += torch.stack([*_curve_areas(scores, true), totals.new_ones(())])
        roc, pr, count = group.sum(totals).tolist()
        return {"roc_auc": roc / count, "pr_auc": pr / count} if count else {}


class LinkScorer(Scorer):
    """Each link is ranked against all of the pairs that are none, on the first worker.

    Hits@k is the share of the links that score above the k-th of those. In MRR, a tie counts half.
    """

    def __init__(self, metrics: Iterable[str], device: torch.device) -> None:
        super().__init__(metrics, device, 1)
        self._kept = [torch.zeros(0, 2, dtype=torch.float64)]

    def _summed(self, answers: Tensor, labels: Tensor) -> Tensor:
        self._kept.append(torch.stack([answers[:, 0], labels.double()], 1).cpu())
        return labels.sum()[None]

    def _scores(self, nodes: float, sums: list[float], group: Group) -> dict[str, float]:
        if not 0 < sums[0] < nodes:
            return {}
        mine = torch.cat(self._kept)
        found = {}
        scores, true = group.route(mine, [len(mine)] + [0] * (group.size - 1))[0].T
        if group.rank == 0:
            links = scores[true > 0].sort().values
            others = scores[true == 0].sort().values
            above, level = (len(others) - torch.searchsorted(others, links, right=right) for right in (True, False))
            found = dict(zip(RANKED, _curve_areas(scores, true), strict=True))
            found |= {name: (level < k).double().mean() for name, k in HITS.items() if k <= len(others)}
            found["mrr"] = (1 / (1 + (above + level).double() / 2)).mean()
        return group.gather({name: float(score) for name, score in found.items()})[0]


def _curve_areas(scores: Tensor, true: Tensor) -> tuple[Tensor, Tensor]:
    """The area under the ROC curve, and the average precision. Equal scores are one step of either curve."""
    scores, order = scores.sort(descending=True)
    ends = torch.unique_consecutive(scores, return_counts=True)[1].cumsum(0)
    found = true[order].cumsum(0)[ends - 1]
    recall, alarms = (torch.cat([found.new_zeros(1), part / part[-1]]) for part in (found, ends - found))
    return torch.trapezoid(recall, alarms), recall.diff() @ (found / ends)
