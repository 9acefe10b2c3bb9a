"""The Python objects that ``predict`` takes as ``pairs`` and ``nodes``, as tables."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import torch

from dist_dignn.errors import InputError, first_line
from dist_dignn.graph.node_types import ENDS
from dist_dignn.ingest.column import as_array
from dist_dignn.storage import Location

log = logging.getLogger(__name__)


def as_file(given: Any, file: Location, as_table: Callable[[Any], pa.Table]) -> Location:
    """A path as it is. Anything else is written to ``file``, so that it is read like a user's file."""
    if isinstance(given, str | os.PathLike):
        return Location.of(given)
    table = as_table(given)
    with file.create() as sink:
        pyarrow.parquet.write_table(table, sink)
    return file


def pairs_table(given: Any) -> pa.Table:
    forms = "a table with the columns source and target, a list of (source, target), or an edge_index of shape [2, n]"
    return _table(given, _pair_columns, "pairs", forms)


def nodes_table(given: Any) -> pa.Table:
    return _table(given, _node_columns, "nodes", "a table with the column id, or a list of ids")


def _table(given: Any, columns_of: Callable[[Any], dict[str, Any]], name: str, forms: str) -> pa.Table:
    try:
        if isinstance(given, Mapping):
            table = pa.table({str(key): _values(values) for key, values in given.items()})
        elif hasattr(given, "columns") or isinstance(given, pa.RecordBatch):
            table = pa.table(given)
        else:
            given = given if hasattr(given, "shape") or isinstance(given, tuple) else _values(list(given))
            if isinstance(given, list | tuple) and given and isinstance(given[0], Mapping):
                titles = dict.fromkeys(title for record in given for title in dict(record))
                table = pa.table({str(title): as_array([record.get(title) for record in given]) for title in titles})
            else:
                table = pa.table(columns_of(given))
        if not table.num_rows:
            raise ValueError("there are none")
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"The {name} cannot be read ({first_line(error)}). Give a file, {forms}.") from error
    return table


def _values(values: Any) -> Any:
    """Arrow takes neither tensors nor its own scalars in a list."""
    if isinstance(values, torch.Tensor):
        return values.detach().cpu().numpy()
    if isinstance(values, list | tuple):
        return [value.as_py() if isinstance(value, pa.Scalar) else value for value in values]
    return values


def _is_sequence(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _pair_columns(given: Any) -> dict[str, Any]:
    if hasattr(given, "shape"):
        return _named(_edge_index(given))
    if not all(map(_is_sequence, given)):
        raise ValueError("a pair is two ids, but these are single ones")
    if isinstance(given, tuple) and len(given) == len(ENDS) and not any(isinstance(end, tuple) for end in given):
        return _named([_values(end) for end in given])
    rows = [_values(row) for row in given]
    if lengths := {len(row) for row in rows} - {len(ENDS)}:
        raise ValueError(f"a pair is two ids, but one has {min(lengths)}")
    return _named([[row[end] for row in rows] for end in range(len(ENDS))])


def _edge_index(given: Any) -> list[Any]:
    """As in PyG, the first row has the sources. Only where that cannot be, a row is a pair."""
    if getattr(given, "ndim", 0) == 1 and len(given) and _is_sequence(first := next(iter(given))) and np.ndim(first):
        return list(_pair_columns(list(given)).values())
    matrix = np.atleast_2d(_values(given))
    if matrix.ndim != 2 or len(ENDS) not in matrix.shape:
        raise ValueError(f"their shape is {list(given.shape)}")
    if matrix.shape == (2, 2) and isinstance(given, np.ndarray):
        log.warning("The 2 × 2 array is read as an edge_index, whose columns are the pairs. For rows, give a list.")
    return list(matrix if len(matrix) == len(ENDS) else matrix.T)


def _named(ends: list[Any]) -> dict[str, Any]:
    """Two pandas Series keep their names, which may say that the items come first."""
    titles = [getattr(end, "name", None) for end in ends]
    named = all(isinstance(title, str) for title in titles) and len(set(titles)) == len(ENDS)
    return dict(zip(map(str, titles) if named else ENDS, ends, strict=True))


def _node_columns(given: Any) -> dict[str, Any]:
    """A pandas Series keeps its name, which may be that of a node type."""
    title = getattr(given, "name", None)
    ids = _values(given)
    if isinstance(ids, np.ndarray):
        ids = np.atleast_1d(ids.squeeze())
    return {title if isinstance(title, str) else "id": ids}
