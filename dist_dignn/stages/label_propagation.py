"""``label_propagation``: a linear model on the known labels, as the constrained problem spreads them.

As an input of the network they would count for little, since it soon knows the training nodes by their features.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from dist_dignn.config import Plan
from dist_dignn.graph.info import GraphInfo
from dist_dignn.kernels import counter_rng
from dist_dignn.nn.constrained import influence_on, propagate_labels
from dist_dignn.nn.local_solve import skip_solve
from dist_dignn.stages.stage import Stage, View, mean_slope

FOLDS = 10
GAIN = 5
"""On the propagated labels, so that the linear model needs few steps."""
STEPS = 300
MOMENTUM = 0.95
PENALTY = 1e-4


class LabelPropagation(Stage):
    """Propagation is out-of-fold: a node that has a label gets the solution in which its tenth of them was hidden."""

    prior: Tensor
    weight: Tensor

    def __init__(self, features: int, outputs: int, settings: Plan) -> None:
        super().__init__(features, outputs, settings)
        self.register_buffer("prior", torch.zeros(outputs))
        self.register_buffer("weight", torch.zeros(outputs + 1, outputs))

    @classmethod
    def works_on_regions(cls, graph: GraphInfo) -> bool:
        return graph.symmetric

    def fit(self, view: View) -> None:
        self.fit_transform(view)

    def fit_transform(self, view: View) -> Tensor:
        self.prior.copy_(view.mean_targets())
        inputs = self._propagated(view)
        self.weight.copy_(_fit_linear_model(inputs[view.known], view.targets[view.known], view))
        return inputs @ self.weight

    def forward(self, view: View) -> Tensor:
        return self._propagated(view) @ self.weight

    def linearized(
        self, real: View, typical: View, row: int, score_of: Callable[[Tensor], Tensor]
    ) -> tuple[Tensor, Tensor]:
        """The solution is linear in the labels, and zero without any."""
        assert real.batch is not None
        graph = real.batch.graph
        folds = _folds(real)
        held = real.known & ~(real.known[row] & (folds == folds[row]))
        targets = self._centered(real)
        factors = GAIN * self.weight[:-1]
        start = self.weight[-1]
        end = start + propagate_labels(graph, targets, held)[row] @ factors
        shares, by_edges = influence_on(row, graph, targets @ factors @ mean_slope(score_of, start, end), held)
        return real.by_label(shares) + by_edges, start

    def _centered(self, view: View) -> Tensor:
        return (view.targets - self.prior).nan_to_num()

    def _propagated(self, view: View) -> Tensor:
        """(nodes, outputs + 1), with a last column of ones."""
        assert view.batch is not None
        graph = view.batch.graph
        known = view.known
        targets = self._centered(view)
        folds = _folds(view)
        solution = propagate_labels(graph, targets, known)
        for fold in range(FOLDS):
            hidden = known & (folds == fold)
            if view.requested is not None and not hidden[view.requested].any() and skip_solve(graph):
                continue
            solution = torch.where(hidden[:, None], propagate_labels(graph, targets, known & ~hidden), solution)
        return F.pad(GAIN * solution, (0, 1), value=1)


def _folds(view: View) -> Tensor:
    assert view.labels is not None
    return counter_rng.row_keys(counter_rng.stream(0, "label folds"), view.labels.keys) % FOLDS


def _fit_linear_model(x: Tensor, targets: Tensor, view: View) -> Tensor:
    """A logistic or a linear regression on the rows of all workers, by gradient descent with momentum.

    The sum of the squares of x bounds the curvature, and so gives the rate.
    """
    count, squares = view.sum(torch.stack([x.new_full((), len(x)), x.square().sum()]))
    weight = x.new_zeros(x.shape[1], targets.shape[1])
    velocity = torch.zeros_like(weight)
    for _ in range(STEPS):
        errors = (view.objective.expected(x @ weight) - targets).nan_to_num()
        gradient = view.sum(x.T @ errors) + PENALTY * count * weight
        velocity = MOMENTUM * velocity + gradient
        weight -= 2 * velocity / squares
    return weight
