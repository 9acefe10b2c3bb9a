"""The pyfunc of a dist-dignn model of links or edges: a table of pairs in, their predictions out.

This file is copied into each such model. It needs dist-dignn, and the graph where the run has found it.
"""

from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import INVALID_PARAMETER_VALUE

import dist_dignn
from dist_dignn.errors import InputError


class RequestError(MlflowException, InputError):
    """MLflow's server shows the message of its own exceptions only."""


class Pairs:
    def __init__(self, folder: str) -> None:
        self._model = dist_dignn.load(folder)

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        if isinstance(model_input, pd.DataFrame) and len(model_input) == 1 and model_input.size:
            row = model_input.iloc[0].to_dict()
            if all(np.ndim(value) for value in row.values()):  # What a signature makes of a dict of lists.
                model_input = row
        try:
            return self._model.predict(pairs=model_input, **(params or {})).to_pandas()
        except InputError as error:
            raise RequestError(str(error), INVALID_PARAMETER_VALUE) from error


def _load_pyfunc(path: str) -> Pairs:
    return Pairs(path)
