"""``linear_path``: ridge regression of the known labels on the features, and for nodes on the rows of ``D^-½ (A + I)``.

It has one exact optimum, where a network on the same rows must be stopped before it overfits. The two err differently,
so their mean is better than either.

The features' coefficients are kept. Those of the adjacency belong to one graph's nodes, so on any graph they are solved
for, from what the features leave of its known labels. On the training graph that gives the joint optimum again.
"""

import warnings
from collections.abc import Callable

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from dist_dignn.config import Plan
from dist_dignn.distributed import Group
from dist_dignn.distributed.frontier import Recording, Replay, rows_of_adjacency, tape_of
from dist_dignn.errors import ConvergenceWarning
from dist_dignn.graph.info import GraphInfo
from dist_dignn.kernels import select_kernels
from dist_dignn.loaders.batch import Batch
from dist_dignn.nn.linear import multiply, multiply_transposed, multiply_with_gradients
from dist_dignn.nn.ops.edges import product
from dist_dignn.solvers.conjugate_gradient import conjugate_gradient
from dist_dignn.stages.stage import Stage, View, mean_slope

PENALTY = 1.0
"""Against rows of A whose squared norm is about 1."""
MAX_STEPS = 1000
REGION_TOL = 1e-4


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

    @classmethod
    def works_on_regions(cls, graph: GraphInfo) -> bool:
        return True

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
        if view.batch is None:
            return view.objective.from_estimates(estimates)
        if isinstance(tape := tape_of(view.batch.graph), Replay):
            return view.objective.from_estimates(estimates + _on_region(view.batch, view.targets - estimates, tape))
        system = _DualSystem(view, 0, self._backend)
        dual = system.solve(view.targets - estimates)
        if isinstance(tape, Recording):
            tape.keep(system.by_node(dual))
            tape.keep(torch.cat([view.batch.neighbor_scale[:, None], view.batch.self_loop_scale[:, None], dual], 1))
        return view.objective.from_estimates(estimates + system.similar(dual))

    def linearized(
        self, real: View, typical: View, row: int, score_of: Callable[[Tensor], Tensor]
    ) -> tuple[Tensor, Tensor]:
        """An estimate is linear in the features, and in what typical features leave of each label."""
        kernels = select_kernels(self._backend, self.intercept.device)
        by_features = multiply_with_gradients(real.features, self.coefficients, kernels) + self.intercept
        usual = multiply_with_gradients(typical.features, self.coefficients, kernels).detach() + self.intercept

        def slope_to(end: Tensor) -> Tensor:
            return mean_slope(lambda some: score_of(real.objective.from_estimates(some)), usual[row], end)

        start = real.objective.from_estimates(usual[row, None])[0]
        if real.batch is None:
            return by_features[row] @ slope_to(by_features[row]), start
        system = _DualSystem(typical, 0, self._backend)
        own = torch.zeros_like(usual)
        own[row] = 1
        adjoint = system.solve(torch.where(real.targets.isnan(), 0, system.similar(own)))
        dual = system.solve(real.targets - by_features.detach())
        slope = slope_to(by_features[row] + system.similar(dual)[row])
        kept = (own - adjoint) * slope
        by_labels = real.by_label((adjoint * (real.targets - usual).nan_to_num()) @ slope)
        gain = real.batch.neighbor_scale[:, None]
        pairs = (kept, dual), (dual, kept)
        by_edges = sum((gain * a * product(real.batch.graph, system.by_node(b))).sum() for a, b in pairs)
        return (kept * by_features).sum() + by_labels + by_edges, start


def _on_region(batch: Batch, residuals: Tensor, replay: Replay) -> Tensor:
    """What the adjacency adds to the estimates, with the dual coefficients of all other nodes as they were stored."""
    rows = rows_of_adjacency(batch.graph)

    def design(adjacency: scipy.sparse.csr_array, scale: Tensor, self_loop: Tensor) -> scipy.sparse.csr_array:
        loops = scipy.sparse.diags_array(self_loop.double().numpy(), shape=adjacency.shape)
        return (scipy.sparse.diags_array(scale.double().numpy()) @ adjacency + loops).tocsr()

    by_node = replay.stored().read().double().numpy()
    stored = replay.stored().inside().double()
    of_others = by_node - design(rows - replay.added, stored[:, 0], stored[:, 1]).T @ stored[:, 2:].numpy()
    phi = design(rows, batch.neighbor_scale, batch.self_loop_scale)
    known = ~residuals.isnan().numpy()
    labelled = np.flatnonzero(known.any(1))
    system = _RegionSystem(phi[labelled], known[labelled])
    rhs = known[labelled] * (residuals.nan_to_num().numpy()[labelled] - phi[labelled] @ of_others)
    dual = (
        conjugate_gradient(system, torch.from_numpy(rhs), tol=REGION_TOL, max_sweeps=MAX_STEPS).z if len(rhs) else rhs
    )
    return torch.from_numpy(phi @ (of_others + phi[labelled].T @ np.asarray(dual))).to(residuals.dtype)


class _RegionSystem:
    """As ``_DualSystem``, on the rows ``phi`` of the labelled nodes of a region."""

    def __init__(self, phi: scipy.sparse.csr_array, known: np.ndarray) -> None:
        self._phi = phi
        self._transposed = phi.T
        self._known = known
        self.sharing = Group()
        self.mass = torch.full((len(known),), PENALTY, dtype=torch.float64)

    def apply(self, z: Tensor) -> Tensor:
        return torch.from_numpy(self._known * (self._phi @ (self._transposed @ z.numpy()))) + PENALTY * z

    def precondition(self, x: Tensor) -> Tensor:
        return x / PENALTY

    def dots(self, a: Tensor, b: Tensor) -> Tensor:
        return (a * b).sum(0)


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
            by_node = self.by_node(dual)
            result += batch.neighbor_scale[:, None] * batch.graph.multiply(by_node)
            result += batch.self_loop_scale[:, None] * by_node
        return result

    def by_node(self, dual: Tensor) -> Tensor:
        """The coefficients of the adjacency's columns, (nodes, outputs)."""
        batch = self._view.batch
        assert batch is not None
        from_neighbors = batch.graph.multiply_transposed(batch.neighbor_scale[:, None] * dual)
        return from_neighbors + batch.self_loop_scale[:, None] * dual

    def apply(self, z: Tensor) -> Tensor:
        return self._known * self.similar(z) + PENALTY * z

    def precondition(self, x: Tensor) -> Tensor:
        return x / PENALTY

    def dots(self, a: Tensor, b: Tensor) -> Tensor:
        return self._view.sum(self._kernels.column_sums(a, b)[1])
