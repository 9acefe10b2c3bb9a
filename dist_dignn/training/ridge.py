"""The linear path: ridge regression of the training labels on the rows of ``D^-½ (A + I)`` beside the features.

It has one exact optimum, where a network on the same rows must be stopped before it overfits. The two err differently,
so their mean is better than either.
"""

import math
import warnings
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dist_dignn.data.block import TRAIN
from dist_dignn.errors import ConvergenceWarning
from dist_dignn.nn.one_hop import own_edge
from dist_dignn.parallel import Group
from dist_dignn.training.worker_data import WorkerData

PENALTY = 1.0
"""Against rows of A whose squared norm is about 1."""
TO_LOGITS = 3
MOST_STEPS = 1000


def ridge_logits(data: WorkerData, split: int, classes: int, feature_weight: float) -> Tensor:
    """For this worker's nodes. The features are scaled to a mean squared norm of ``feature_weight``."""
    graph, group, x = data.whole.graph, data.whole.group, data.features
    assert data.whole.gain is not None
    gain, own = data.whole.gain[:, None], own_edge(data.whole)[:, None]
    training = (data.roles[:, split] == TRAIN)[:, None].to(gain.dtype)
    values = x if isinstance(x, np.ndarray) else x.data[None]
    sums = [np.einsum("ij,ij", values, values, dtype=np.float64), x.shape[0]]
    squares, nodes = group.sum(torch.tensor(sums, dtype=torch.float64)).tolist()
    scale = feature_weight * nodes / squares if squares else 0

    def similar(v: Tensor) -> Tensor:
        """``Φ Φᵀ v``, where Φ has a row for each node."""
        by_node = graph.multiply_transposed(gain * v) + own * v
        by_feature = group.sum(torch.from_numpy(np.ascontiguousarray(x.T @ v.cpu().numpy())))
        return gain * graph.multiply(by_node) + own * by_node + scale * torch.from_numpy(x @ by_feature.numpy()).to(v)

    wanted = training * F.one_hot(data.labels.long().clamp(min=0), classes)
    sizes = group.sum(wanted.sum(0))
    shares = sizes / sizes.sum()
    weights = _solve(lambda v: training * similar(v) + PENALTY * v, wanted - training * shares, group)
    return TO_LOGITS * (similar(weights) + shares)


def _solve(apply: Callable[[Tensor], Tensor], rhs: Tensor, group: Group) -> Tensor:
    """Conjugate gradients, for all columns as one system, to nearly the precision of the type."""

    def dot(a: Tensor, b: Tensor) -> float:
        return float(group.sum((a * b).sum(dtype=torch.float64)))

    solution, residual, direction = torch.zeros_like(rhs), rhs.clone(), rhs.clone()
    first = size = dot(rhs, rhs)
    for _ in range(MOST_STEPS):
        if not size > first * torch.finfo(rhs.dtype).eps ** 1.5:  # NaN too, which then shows in the outputs.
            return solution
        applied = apply(direction)
        step = size / dot(direction, applied)
        solution += step * direction
        residual -= step * applied
        size, before = dot(residual, residual), size
        direction = residual + size / before * direction
    warnings.warn(
        f"The linear path stopped at a relative residual of {math.sqrt(size / first):.2g}. Lower linear_features.",
        ConvergenceWarning,
        stacklevel=2,
    )
    return solution
