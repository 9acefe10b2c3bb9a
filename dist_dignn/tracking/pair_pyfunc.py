"""The pyfunc of a dist-dignn model of links or edges: a table of pairs in, their predictions out.

This file is copied into each such model. It needs dist-dignn, and the graph where the run has found it.
"""

from typing import Any

import pandas as pd

import dist_dignn


class Pairs:
    def __init__(self, folder: str) -> None:
        self._model = dist_dignn.load(folder)

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        return self._model.predict(pairs=model_input).to_pandas()


def _load_pyfunc(path: str) -> Pairs:
    return Pairs(path)
