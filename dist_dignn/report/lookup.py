"""The pyfunc of a dist-dignn model: node ids in, predictions out.

This file is copied into each model, and needs only MLflow, pandas and pyarrow. The predictions for the model's own
graph were made at the end of training, so it needs neither that graph nor dist-dignn.
"""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import INVALID_PARAMETER_VALUE

ENDS = ("source", "target")
TYPE_KEYS = ("type", "nodetype")


class RequestError(MlflowException, ValueError):
    """MLflow's server shows the message of its own exceptions only."""

    def __init__(self, message: str) -> None:
        super().__init__(message, INVALID_PARAMETER_VALUE)


def _key(name: object) -> str:
    return re.sub(r"[\W_]+", "", str(name).casefold()) or str(name)


def _as_frame(given: Any) -> pd.DataFrame:
    """A list of ids becomes the column 0, as it does under a signature."""
    if isinstance(given, dict):
        given = [given]
    frame = pd.DataFrame(given if pd.api.types.is_list_like(given) else [given])
    if len(frame) == 1 and any(np.ndim(frame[name].iloc[0]) for name in frame):  # It was a dict of lists.
        return pd.DataFrame({name: frame[name].iloc[0] for name in frame})
    return frame


def _as_text(ids: pd.Series) -> list[str]:
    """A float names a node only if it is a whole number that no other id is rounded to."""
    texts = []
    for value in ids.to_numpy():
        value = value[()] if isinstance(value, np.ndarray) else value
        if np.ndim(value) or pd.isna(value):
            raise RequestError(f"{value!r} is no id. Give one id in each row; in JSON, an id such as NA stays text.")
        if isinstance(value, float | np.floating):
            if not float(value).is_integer() or abs(value) >= 2 ** (np.finfo(type(value)).nmant + 1):
                raise RequestError(f"The id {value} is not an exact whole number. Give ids as integers or as strings.")
            value = int(value)
        texts.append(str(value))
    return texts


class Lookup:
    def __init__(self, path: str) -> None:
        self._table = pd.read_parquet(path)
        self._inputs = json.loads(Path(path).with_name("inputs.json").read_bytes())
        self._types: list[str] = self._inputs["types"]
        self._ids = self._table["id"].astype(str).to_numpy(object)
        self._shares_ids = bool(pd.Index(self._ids).has_duplicates)
        self._every = self._index(np.ones(len(self._ids), bool)) if not self._shares_ids else None
        self._by_type = {name: self._index((self._table["type"] == name).to_numpy(bool)) for name in self._types}
        labelled = self._table["type"][self._table["split"].notna()].dropna().unique() if self._types else []
        self._labelled_type = labelled[0] if len(labelled) == 1 else None

    def _index(self, mask: np.ndarray) -> pd.Series:
        """The rows of some nodes, by their ids."""
        return pd.Series(np.flatnonzero(mask), self._ids[mask])

    def _id_column(self, columns: list[Any]) -> Any:
        found = [column for name in self._inputs["ids"] for column in columns if _key(column) == _key(name)]
        others = [column for column in columns if not (self._types and _key(column) in TYPE_KEYS)]
        if not found and (len(others) != 1 or self._is_feature(others[0])):
            raise RequestError(
                f"Give a list of ids, or a table that has them in the column {self._inputs['ids'][0]!r}."
            )
        return (found or others)[0]

    def _is_feature(self, column: Any) -> bool:
        return _key(column) in map(_key, self._inputs["features"])

    def _type_named(self, name: object) -> str | None:
        for titles in (self._types, ENDS):
            for own, title in zip(self._types, titles, strict=False):
                if _key(name).removesuffix("id") == _key(title).removesuffix("id"):
                    return own
        return None

    def _types_of(self, frame: pd.DataFrame, ids: Any, stated: Any) -> list[str | None]:
        """Each row's type: by the column ``stated``, by the name of the column ``ids``, or the one that has labels."""
        choices = " or ".join(map(repr, self._types))
        named = None if _key(ids) in ENDS and stated is not None else self._type_named(ids)
        if stated is not None:
            found = [self._type_named(name) for name in frame[stated]]
            if None in found:
                raise RequestError(f"{frame[stated].iloc[found.index(None)]!r} is no node type. Give {choices}.")
            if named and set(found) - {named}:
                raise RequestError(f"The column {stated!r} has another type than {ids!r}. Name the ids' column 'id'.")
            return found
        if not self._shares_ids:
            return [None] * len(frame)
        known = _key(ids) in ("0", *map(_key, self._inputs["ids"]))
        if not (usual := named or (known and self._labelled_type)):
            raise RequestError(f"The graph's two node types share ids. Add the column 'type', with {choices}.")
        return [usual] * len(frame)

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """``model_input`` is a list or an array of ids, or a table of ids and, in a bipartite graph, their ``type``."""
        frame = _as_frame(model_input)
        if not len(frame) and isinstance(model_input, list):
            return self._table[:0]
        column = self._id_column(list(frame))
        stated = next((name for name in frame if self._types and _key(name) in TYPE_KEYS), None)
        if features := [name for name in frame if name not in (column, stated) and self._is_feature(name)]:
            raise RequestError(
                f"This model looks up what it predicted at the end of training, so it cannot use new values of "
                f"{features[:8]}. Send the ids alone; or, to score new values, use `dist-dignn predict --graph`."
            )
        ids = np.array(_as_text(frame[column]), object)
        types = np.array(self._types_of(frame, column, stated), object)
        rows = np.full(len(ids), -1)
        for name in set(types):
            index = self._every if name is None else self._by_type[name]
            assert index is not None
            chosen = types == name
            rows[chosen] = index.reindex(ids[chosen], fill_value=-1)
        if (rows < 0).any():
            of_type = f" of the type {name!r}" if (name := types[rows.argmin()]) else ""
            raise RequestError(
                f"Node {ids[rows.argmin()]!r}{of_type} is not in the model's graph ({(rows < 0).sum()} such ids). "
                "For new nodes, use `dist-dignn predict --graph`."
            )
        return self._table.take(rows).reset_index(drop=True)


def _load_pyfunc(path: str) -> Lookup:
    return Lookup(path)
