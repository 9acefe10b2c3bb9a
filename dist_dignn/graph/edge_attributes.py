"""The edge table of PyG objects: ``edge_attr``, ``edge_type``, ``edge_label``, ``edge_time`` and the edges' masks."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from dist_dignn.errors import InputError
from dist_dignn.graph.edge_rows import EdgeData, EdgeRows, commonest
from dist_dignn.graph.encoding import ColumnEncoding
from dist_dignn.graph.info import EdgeInfo
from dist_dignn.graph.labels import labels_from_array
from dist_dignn.graph.scaling import fit_numbers, scaled
from dist_dignn.graph.splits import splits_of

log = logging.getLogger(__name__)


def edge_data(attribute: Callable[[str], Any], sources: np.ndarray, targets: np.ndarray) -> EdgeData | None:
    """Read the edges' attributes. ``attribute`` looks one up by name. An unusable one is left out, with a warning."""

    def usable(name: str, max_dimensions: int) -> np.ndarray | None:
        values = None
        with suppress(InputError, TypeError, ValueError):
            if (values := attribute(name)) is None or not len(sources):
                return None
            fits = isinstance(values, np.ndarray) and values.ndim <= max_dimensions and len(values) == len(sources)
            if fits and values.size and values.dtype.kind in "biuf" and not (abs(values.astype(float)) > 3e38).any():
                return values
        log.warning("%s is left out, since it does not hold finite numbers with a row for each edge.", name)
        return None

    numbers, types, labels = map(usable, ("edge_attr", "edge_type", "edge_label"), (2, 1, 2))
    times = checked_times(attribute("edge_time"), len(sources), "edge_time", "edge")
    splits = splits_of(attribute, len(sources), "edge_")
    if splits is not None and splits.shape[1] > 1:
        raise InputError(
            f"The edges' masks hold {splits.shape[1]} splits, but edges take one. Give one column of each."
        )
    if labels is not None and attribute("edge_label_index") is not None:
        log.warning("edge_label is left out, since it is that of edge_label_index. Give the graph before any split.")
        labels = None
    if all(values is None for values in (numbers, types, labels, times, splits)):
        return None
    if numbers is not None and numbers.size == len(sources) and numbers.min() > 0 and attribute("edge_weight") is None:
        log.warning("edge_attr is read as a feature of the edges. If it holds their weights, name it edge_weight.")
    rows = EdgeRows.plain(sources, targets)
    info = EdgeInfo(time=None if times is None else "edge_time")
    if splits is not None:
        rows = replace(rows, roles=splits[:, 0].astype(np.int8))
        info = info.model_copy(update={"split": "masks"})
    columns = {}
    encodings = []
    features = [rows.features]
    for index, values in enumerate(() if numbers is None else numbers.reshape(len(rows), -1).T.astype(np.float64)):
        encodings.append(fit_numbers(f"edge_attr {index}", "number", values[:, None]))
        features.append(scaled(encodings[-1], values[:, None]))
        columns[encodings[-1].name] = values
    if types is not None:
        kinds, sizes = np.unique(types, return_counts=True)
        kinds = kinds[commonest(sizes)]
        columns["edge_type"] = types
        encodings.append(ColumnEncoding(name="edge_type", kind="category", width=len(kinds), values=[*map(str, kinds)]))
        features.append(types[:, None] == kinds)
    if labels is not None:
        try:
            task, values, classes = labels_from_array(labels, None)
        except InputError as error:
            log.warning("edge_label is left out. %s", str(error).replace("node", "edge").replace("Node", "Edge"))
        else:
            rows = replace(rows, labels=values)
            info = info.model_copy(update={"label": "edge_label", "task": task, "classes": classes})
    rows = replace(rows, features=np.hstack(features, dtype=np.float32), times=times)
    kept = np.arange(len(rows))
    if (weights := attribute("edge_weight")) is not None:
        rows = replace(rows, weights=weights.astype(np.float32).ravel())
        kept = np.flatnonzero(weights.astype(np.float32))
    raw = pa.table({name: values[kept] for name, values in columns.items()})
    return EdgeData(info.model_copy(update={"columns": encodings}), rows[kept], raw)


def checked_times(values: Any, rows: int, name: str, row: str) -> np.ndarray | None:
    """Times that cannot be used are refused, since without them the split would be random."""
    if values is None or not rows:
        return None
    if values.shape not in ((rows,), (rows, 1)) or values.dtype.kind not in "iuf":
        raise InputError(
            f"{name} must have a number for each of the {rows:,} {row}s, but it is {values.dtype} of shape "
            f"{values.shape}. Correct it, or remove it."
        )
    times = values.astype(np.float64).ravel()
    if (missing := ~np.isfinite(times)).any():
        raise InputError(
            f"{name} is {times[missing][0]} for {row} {missing.argmax()} ({missing.sum():,} such {row}s). "
            f"Every {row} needs a time. Fill it in, or remove the {row}."
        )
    return times
