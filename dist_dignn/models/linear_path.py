"""The linear path: ridge regression of the training labels on the rows of ``D^-½ (A + I)`` beside the features.

It has one exact optimum, where a network on the same rows must be stopped before it overfits. The two err differently,
so their mean is better than either.
"""

import warnings

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dist_dignn.distributed import Group
from dist_dignn.errors import ConvergenceWarning
from dist_dignn.graph.block import TRAIN
from dist_dignn.loaders.batch import Batch
from dist_dignn.loaders.worker_data import WorkerData
from dist_dignn.nn.linear import multiply, multiply_transposed
from dist_dignn.solvers.conjugate_gradient import conjugate_gradient

PENALTY = 1.0
"""Against rows of A whose squared norm is about 1."""
TO_LOGITS = 3
MAX_STEPS = 1000


class LinearPath(nn.Module):
    """Each node's logits by ridge regression. They are solved for, not trained, and count only in evaluation."""

    table: Tensor

    def __init__(self, rows: int, outputs: int, share: float) -> None:
        super().__init__()
        self.share = share
        self.register_buffer("table", torch.zeros(rows, outputs))

    def forward(self, outputs: Tensor, rows: slice | Tensor) -> Tensor:
        return outputs.lerp(self.table[rows], self.share)


class _DualSystem:
    """``Φ Φᵀ + PENALTY · I`` on the training nodes, where Φ has a row for each node."""

    def __init__(self, batch: Batch, training: Tensor, feature_weight: float) -> None:
        self._batch = batch
        self._training = training
        self.sharing = Group()
        self._gain = batch.neighbor_scale[:, None]
        self._own = batch.self_loop_scale[:, None]
        self.mass = torch.full_like(batch.neighbor_scale, PENALTY)
        values = batch.features if isinstance(batch.features, Tensor) else batch.features.values[:, None]
        squares = float(self.dots(values, values).sum())
        nodes = int(batch.group.sum(torch.tensor(len(batch.ids))))
        self._scale = feature_weight * nodes / squares if squares else 0

    def similar(self, v: Tensor) -> Tensor:
        """``Φ Φᵀ v``."""
        graph = self._batch.graph
        x = self._batch.features
        by_node = graph.multiply_transposed(self._gain * v) + self._own * v
        by_feature = multiply(x, graph.halo.group.sum(multiply_transposed(x, v, graph.kernels)), graph.kernels)
        return self._gain * graph.multiply(by_node) + self._own * by_node + self._scale * by_feature

    def apply(self, z: Tensor) -> Tensor:
        return self._training * self.similar(z) + PENALTY * z

    def precondition(self, x: Tensor) -> Tensor:
        return x / PENALTY

    def dots(self, a: Tensor, b: Tensor) -> Tensor:
        return self._batch.group.sum(self._batch.graph.kernels.column_sums(a, b)[1])


def ridge_logits(data: WorkerData, split: int, classes: int, feature_weight: float) -> Tensor:
    """For this worker's nodes. The features are scaled to a mean squared norm of ``feature_weight``."""
    training = (data.roles[:, split] == TRAIN)[:, None].to(data.whole.graph.degree.dtype)
    wanted = training * F.one_hot(data.labels.long().clamp(min=0), classes)
    sizes = data.whole.group.sum(wanted.sum(0))
    shares = sizes / sizes.sum()
    system = _DualSystem(data.whole, training, feature_weight)
    tol = torch.finfo(wanted.dtype).eps ** 0.75
    solution = conjugate_gradient(system, wanted - training * shares, tol=tol, max_sweeps=MAX_STEPS)
    if solution.stats.sweeps >= MAX_STEPS:
        warnings.warn(
            f"The linear path stopped at a relative error of up to {solution.stats.error:.2g}. Lower linear_features.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return TO_LOGITS * (system.similar(solution.z) + shares)
