"""Temperature scaling, or for binary targets Platt scaling. scikit-learn fits both, on the validation set."""

import warnings

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from dist_dignn.distributed import Group

MIN_GAIN = 0.01
MAX_GAIN = 100
"""The bounds on the inverse temperature. It stays positive, so that calibration never changes a ranking."""


class Calibration(BaseModel):
    """``gain · logits + shifts``."""

    gain: float
    shifts: list[float]
    predicts: bool
    """Whether the predicted class and the metrics follow it too, and not only the written probabilities."""

    def __call__(self, logits: Tensor) -> Tensor:
        return self.gain * logits + logits.new_tensor(self.shifts)


def fit_calibration(
    outputs: Tensor, labels: Tensor, group: Group, *, offsets: Tensor, shifted: bool, predicts: bool
) -> Calibration | None:
    """Fit on the examples of all workers. It returns nothing if there are none.

    As in Platt's method, each class's labels are softened by one example, so that the gain stays finite.

    Args:
        outputs: (examples, classes), this worker's logits.
        labels: (examples,) class indices; or (examples, classes) of 0 and 1, with −1 for a gap.
        offsets: (classes,), what class weights have added to the logits. It is taken off first.
        shifted: Whether to fit an intercept too, for two classes or several labels.
    """
    classes = outputs.shape[1]
    mine = torch.cat([outputs.double() - offsets, labels.double().reshape(len(labels), labels.shape[1:].numel())], 1)
    rows = group.route(mine, [len(mine)] + [0] * (group.size - 1))[0].numpy()
    fitted = None
    if len(rows):
        logits, targets = np.split(rows, [classes], 1)
        if labels.dim() == 2:
            fitted = _platt(logits, targets, shifted)
        elif classes == 2:
            gain, (shift,) = _platt(logits[:, 1:] - logits[:, :1], targets, shifted)
            fitted = gain, [0.0, shift]
        else:
            fitted = _inverse_temperature(logits, targets[:, 0].astype(int)), [0.0] * classes
    if (fitted := group.gather(fitted)[0]) is None:
        return None
    gain, shifts = fitted
    return Calibration(gain=gain, shifts=(np.array(shifts) - gain * offsets.numpy()).tolist(), predicts=predicts)


def _platt(logits: np.ndarray, targets: np.ndarray, shifted: bool) -> tuple[float, list[float]]:
    """One gain for all columns of binary ``targets``, and an intercept for each."""
    import scipy.sparse
    from sklearn.linear_model import LogisticRegression

    positives = (targets > 0).sum(0)
    negatives = (targets == 0).sum(0)
    softened = np.where(targets > 0, 1 - 1 / (positives + 2), 1 / (negatives + 2))
    rows, columns = np.nonzero(targets >= 0)
    if not len(rows):
        return 1.0, [0.0] * targets.shape[1]
    x = scipy.sparse.csr_array(logits[rows, columns][:, None])
    if shifted:
        x = scipy.sparse.hstack([x, scipy.sparse.eye_array(targets.shape[1], format="csr")[columns]], "csr")
    weights = np.concatenate([1 - softened[rows, columns], softened[rows, columns]])
    regression = LogisticRegression(C=1e8, fit_intercept=False, solver="newton-cg", tol=1e-10, max_iter=200)
    with warnings.catch_warnings(action="ignore"):  # Its line search complains once only rounding is left.
        regression.fit(scipy.sparse.vstack([x, x]), np.repeat([0, 1], len(rows)), sample_weight=weights)
    gain, *shifts = regression.coef_[0].tolist()
    bounded = float(np.clip(gain, MIN_GAIN, MAX_GAIN))
    # Where the gain had to be bounded, the intercepts keep the mean logit as it was fitted.
    return bounded, (np.array(shifts) + (gain - bounded) * logits.mean(0)).tolist() if shifted else [0.0] * len(
        positives
    )


def _inverse_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    from scipy.special import log_softmax
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.calibration import CalibratedClassifierCV

    classes = logits.shape[1]

    class Logits(ClassifierMixin, BaseEstimator):
        """A classifier whose inputs are its logits."""

        def fit(self, x: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None) -> "Logits":
            self.classes_ = np.arange(classes)
            return self

        def decision_function(self, x: np.ndarray) -> np.ndarray:
            return x

    doubt = 1 / (np.bincount(labels)[labels] + 2)
    likeliest_other = np.where(np.arange(classes) == labels[:, None], -np.inf, logits).argmax(1)
    # Each example comes again with that class, and a last row for each class makes sure that all of them occur.
    x = log_softmax(np.vstack([logits, logits, np.zeros((classes, classes))]), 1)
    y = np.concatenate([labels, likeliest_other, np.arange(classes)])
    weights = np.concatenate([1 - doubt, doubt, np.zeros(classes)])
    every_row = np.arange(len(y))
    scaling = CalibratedClassifierCV(Logits(), method="temperature", cv=[(every_row, every_row)])
    scaling.fit(x, y, sample_weight=weights)
    return float(np.clip(scaling.calibrated_classifiers_[0].calibrators[0].beta_, MIN_GAIN, MAX_GAIN))
