"""The pyfunc of a dist-dignn forecast: a table of ids and times in, their predictions out.

This file is copied into each such model. It needs dist-dignn, and the graph where the run has found it.
"""

from functools import cached_property
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import INVALID_PARAMETER_VALUE

import dist_dignn
from dist_dignn.errors import InputError
from dist_dignn.online.tables import MAX_NODES


class Forecasts:
    def __init__(self, folder: str) -> None:
        self._model = dist_dignn.load(folder)

    @cached_property
    def _scorer(self) -> "dist_dignn.Scorer":
        return self._model.online()

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        examples = pd.DataFrame(model_input)
        try:
            if len(examples) > MAX_NODES:
                return self._model.predict(examples=examples).drop_columns("split").to_pandas()
            return self._scorer.pairs(examples).drop_columns("residual").to_pandas()
        except InputError as error:
            raise MlflowException(str(error), INVALID_PARAMETER_VALUE) from error


def _load_pyfunc(path: str) -> Forecasts:
    return Forecasts(path)
