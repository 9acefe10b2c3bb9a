"""Telling that a column has another unit than in training: cents for dollars, or months for years.

A change of unit multiplies every value by one factor. So the values are far from the training values, and dividing by
that factor gives them the training values' mean and spread again. A selection of large values has a smaller spread.
"""

from collections.abc import Sequence

import numpy as np

from dist_dignn.errors import InputError
from dist_dignn.graph.encoding import ColumnEncoding
from dist_dignn.graph.scaling import signed_log
from dist_dignn.ingest.encode.features import Feature
from dist_dignn.ingest.importer import DEGREE

MIN_VALUES = 20
MAX_VALUES = 100_000
LARGE_FACTOR = 5
"""A column may grow or shrink by less than this without being far from the training values."""
SMALL_FACTOR = 1.5
"""This factor is enough if it moves the mean by ``FAR`` standard deviations."""
FAR = 3
SPREAD = 0.6
"""After dividing by the factor, the standard deviation must be within this ratio of that in training."""
MAX_LOG_FACTOR = 50


def check_units(features: Sequence[Feature], name: str) -> None:
    """``features`` are the columns of the table or graph ``name``, under a model's encodings."""
    for feature in features:
        encoding = feature.encoding
        if encoding.kind != "number" or not encoding.scale or encoding.name == DEGREE:
            continue
        assert isinstance(feature.values.matrix, np.ndarray)
        if factor := unit_factor(encoding, feature.values.matrix.ravel()):
            size = f"{factor:.3g} times as large as" if factor > 1 else f"{1 / factor:.3g} times smaller than"
            raise InputError(
                f"The values of {encoding.name!r} in {name} are far from those that the model was trained on: about "
                f"{size} those, as after a change of unit. Convert them to the unit of the training data. If they "
                "are right as they are, pass --allow-drift."
            )


def unit_factor(encoding: ColumnEncoding, values: np.ndarray) -> float | None:
    """The factor by which ``values`` seem to have been multiplied, if there is one."""
    (center,) = encoding.center
    (scale,) = encoding.scale
    mostly_zeros = (values == 0).sum() > (abs(values) > 0).sum()
    # A column that was mostly zeros is not centered, and was scaled by its other values. Their spread is not known.
    values = values[np.isfinite(values) & ((values != 0) | (center != 0))].astype(np.float64)
    values = values[:: 1 + len(values) // MAX_VALUES]
    if len(values) < MIN_VALUES or not values.any():
        return None
    # Values of one sign are compared by their mean, and others by their mean square, which outliers move more.
    power = 1 if center and (values * center >= 0).all() else 2
    trained = abs(center) if power == 1 else center**2 + scale**2

    def transformed(log_factor: float) -> np.ndarray:
        divided = values / np.exp(log_factor)
        return signed_log(divided) if encoding.log else divided

    def excess(log_factor: float) -> float:
        return float((abs(transformed(log_factor)) ** power).mean() / trained - 1)

    if not excess(-MAX_LOG_FACTOR) > 0 > excess(MAX_LOG_FACTOR):
        return None
    from scipy.optimize import brentq  # Slow to import, and every worker imports this module.

    log_factor = brentq(excess, -MAX_LOG_FACTOR, MAX_LOG_FACTOR)
    restored = transformed(log_factor)
    shifted = center != 0 and abs(transformed(0).mean() - center) > FAR * scale
    far = abs(log_factor) > np.log(SMALL_FACTOR if shifted else LARGE_FACTOR)
    # A few outliers, or their absence from a small sample, move a mean too; but then its standard error is large.
    ratio = excess(0) + 1
    error = (abs(restored) ** power).std() / trained / np.sqrt(len(values))
    significant = 1 - min(ratio, 1 / ratio) > FAR * error
    spread = restored.std() / scale
    alike = SPREAD < spread < 1 / SPREAD if center else mostly_zeros
    return float(np.exp(log_factor)) if far and significant and alike else None
