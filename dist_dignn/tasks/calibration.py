"""Platt's scaling: a gain and a shift for each class, so that probabilities hold on the validation nodes."""

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import BaseModel
from scipy.optimize import minimize
from torch import Tensor

from dist_dignn.distributed import Group

GAINS = (0.01, 100)
LARGEST_SHIFT = 100


class Calibration(BaseModel):
    gain: float
    shifts: list[float]
    predicts: bool
    """Whether the predicted class and the metrics follow it too, and not only the written probabilities."""

    def __call__(self, logits: Tensor) -> Tensor:
        return self.gain * logits + logits.new_tensor(self.shifts)


def fit_calibration(
    outputs: Tensor, labels: Tensor, group: Group, *, shifted: bool, predicts: bool
) -> Calibration | None:
    """Nothing if no worker has a node. Each class's labels are softened by one node, so that the gain stays finite."""
    logits = outputs.double()
    classes = outputs.shape[1]
    exclusive = labels.dim() == 1
    wanted = (F.one_hot(labels.long(), classes) if exclusive else labels).double()
    counted = wanted >= 0
    wanted = wanted.clamp(min=0)
    sizes = group.sum(wanted.sum(0))
    nodes = float(group.sum(torch.tensor(len(labels))))
    if not nodes:
        return None
    if exclusive:
        doubt = (wanted @ (1 / (sizes + 2)))[:, None]
        wanted = wanted * (1 - doubt) + (1 - wanted) * doubt / (classes - 1)
    else:
        wanted = torch.where(wanted > 0, 1 - 1 / (sizes + 2), 1 / (nodes - sizes + 2))

    def loss_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        z = point[0] * logits + torch.from_numpy(point[1:])
        total, chances = (
            (z.logsumexp(1).sum(), z.softmax(1)) if exclusive else (F.softplus(z)[counted].sum(), z.sigmoid())
        )
        errors = (chances - wanted) * counted
        sums = torch.cat([torch.stack([total - (wanted * z)[counted].sum(), (errors * logits).sum()]), errors.sum(0)])
        found = group.sum(sums).numpy() / nodes
        return found[0], found[1:]

    bounds = [GAINS, *[(-LARGEST_SHIFT * shifted, LARGEST_SHIFT * shifted)] * classes]
    options = {"ftol": 1e-14, "gtol": 1e-10, "maxiter": 200}
    gain, *shifts = minimize(loss_and_gradient, np.eye(1, 1 + classes)[0], jac=True, bounds=bounds, options=options).x
    return Calibration(gain=gain, shifts=shifts, predicts=predicts)
