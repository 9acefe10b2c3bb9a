"""A few columns that stand for any number of features. Only the training rows have a say in them."""

from collections.abc import Callable
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from dist_dignn.kernels import Kernels
from dist_dignn.loaders.batch import Features
from dist_dignn.nn.linear import multiply, multiply_transposed
from dist_dignn.stages.stage import View

MAX_FEATURES = 64
"""So many are all kept."""
SELECTED = 24
COMPONENTS = 24
DENSE = 0.5
"""The share of the rows in which a numeric feature is not zero."""
POWER_STEPS = 4
LEAST_SIZE = 1e-5
"""Of the largest component. A smaller one is rounding, where the features have a lower rank."""


def in_float64(x: Features) -> Features:
    return x.double() if isinstance(x, Tensor) else replace(x, values=x.values.double())


def fit_projection(view: View, features: int, kernels: Kernels) -> Tensor:
    """(features, columns), which gives columns with a mean square of 1.

    Of many features, it takes the numeric ones, whose effect need not show in a correlation; then those that correlate
    most with a target, up to ``SELECTED``; and the leading singular vectors.
    """
    rows = _TrainingRows(view, features, kernels)
    if features <= MAX_FEATURES:
        return rows.normalized(torch.eye(features, dtype=torch.float64, device=view.known.device))
    return torch.cat([rows.normalized(rows.selection()), rows.normalized(rows.singular_vectors(), LEAST_SIZE)], 1)


class _TrainingRows:
    def __init__(self, view: View, features: int, kernels: Kernels) -> None:
        self._view = view
        self._features = features
        self._kernels = kernels
        self._x = in_float64(view.features)
        self._known = view.known[:, None].double()
        self._count = view.sum(self._known.sum())

    def _times(self, basis: Tensor) -> Tensor:
        return self._known * multiply(self._x, basis, self._kernels)

    def _means(self, x: Features, factors: Tensor) -> Tensor:
        """``xᵀ factors`` over the rows of all workers, divided by their number."""
        return self._view.sum(multiply_transposed(x, factors, self._kernels)) / self._count

    def normalized(self, basis: Tensor, least: float = 0) -> Tensor:
        sizes = (self._view.sum(self._times(basis).square().sum(0)) / self._count).sqrt()
        return torch.where(sizes > least * sizes.max(), basis / sizes, 0)

    def _means_of(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        """(features,), the mean of a function that keeps zeros."""
        x = self._x
        mapped = function(x) if isinstance(x, Tensor) else replace(x, values=function(x.values))
        return self._means(mapped, self._known)[:, 0]

    def selection(self) -> Tensor:
        means = self._means_of(torch.clone)
        mean_squares = self._means_of(torch.square)
        density = self._means_of(lambda values: (values != 0).double())
        variances = mean_squares - means.square()
        # The two sides are equal for an indicator, whose nonzero values are all the same.
        numeric = (density > DENSE) & (density * mean_squares > (1 + LEAST_SIZE) * means.square())
        explained = self._explained_variances(means)
        correlations = torch.where(variances > LEAST_SIZE**2 * mean_squares, explained / variances, 0)
        # Rounded, so that equal features tie on any number of workers.
        ranks = (correlations.float().double() + numeric).argsort(descending=True, stable=True)
        chosen = ranks[: min(max(int(numeric.sum()), SELECTED), MAX_FEATURES)]
        return F.one_hot(chosen, self._features).T.double().contiguous()

    def _explained_variances(self, means: Tensor) -> Tensor:
        """(features,), the most that one target explains of each."""
        targets = (self._view.targets.double() - self._view.mean_targets()).nan_to_num()
        offsets, squares = self._view.sum(torch.stack([targets.sum(0), targets.square().sum(0)])) / self._count
        covariances = self._means(self._x, targets) - means[:, None] * offsets
        return torch.where(squares > 0, covariances.square() / squares, 0).amax(1)

    def singular_vectors(self) -> Tensor:
        """By subspace iteration."""
        basis = torch.randn(self._features, COMPONENTS, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
        device = self._known.device
        for _ in range(POWER_STEPS):
            image = self._means(self._x, self._times(basis.to(device)))
            basis = torch.linalg.qr(image.cpu()).Q.contiguous()
        return basis.to(device)
