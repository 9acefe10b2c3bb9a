"""A few columns that stand for any number of features. Only the training rows have a say in them."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import torch
import torch.nn.functional as F
from torch import Tensor

from dist_dignn.kernels import Kernels
from dist_dignn.loaders.batch import Features
from dist_dignn.nn.linear import multiply, multiply_transposed
from dist_dignn.stages.stage import View

MAX_FEATURES = 64
"""So many are all kept."""
MAX_ALONE = 512
"""The same for examples that have no neighborhood, each column of which would give seven."""
SELECTED = 24
COMPONENTS = 24
DENSE = 0.5
"""The share of the rows in which a numeric feature is not zero."""
POWER_STEPS = 4
ROWS_AT_ONCE = 2**15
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
    selection = rows.selection(SELECTED, MAX_FEATURES) if view.batch else rows.selection(MAX_ALONE, MAX_ALONE)
    projection = torch.cat([rows.normalized(selection), rows.normalized(rows.singular_vectors(), LEAST_SIZE)], 1)
    return projection if view.batch else projection[:, projection.any(0)].contiguous()


def chunks_with(marked: Tensor) -> list[slice]:
    """Runs of rows that hold all the ``marked`` ones, so that no product is made for all rows at once."""
    runs = (slice(first, first + ROWS_AT_ONCE) for first in range(0, len(marked), ROWS_AT_ONCE))
    return [run for run in runs if marked[run].any()] or [slice(0, 0)]


class _TrainingRows:
    def __init__(self, view: View, features: int, kernels: Kernels) -> None:
        self._view = view
        self._features = features
        self._kernels = kernels
        self._chunks = [(in_float64(view.features[rows]), rows) for rows in chunks_with(view.known)]
        self._known = view.known[:, None].double()
        self._count = view.sum(self._known.sum())

    def _mean(self, term: Callable[[Features, slice], Tensor]) -> Tensor:
        """A sum over the training rows of all workers, divided by their number."""
        return self._view.sum(reduce(torch.add, (term(x, rows) for x, rows in self._chunks))) / self._count

    def _times(self, x: Features, rows: slice, basis: Tensor) -> Tensor:
        return self._known[rows] * multiply(x, basis, self._kernels)

    def normalized(self, basis: Tensor, least: float = 0) -> Tensor:
        sizes = self._mean(lambda x, rows: self._times(x, rows, basis).square().sum(0)).sqrt()
        return torch.where(sizes > least * sizes.max(), basis / sizes, 0)

    def _means_of(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        """(features,), the mean of a function that keeps zeros."""

        def term(x: Features, rows: slice) -> Tensor:
            mapped = function(x) if isinstance(x, Tensor) else replace(x, values=function(x.values))
            return multiply_transposed(mapped, self._known[rows], self._kernels)

        return self._mean(term)[:, 0]

    def selection(self, least: int, most: int) -> Tensor:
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
        chosen = ranks[: min(max(int(numeric.sum()), least), most)]
        return F.one_hot(chosen, self._features).T.double().contiguous()

    def _explained_variances(self, means: Tensor) -> Tensor:
        """(features,), the most that one target explains of each."""
        targets = (self._view.targets.double() - self._view.mean_targets()).nan_to_num()
        offsets, squares = self._view.sum(torch.stack([targets.sum(0), targets.square().sum(0)])) / self._count
        products = self._mean(lambda x, rows: multiply_transposed(x, targets[rows], self._kernels))
        covariances = products - means[:, None] * offsets
        return torch.where(squares > 0, covariances.square() / squares, 0).amax(1)

    def singular_vectors(self) -> Tensor:
        """By subspace iteration."""
        basis = torch.randn(self._features, COMPONENTS, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
        device = self._known.device
        for _ in range(POWER_STEPS):
            basis = torch.linalg.qr(self._image(basis.to(device)).cpu()).Q.contiguous()
        return basis.to(device)

    def _image(self, basis: Tensor) -> Tensor:
        return self._mean(lambda x, rows: multiply_transposed(x, self._times(x, rows, basis), self._kernels))
