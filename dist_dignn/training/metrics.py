"""Scores over the nodes of all workers. Each is exact, and the same however the nodes are shared."""

from collections.abc import Iterable

import torch
from torch import Tensor

from dist_dignn.data.info import GraphInfo
from dist_dignn.parallel import Group

RANKED = ("roc_auc", "pr_auc")
YES = ("1", "true", "t", "yes", "y", "positive")


def positive_class(graph: GraphInfo) -> int | None:
    """Of two classes, the one that PR-AUC is about: the one that says yes, or else the rarer."""
    if graph.task != "classification" or len(graph.classes) != 2:
        return None
    no = {"0", "-1", "false", "f", "no", "n", "negative"}
    for place, name in enumerate(graph.classes):
        if name.lower() in YES and graph.classes[1 - place].lower() in no:
            return place
    return int(graph.class_sizes[1] <= graph.class_sizes[0])


class Scorer:
    """Takes one set of nodes in pieces. Only the ranking metrics keep anything for each node."""

    def __init__(self, graph: GraphInfo, metrics: Iterable[str], device: torch.device, classes: int = 0) -> None:
        """``classes`` is their number in the labels, if that is more than the model of ``graph`` knows."""
        self._task, self._metrics, self._positive = graph.task, list(metrics), positive_class(graph)
        self._classes = max(graph.outputs, classes)
        self._sums = torch.zeros(4 + 3 * self._classes, dtype=torch.float64, device=device)
        self._kept: list[tuple[Tensor, Tensor]] = []

    def add(self, answers: Tensor, labels: Tensor, loss: Tensor | None = None) -> None:
        sums, classes = self._sums, self._classes
        sums[0] += len(labels)
        sums[1] += 0 if loss is None else loss.double().sum()
        if self._task == "regression":
            errors = answers[:, 0] - labels
            sums[2:5] += torch.stack([errors.square().sum(), errors.abs().sum(), labels.sum()])
            self._keep(labels[:, None], labels[:, None], "r2" in self._metrics)
            return
        answers = torch.nn.functional.pad(answers, (0, classes - answers.shape[1]))
        if self._task == "multilabel":
            said, true = answers > 0.5, labels.bool()
            sums[2] += (said == true).all(1).sum()
            sums[4:] += torch.cat([(said & true).sum(0), said.sum(0), true.sum(0)])
        else:
            said, true = answers.argmax(1), labels.long()
            sums[2] += (said == true).sum()
            sums[4:] += torch.cat(
                [torch.bincount(some, minlength=classes) for some in (true[said == true], said, true)]
            )
        if any(name in RANKED for name in self._metrics):
            true = true if true.dim() == 2 else true[:, None] == torch.arange(classes, device=true.device)
            columns = slice(None) if self._positive is None else slice(self._positive, self._positive + 1)
            self._keep(answers[:, columns], true[:, columns], True)

    def _keep(self, scores: Tensor, true: Tensor, needed: bool) -> None:
        if needed:
            self._kept.append((scores.clone(), true.clone()))

    def finish(self, group: Group) -> dict[str, float]:
        """The metrics that are defined for these nodes, and their mean ``loss``. Every worker must call it."""
        sums = group.sum(self._sums)
        nodes, loss, first, second = group.readback.now(sums[:4])
        if not nodes:
            return {}
        if self._task == "regression":
            scores = {"rmse": (first / nodes) ** 0.5, "mae": second / nodes}
            # Around the mean itself, since the sum of squares cancels for amounts such as timestamps.
            spread = sum(((amounts - sums[4] / nodes).square().sum() for amounts, _ in self._kept), sums.new_zeros(()))
            if "r2" in self._metrics and (total := float(group.sum(spread))):
                scores["r2"] = 1 - first / total
        else:
            right, said, true = sums[4:].view(3, -1)
            seen = said + true > 0
            scores = {"accuracy": first / nodes, "micro_f1": float(2 * right.sum() / (said + true).sum().clamp(min=1))}
            scores["macro_f1"] = float((2 * right / (said + true))[seen].sum() / seen.sum().clamp(min=1))
            if any(name in RANKED for name in self._metrics):
                scores |= self._areas(group)
        return {name: scores[name] for name in self._metrics if name in scores} | {"loss": loss / nodes}

    def _areas(self, group: Group) -> dict[str, float]:
        """One class against the rest, averaged. A class's nodes are ranked on one worker, and workers take turns."""
        totals, columns = self._sums.new_zeros(3), self._classes if self._positive is None else 1
        for column in range(columns):
            pairs = [torch.stack([scores[:, column], true[:, column]], 1) for scores, true in self._kept]
            mine = torch.cat([totals.new_zeros(0, 2), *pairs])
            owner = column % group.size
            scores, true = group.route(mine, [len(mine) * (rank == owner) for rank in range(group.size)])[0].T
            if 0 < true.sum() < len(true):
                totals += torch.stack([*_curve_areas(scores, true), totals.new_ones(())])
        roc, pr, count = group.sum(totals).tolist()
        return {"roc_auc": roc / count, "pr_auc": pr / count} if count else {}


def _curve_areas(scores: Tensor, true: Tensor) -> tuple[Tensor, Tensor]:
    """The area under the ROC curve, and the average precision. Equal scores are one step of either curve."""
    scores, order = scores.sort(descending=True)
    ends = torch.unique_consecutive(scores, return_counts=True)[1].cumsum(0)
    found = true[order].cumsum(0)[ends - 1]
    recall, alarms = (torch.cat([found.new_zeros(1), part / part[-1]]) for part in (found, ends - found))
    return torch.trapezoid(recall, alarms), recall.diff() @ (found / ends)
