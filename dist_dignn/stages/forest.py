"""Gradient-boosted trees as tensors. scikit-learn fits them, and they are stored and evaluated without it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dist_dignn.distributed import Group
from dist_dignn.jit import cached_njit

RECIPE = {"max_depth": 4, "learning_rate": 0.1, "l2_regularization": 10.0, "max_features": 0.3, "random_state": 0}
MAX_ROUNDS = 500
MAX_TREES = 3000
"""A round has a tree for each output, so many outputs get fewer rounds."""
PATIENCE = 20
HELD_OUT = 8
"""One row in so many decides when to stop."""
LEAF = -1
LINKS = 4
ROWS_AT_ONCE = 64


@dataclass(frozen=True)
class _Tree:
    """``nodes`` are scikit-learn's records, with the root first."""

    nodes: np.ndarray
    output: int


class Forest(nn.Module):
    """The sum of many trees. Its buffers take the size of whatever is fitted or loaded.

    Attributes:
        links: (nodes, 4), each node's column (``LEAF`` for a leaf), its left child, its right child and its output.
        numbers: (nodes,), a leaf's value, or the threshold up to which a row goes left.
        roots: (trees,).
        intercept: (outputs,).
    """

    links: Tensor
    numbers: Tensor
    roots: Tensor
    intercept: Tensor

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.register_buffer("links", torch.zeros(0, LINKS, dtype=torch.int32))
        self.register_buffer("numbers", torch.zeros(0))
        self.register_buffer("roots", torch.zeros(0, dtype=torch.int32))
        self.register_buffer("intercept", torch.zeros(outputs))
        self.register_load_state_dict_pre_hook(take_sizes)

    def fit(self, x: np.ndarray, targets: np.ndarray, *, regression: bool, one_class_each: bool) -> None:
        """Fit on rows in a random order. A forest that is fitted again keeps its numbers of rounds.

        Args:
            x: (rows, columns), in float32.
            targets: (rows, outputs), as ``View.targets`` has them.
        """
        rounds = min(MAX_ROUNDS, -(-MAX_TREES // targets.shape[1]))
        intercept = prior(targets, regression, one_class_each)
        earlier_rounds = torch.bincount(self.links[self.roots.long(), 3].cpu(), minlength=targets.shape[1]).numpy()
        trees = []
        for outputs, labels in _problems(targets, one_class_each):
            known = ~np.isnan(labels)
            if len(np.unique(labels[known])) < 2:
                continue
            rows = x[known], labels[known]
            own_rounds = int(earlier_rounds[outputs].max()) or _best_rounds(*rows, rounds, regression)
            model = _boosted(*rows, own_rounds, regression)
            if len(outputs) == 2:  # One logit stands for the second class against the first.
                intercept[outputs[0]] = 0
                outputs = outputs[1:]
            intercept[outputs] = model._baseline_prediction[0]
            for predictors in model._predictors:
                trees += [_Tree(tree.nodes, output) for tree, output in zip(predictors, outputs, strict=True)]
        self.load_state_dict(_tensors(trees) | {"intercept": torch.from_numpy(intercept)})

    def share(self, group: Group) -> None:
        """Give every worker the forest of the first, which alone has fitted one."""
        shapes = group.gather({name: list(own.shape) for name, own in self.named_buffers()})[0]
        mine = {name: own.new_zeros(shapes[name]) if group.rank else own for name, own in self.named_buffers()}
        self.load_state_dict({name: group.sum(own) for name, own in mine.items()})

    def forward(self, x: Tensor) -> Tensor:
        """(rows, outputs), from (rows, columns) in float32. It is computed on the host."""
        sums = np.tile(self.intercept.double().cpu().numpy(), (len(x), 1))
        forest = self.links.cpu().numpy(), self.numbers.double().cpu().numpy(), self.roots.cpu().numpy()
        _add_leaves(x.contiguous().cpu().numpy(), *forest, sums)
        return torch.from_numpy(sums).to(self.intercept)

    def walk(self, start: Tensor, end: Tensor) -> tuple[Tensor, Tensor]:
        """Go from one row to another along a straight line, past one threshold at a time.

        Args:
            start: (columns,), in float32.
            end: The same.

        Returns:
            The column that each step changes, (steps,); and the outputs around the steps, (steps + 1, outputs).
        """
        splits = torch.stack([self.links[:, 0], self.numbers.double()], 1)[self.links[:, 0] != LEAF].unique(dim=0)
        columns = splits[:, 0].long()
        crossed = (start[columns] <= splits[:, 1]) != (end[columns] <= splits[:, 1])
        columns = columns[crossed]
        thresholds = splits[crossed, 1].float()
        rising = (end > start)[columns]
        beyond = torch.where(rising, thresholds.nextafter(end[columns]), thresholds)
        order = ((thresholds.double() - start[columns]) / (end - start)[columns]).argsort(stable=True)
        rows = start.repeat(len(order) + 1, 1)
        for step, index in enumerate(order.tolist(), 1):
            rows[step:, columns[index]] = beyond[index]
        return columns[order], self(rows)


def take_sizes(module: nn.Module, tensors: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """A hook that gives the module's own buffers the sizes of those that are about to be loaded."""
    for name, own in list(module.named_buffers(recurse=False)):
        setattr(module, name, own.new_empty(tensors[prefix + name].shape))


def prior(targets: np.ndarray, regression: bool, one_class_each: bool) -> np.ndarray:
    """The outputs for which no model can be fitted, such as a class that no training example has."""
    totals = np.nansum(targets, 0, dtype=np.float64)
    counts = np.sum(~np.isnan(targets), 0)
    if regression:
        return totals / counts.clip(1)
    shares = (totals + 0.5) / (counts + 1)
    return np.log(shares if one_class_each else shares / (1 - shares))


def _problems(targets: np.ndarray, one_class_each: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each model that is fitted, its outputs, and its label of each row."""
    if one_class_each:
        labels = targets.argmax(1)
        yield np.unique(labels), labels.astype(np.float64)
    else:
        yield from ((np.array([output]), labels) for output, labels in enumerate(targets.T))


def _estimator(regression: bool, **options: Any) -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    return (HistGradientBoostingRegressor if regression else HistGradientBoostingClassifier)(**RECIPE, **options)


def _boosted(x: np.ndarray, labels: np.ndarray, rounds: int, regression: bool) -> Any:
    return _estimator(regression, max_iter=rounds, early_stopping=False).fit(x, labels)


def _best_rounds(x: np.ndarray, labels: np.ndarray, most: int, regression: bool) -> int:
    """By a fit without some held-out rows."""
    held = np.arange(len(x)) % HELD_OUT == 1
    held[np.unique(labels, return_index=True)[1][: 0 if regression else None]] = False  # No class may be missing.
    if not held.any():
        return most
    trial = _estimator(regression, max_iter=most, early_stopping=True, n_iter_no_change=PATIENCE)
    trial.fit(x[~held], labels[~held], X_val=x[held], y_val=labels[held])
    return max(int(trial.validation_score_.argmax()), 1)


def _tensors(trees: list[_Tree]) -> dict[str, Tensor]:
    roots = np.cumsum([0, *(len(tree.nodes) for tree in trees)])
    links = np.zeros((roots[-1], LINKS), np.int32)
    numbers = np.zeros(roots[-1])
    for tree, root in zip(trees, roots, strict=False):
        nodes = tree.nodes
        own = slice(root, root + len(nodes))
        links[own, 0] = np.where(nodes["is_leaf"], LEAF, nodes["feature_idx"])
        links[own, 1] = root + nodes["left"]
        links[own, 2] = root + nodes["right"]
        links[own, 3] = tree.output
        numbers[own] = np.where(nodes["is_leaf"], nodes["value"], _rounded_down(nodes["num_threshold"]))
    arrays = {"links": links, "numbers": numbers, "roots": roots[:-1].astype(np.int32)}
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def _rounded_down(thresholds: np.ndarray) -> np.ndarray:
    """To float32, so that each parts the numbers of that type as it did."""
    nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)


@cached_njit(nogil=True)
def _add_leaves(x: np.ndarray, links: np.ndarray, numbers: np.ndarray, roots: np.ndarray, sums: np.ndarray) -> None:
    # A few rows pass through one tree after the other, so that both stay in the cache.
    for first in range(0, len(x), ROWS_AT_ONCE):
        for root in roots:
            for row in range(first, min(first + ROWS_AT_ONCE, len(x))):
                node = root
                while links[node, 0] != LEAF:
                    node = links[node, 1 + (x[row, links[node, 0]] > numbers[node])]
                sums[row, links[node, 3]] += numbers[node]
