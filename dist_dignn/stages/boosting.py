"""``boosting``: gradient-boosted trees on the features, and for nodes on their ``neighborhood``.

Trees find the thresholds in numeric columns that a network learns slowly, and the solves give them any range. They read
no label when they predict, so they work on a graph that shares no node with the training graph.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
import xxhash
from torch import Tensor

from dist_dignn.config import Plan
from dist_dignn.graph.info import GraphInfo
from dist_dignn.kernels import Kernels, select_kernels
from dist_dignn.nn.linear import multiply_with_gradients
from dist_dignn.stages.forest import Forest, take_sizes
from dist_dignn.stages.neighborhood import coarsened, neighborhood
from dist_dignn.stages.projection import chunks_with, fit_projection, in_float64
from dist_dignn.stages.stage import Stage, View

MAX_NUMBERS = 2**24
"""The trees are fitted on a sample of the training examples that has about so many."""
MAX_ROWS = 2**17
"""Or so many rows, where there is no neighborhood."""
KEYS = 2**62
GRID = math.pi * 2**-25
"""The columns are rounded to its multiples. It is irrational, so that no mean of simple numbers lies between two."""

Piece = tuple[slice | Tensor, Tensor]


class Boosting(Stage):
    """A tree turns the least difference at a threshold into a large one.

    So the columns are computed in float64 and then rounded, which makes them the same for any order of the nodes and
    any number of workers. The first worker fits the trees.
    """

    needs = frozenset()
    reads_labels = False
    joins_late = True
    outlasts_a_graph = True
    projection: Tensor

    def __init__(self, features: int, outputs: int, settings: Plan) -> None:
        super().__init__(features, outputs, settings)
        self._backend = settings.backend
        self.register_buffer("projection", torch.zeros(features, 0))
        self.register_load_state_dict_pre_hook(take_sizes)
        self.forest = Forest(outputs)

    @property
    def _kernels(self) -> Kernels:
        return select_kernels(self._backend, self.projection.device)

    @classmethod
    def works_on_regions(cls, graph: GraphInfo) -> bool:
        return True

    def fit(self, view: View) -> None:
        self.fit_transform(view)

    def fit_transform(self, view: View) -> Tensor:
        self.projection = fit_projection(view, len(self.projection), self._kernels).float().to(self.projection)
        pieces = list(self._pieces(view))
        x, targets = _sample(view, pieces)
        if view.group.rank == 0:
            objective = view.objective
            x = x if view.batch is None else coarsened(x)
            self.forest.fit(x, targets, regression=objective.regression, one_class_each=objective.one_class_each)
        self.forest.share(view.group)
        self.forest.intercept += view.objective.weight_offsets(self.forest.intercept[None])
        return self._scores(view, pieces)

    def forward(self, view: View) -> Tensor:
        return self._scores(view, self._pieces(view))

    def _scores(self, view: View, pieces: Iterable[Piece]) -> Tensor:
        scores = self.forest.intercept.repeat(len(view.features), 1)
        for rows, columns in pieces:
            scores[rows] = self.forest(columns)
        return scores

    def _pieces(self, view: View) -> Iterator[Piece]:
        """Without a neighborhood, a few rows at a time."""
        if view.read is not None:
            yield view.read, _rounded(torch.cat([block[view.read] for block in self._blocks(view)], 1))
            return
        if view.asked is None:
            yield slice(None), self.columns(view)
            return
        for rows in chunks_with(view.asked):
            yield rows, self.columns(replace(view, make_features=partial(view.features.__getitem__, rows)))

    def columns(self, view: View) -> Tensor:
        """(rows, columns), what the trees read."""
        return torch.cat([_rounded(block) for block in self._blocks(view)], 1)

    def _blocks(self, view: View) -> Iterator[Tensor]:
        x = multiply_with_gradients(in_float64(view.features), self.projection.double(), self._kernels)
        return iter([x]) if view.batch is None else neighborhood(view.batch.graph, x)

    def linearized(
        self, real: View, typical: View, row: int, score_of: Callable[[Tensor], Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Each step of ``Forest.walk`` is credited to its column. The columns are linear along that way."""
        exact = torch.cat([block[row] for block in self._blocks(real)])
        start = self.columns(typical)[row].detach()
        end = _rounded(exact.detach())
        stepped, outputs = self.forest.walk(start, end)
        shares = torch.zeros_like(exact).index_add_(0, stepped, score_of(outputs).diff().double())
        slopes = shares / torch.where(end == start, 1, exact.detach() - start)
        return slopes @ exact, outputs[0]


def _rounded(block: Tensor) -> Tensor:
    return ((block / GRID).round() * GRID).float()


def _sample(view: View, pieces: list[Piece]) -> tuple[np.ndarray, np.ndarray]:
    """Send the training rows, or a sample, to the first worker. Returns their columns and targets, shuffled."""
    assert view.labels is not None
    group = view.group
    width = pieces[0][1].shape[1]
    rows = torch.cat([torch.cat([own, view.targets[some].float()], 1)[view.known[some]].cpu() for some, own in pieces])
    # A node is known by its key, and any other example by its values.
    keyed = view.batch is not None or view.asked is not None
    names = view.labels.keys[view.known, None].cpu() if keyed else rows.nan_to_num(torch.inf).abs()
    keys = torch.tensor([xxhash.xxh3_64_intdigest(name) % KEYS for name in names.numpy()], dtype=torch.int64)
    numbers = int(group.sum(torch.tensor(rows.numel())))
    most = MAX_NUMBERS if view.batch else max(MAX_NUMBERS, MAX_ROWS * rows.shape[1])
    chosen = keys < KEYS * most // max(numbers, most)
    counts = [int(chosen.sum())] + [0] * (group.size - 1)
    rows, keys = (group.route(each[chosen], counts)[0] for each in (rows, keys))
    x, targets = rows[keys.argsort()].split([width, view.targets.shape[1]], 1)
    return x.numpy(), targets.numpy()
