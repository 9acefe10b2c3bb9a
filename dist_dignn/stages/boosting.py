"""``boosting``: gradient-boosted trees on the features, and for nodes on their ``neighborhood``.

Trees find the thresholds in numeric columns that a network learns slowly, and the solves give them any range. They read
no label when they predict, so they work on a graph that shares no node with the training graph.
"""

from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor

from dist_dignn.config import Plan
from dist_dignn.graph.info import GraphInfo
from dist_dignn.kernels import Kernels, select_kernels
from dist_dignn.nn.linear import multiply_with_gradients
from dist_dignn.stages.forest import Forest, take_sizes
from dist_dignn.stages.neighborhood import coarsened, neighborhood
from dist_dignn.stages.projection import fit_projection, in_float64
from dist_dignn.stages.sample import Columns, columns_of_examples, rounded, training_sample
from dist_dignn.stages.stage import Stage, View


class Boosting(Stage):
    """A tree turns the least difference at a threshold into a large one.

    So the columns are computed in float64 and then rounded, which makes them the same for any order of the nodes and
    any number of workers. The first worker fits the trees.
    """

    needs = frozenset()
    reads_labels = False
    joins_late = True
    must_improve_metric = True
    warm_start = True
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
        x, targets = training_sample(view, pieces)
        if view.group.rank == 0:
            objective = view.objective
            x = x if view.batch is None else coarsened(x)
            self.forest.fit(x, targets, regression=objective.regression, one_class_each=objective.one_class_each)
        self.forest.share(view.group)
        self.forest.intercept += view.objective.weight_offsets(self.forest.intercept[None])
        return self._scores(view, pieces)

    def forward(self, view: View) -> Tensor:
        return self._scores(view, self._pieces(view))

    def _scores(self, view: View, pieces: Iterable[Columns]) -> Tensor:
        scores = self.forest.intercept.repeat(len(view.features), 1)
        for rows, columns in pieces:
            scores[rows] = self.forest(columns)
        return scores

    def _pieces(self, view: View) -> Iterable[Columns]:
        if (rows := view.requested) is None:
            return columns_of_examples(view, self.columns)
        return [Columns(rows, rounded(torch.cat([block[rows] for block in self._blocks(view)], 1)))]

    def columns(self, view: View) -> Tensor:
        """(rows, columns), what the trees read."""
        return torch.cat([rounded(block) for block in self._blocks(view)], 1)

    def _blocks(self, view: View) -> Iterator[Tensor]:
        x = multiply_with_gradients(in_float64(view.features), self.projection.double(), self._kernels)
        return iter([x]) if view.batch is None else neighborhood(view.batch.graph, x)

    def linearized(
        self, real: View, typical: View, row: int, score_of: Callable[[Tensor], Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Each step of ``Forest.walk`` is credited to its column. The columns are linear along that way."""
        exact = torch.cat([block[row] for block in self._blocks(real)])
        start = self.columns(typical)[row].detach()
        end = rounded(exact.detach())
        stepped, outputs = self.forest.walk(start, end)
        shares = torch.zeros_like(exact).index_add_(0, stepped, score_of(outputs).diff().double())
        slopes = shares / torch.where(end == start, 1, exact.detach() - start)
        return slopes @ exact, outputs[0]
