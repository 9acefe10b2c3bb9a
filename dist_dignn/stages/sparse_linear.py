"""``sparse_linear``: a logistic or linear regression with an L1 penalty, which keeps only a few of the features.

A forecast has hundreds of aggregates that are nearly alike. From a few thousand examples, a network and trees learn
some of their noise too, and lose to the best single aggregate.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from dist_dignn.config import Plan
from dist_dignn.graph.info import GraphInfo
from dist_dignn.kernels import Kernels, select_kernels
from dist_dignn.nn.linear import multiply_with_gradients
from dist_dignn.stages.forest import prior
from dist_dignn.stages.projection import fit_projection, in_float64
from dist_dignn.stages.sample import columns_of_examples, rounded, training_sample
from dist_dignn.stages.stage import Stage, View, linearized_one_vs_rest, one_vs_rest

LEAST_DEVIATION = 1e-4
"""Of a column whose mean square is 1. Below it, the column counts as constant."""
FREE_INTERCEPT = 30
"""liblinear penalizes the intercept too, unless its column is this large."""
TOL = 1e-3


class SparseLinear(Stage):
    """It reads only an example's own features. The first worker fits it."""

    needs = frozenset()
    reads_labels = False
    joins_late = True
    must_improve_metric = True
    weight: Tensor
    intercept: Tensor

    def __init__(self, features: int, outputs: int, settings: Plan) -> None:
        super().__init__(features, outputs, settings)
        self._backend = settings.backend
        self.register_buffer("weight", torch.zeros(features, outputs))
        self.register_buffer("intercept", torch.zeros(outputs))

    @property
    def _kernels(self) -> Kernels:
        return select_kernels(self._backend, self.weight.device)

    @classmethod
    def works_on_regions(cls, graph: GraphInfo) -> bool:
        return True

    def fit(self, view: View) -> None:
        projection = fit_projection(replace(view, batch=None), len(self.weight), self._kernels).float().double()

        def columns(some: View) -> Tensor:
            return rounded(multiply_with_gradients(in_float64(some.features), projection, self._kernels))

        x, targets = training_sample(view, list(columns_of_examples(view, columns)))
        fitted = np.zeros((x.shape[1] + 1, targets.shape[1]))
        if view.group.rank == 0:
            fitted = np.stack([_fitted(x, labels, view.objective.regression) for labels in targets.T], 1)
        shared = view.sum(torch.from_numpy(fitted).to(projection))
        self.weight.copy_(projection @ shared[:-1])
        self.intercept.copy_(shared[-1])

    def forward(self, view: View) -> Tensor:
        return one_vs_rest(view.objective, self._sums(view))

    def linearized(
        self, real: View, typical: View, row: int, score_of: Callable[[Tensor], Tensor]
    ) -> tuple[Tensor, Tensor]:
        end, start = (self._sums(view)[row] for view in (real, typical))
        return linearized_one_vs_rest(real.objective, score_of, start, end)

    def _sums(self, view: View) -> Tensor:
        return multiply_with_gradients(view.features, self.weight, self._kernels) + self.intercept


def _fitted(x: np.ndarray, labels: np.ndarray, regression: bool) -> np.ndarray:
    """The coefficients of the columns, and then the intercept. ``labels`` are NaN where none is known.

    The penalty is the universal threshold (Donoho and Johnstone, 1994): the largest correlation that so many columns of
    noise would have with the label. Cross-validation would choose too weak a one, where an entity has many examples.
    """
    from sklearn.linear_model import Lasso, LogisticRegression

    known = ~np.isnan(labels)
    x = x[known].astype(np.float64)
    labels = labels[known].astype(np.float64)
    rows, width = x.shape
    if not width or len(np.unique(labels)) < 2:
        return np.append(np.zeros(width), prior(labels[:, None], regression, one_class_each=False))
    means = x.mean(0)
    deviations = x.std(0)
    deviations[deviations <= LEAST_DEVIATION] = np.inf
    penalty = labels.std() * math.sqrt(2 * math.log(width + 1) / rows)
    if regression:
        model = Lasso(penalty, precompute=rows > width, tol=TOL, max_iter=10_000)
    else:
        options = {"solver": "liblinear", "intercept_scaling": FREE_INTERCEPT, "tol": TOL, "random_state": 0}
        model = LogisticRegression(C=1 / (penalty * rows), l1_ratio=1, max_iter=1000, **options)
    model.fit((x - means) / deviations, labels)
    coefficients = model.coef_.ravel() / deviations
    return np.append(coefficients, model.intercept_ - coefficients @ means)
