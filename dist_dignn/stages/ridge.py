"""``linear_path``: ridge regression of the known labels on the features, and for nodes on the rows of ``D^-½ (A + I)``.

It has one exact optimum, where a network on the same rows must be stopped before it overfits. The two err differently,
so their mean is better than either.

The features' coefficients are kept. Those of the adjacency belong to one graph's nodes, so on any graph they are solved
for, from what the features leave of its known labels. On the training graph that gives the joint optimum again.
"""

import warnings

import torch
from torch import Tensor

from dist_dignn.config import Plan
from dist_dignn.distributed import Group
from dist_dignn.errors import ConvergenceWarning
from dist_dignn.kernels import select_kernels
from dist_dignn.nn.linear import multiply, multiply_transposed
from dist_dignn.solvers.conjugate_gradient import conjugate_gradient
from dist_dignn.stages.stage import Stage, View

PENALTY = 1.0
"""Against rows of A whose squared norm is about 1."""
MAX_STEPS = 1000


class Ridge(Stage):
    """The features are scaled to a mean squared norm of ``linear_features``."""

    needs = frozenset()
    intercept: Tensor
    coefficients: Tensor

    def __init__(self, features: int, outputs: int, settings: Plan) -> None:
        super().__init__(features, outputs, settings)
        self.share = settings.linear_path
        self._feature_weight = settings.linear_features
        self._backend = settings.backend
        self.register_buffer("intercept", torch.zeros(outputs))
        self.register_buffer("coefficients", torch.zeros(features, outputs))

    def fit(self, view: View) -> None:
        self.fit_transform(view)

    def fit_transform(self, view: View) -> Tensor:
        values = view.features if isinstance(view.features, Tensor) else view.features.values
        squares = float(view.sum(values.double().square().sum()))
        rows = int(view.sum(torch.tensor(len(view.features))))
        system = _DualSystem(view, self._feature_weight * rows / squares if squares else 0, self._backend)
        self.intercept.copy_(view.mean_targets())
        dual = system.solve(view.targets - self.intercept)
        self.coefficients.copy_(system.coefficients(dual))
        return view.objective.from_estimates(system.similar(dual) + self.intercept)

    def forward(self, view: View) -> Tensor:
        kernels = select_kernels(self._backend, self.intercept.device)
        estimates = multiply(view.features, self.coefficients, kernels) + self.intercept
        if view.batch is not None:
            system = _DualSystem(view, 0, self._backend)
            estimates += system.similar(system.solve(view.targets - estimates))
        return view.objective.from_estimates(estimates)


class _DualSystem:
    """``Φ Φᵀ + PENALTY · I`` on the known labels. Φ has the adjacency's columns, and the features times ``√scale``."""

    def __init__(self, view: View, scale: float, backend: str) -> None:
        self._view = view
        self._scale = scale
        self._known = (~view.targets.isnan()).to(view.dtype)
        self._kernels = select_kernels(backend, self._known.device)
        self.sharing = Group()
        self.mass = self._known.new_full((len(self._known),), PENALTY)

    def solve(self, residuals: Tensor) -> Tensor:
        """The dual coefficients, (rows, outputs). ``residuals`` are NaN where no label is known."""
        tol = torch.finfo(residuals.dtype).eps ** 0.75
        solution = conjugate_gradient(self, residuals.nan_to_num(), tol=tol, max_sweeps=MAX_STEPS)
        if solution.stats.sweeps >= MAX_STEPS:
            text = f"The linear path stopped at a relative error of up to {solution.stats.error:.2g}."
            warnings.warn(f"{text} Lower linear_features.", ConvergenceWarning, stacklevel=2)
        return solution.z

    def coefficients(self, dual: Tensor) -> Tensor:
        """The features' own, (features, outputs)."""
        return self._scale * self._view.sum(multiply_transposed(self._view.features, dual, self._kernels))

    def similar(self, dual: Tensor) -> Tensor:
        """``Φ Φᵀ dual``."""
        result = torch.zeros_like(dual)
        if self._scale:
            result += multiply(self._view.features, self.coefficients(dual), self._kernels)
        if (batch := self._view.batch) is not None:
            gain = batch.neighbor_scale[:, None]
            own = batch.self_loop_scale[:, None]
            by_node = batch.graph.multiply_transposed(gain * dual) + own * dual
            result += gain * batch.graph.multiply(by_node) + own * by_node
        return result

    def apply(self, z: Tensor) -> Tensor:
        return self._known * self.similar(z) + PENALTY * z

    def precondition(self, x: Tensor) -> Tensor:
        return x / PENALTY

    def dots(self, a: Tensor, b: Tensor) -> Tensor:
        return self._view.sum(self._kernels.column_sums(a, b)[1])
