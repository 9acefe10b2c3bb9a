"""The pyfunc of a dist-dignn model of links or edges: pairs in and their predictions out, or ids in and lists out.

This file is copied into each such model. It needs dist-dignn, and the graph where the run has found it.
"""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import INVALID_PARAMETER_VALUE

import dist_dignn
from dist_dignn.errors import InputError
from dist_dignn.online.tables import MAX_PAIRS, rows_in


class RequestError(MlflowException, InputError):
    """MLflow's server shows the message of its own exceptions only."""


class Pairs:
    def __init__(self, folder: str) -> None:
        self._model = dist_dignn.load(folder)

    @cached_property
    def _scorer(self) -> "dist_dignn.Scorer":
        """The first call loads the graph and diffuses its signatures."""
        return self._model.online()

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        if isinstance(model_input, pd.DataFrame) and len(model_input) == 1 and model_input.size:
            row = model_input.iloc[0].to_dict()
            if all(np.ndim(value) for value in row.values()):  # What a signature makes of a dict of lists.
                model_input = row
        options = dict(params or {})
        drift = options.pop("allow_drift", False)
        try:
            if k := options.pop("top_k", 0):
                return self._scorer.top_k(_ids(model_input), k, **options).to_pandas()
            is_small = (
                hasattr(model_input, "__len__")
                and not isinstance(model_input, str)
                and rows_in(model_input) <= MAX_PAIRS
            )
            if is_small and not (options or drift):
                return self._scorer.pairs(model_input).to_pandas()
            return self._model.predict(pairs=model_input, allow_drift=drift, **options).to_pandas()
        except InputError as error:
            raise RequestError(str(error), INVALID_PARAMETER_VALUE) from error


def _ids(given: Any) -> Any:
    """A signature turns a list into a table whose column is 0."""
    return given[0].tolist() if isinstance(given, pd.DataFrame) and list(given) == [0] else given


def _load_pyfunc(path: str) -> Pairs:
    return Pairs(path)
