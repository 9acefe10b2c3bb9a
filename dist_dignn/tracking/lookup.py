"""The pyfunc of a dist-dignn model: node ids in, predictions out.

This file is copied into each model, and needs only pandas and pyarrow. The predictions for the model's own graph were
made at the end of training, so it needs neither that graph nor dist-dignn.
"""

from typing import Any

import numpy as np
import pandas as pd


class Lookup:
    def __init__(self, path: str) -> None:
        self._table = pd.read_parquet(path)
        self._rows = pd.Index(self._table["id"].astype(str))

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """``model_input`` is a list or an array of ids, or a table with one column or with a column ``id``."""
        if isinstance(model_input, dict | pd.DataFrame):
            if "id" not in model_input and len(model_input.keys()) != 1:
                raise ValueError(f"Give the nodes in a column named 'id'; there are only {list(model_input.keys())}.")
            model_input = model_input["id" if "id" in model_input else next(iter(model_input))]
        nodes = np.asarray(model_input, object).ravel()
        ids = [str(int(node) if isinstance(node, float) and node.is_integer() else node) for node in nodes]
        rows = self._rows.get_indexer(ids)
        if (rows < 0).any():
            raise ValueError(
                f"Node {ids[rows.argmin()]!r} is not in the model's graph ({(rows < 0).sum()} such ids). "
                "For new nodes, use `dist-dignn predict --graph`."
            )
        return self._table.take(rows).reset_index(drop=True)


def _load_pyfunc(path: str) -> Lookup:
    return Lookup(path)
