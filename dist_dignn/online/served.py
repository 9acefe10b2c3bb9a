"""A model and its graph, as every online scorer starts from them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from torch import Tensor

from dist_dignn.config import Plan
from dist_dignn.errors import InputError
from dist_dignn.prediction.predictor import Predictor
from dist_dignn.storage import Location
from dist_dignn.tasks.query import OpenedGraph

RESIDUAL = "residual"


@dataclass(frozen=True, eq=False)
class Served:
    """``scratch`` lies in memory, and lasts as long as the scorer."""

    predictor: Predictor
    opened: OpenedGraph
    config: Plan
    scratch: Location

    def columns(self, outputs: Tensor) -> dict[str, pa.Array]:
        """The prediction and the calibrated probabilities."""
        objective = self.predictor.info.objective
        answers = objective.answers(outputs).numpy()
        if not np.isfinite(answers).all():
            raise InputError("The model's output for this request is NaN or infinite. Check the scale of its values.")
        return objective.columns(answers)
