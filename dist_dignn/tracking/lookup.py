"""The pyfunc of a dist-dignn model: node ids in, predictions out.

This file is copied into each model, and needs only pandas and pyarrow. The predictions for the model's own graph were
made at the end of training, so it needs neither that graph nor dist-dignn.
"""

import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


class Lookup:
    def __init__(self, path: str) -> None:
        self._table = pd.read_parquet(path)
        self._rows = pd.Index(self._table["id"].astype(str))
        encoding = json.loads(Path(path).with_name("model.json").read_bytes())["graph"].get("encoding") or {}
        self._names = list(dict.fromkeys([encoding.get("id_column") or "id", "id"]))

    def _ids_in(self, table: Any) -> Any:
        columns = list(table.keys())
        found = [column for name in self._names for column in columns if str(column).strip().lower() == name.lower()]
        if not found and len(columns) != 1:
            raise ValueError(f"Give the nodes in a column named {self._names[0]!r}; there are only {columns}.")
        chosen = (found or columns)[0]
        if unused := [column for column in columns if column != chosen]:
            warnings.warn(
                f"The columns {unused} are not used: this model looks up what it predicted at the end of training. "
                "To score new values, use `dist-dignn predict --graph`.",
                stacklevel=3,
            )
        return table[chosen]

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """``model_input`` is a list or an array of ids, or a table with the imported id column, or ``id``."""
        if isinstance(model_input, dict | pd.DataFrame):
            model_input = self._ids_in(model_input)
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
