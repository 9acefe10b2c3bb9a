"""A node table with a graph id column: a set of graphs."""

import numpy as np
import pyarrow as pa

from dist_dignn.errors import InputError
from dist_dignn.graph.block import UNUSED, is_labelled, no_labels
from dist_dignn.ingest.column import shown


def graph_labels(labels: np.ndarray, members: np.ndarray) -> np.ndarray | None:
    """Return one label for each graph, or ``None`` if the labelled nodes of some graph disagree."""
    known = is_labelled(labels)
    shared = no_labels(labels, members.max() + 1)
    shared[members[known]] = labels[known]
    return shared if np.array_equal(shared[members[known]], labels[known], equal_nan=True) else None


def graph_splits(splits: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Give each node the split of its graph, which any of the graph's rows may state."""
    shared = np.zeros((members.max() + 1, splits.shape[1]), np.int8)
    np.maximum.at(shared, members, splits)
    if ((splits != UNUSED) & (splits != shared[members])).any():
        raise InputError("The nodes of one graph are in different splits. Give each graph one.")
    return shared[members]


def check_edges(first: int, offsets: np.ndarray, neighbors: np.ndarray, members: np.ndarray, ids: pa.Array) -> None:
    rows = first + np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    if (across := members[rows] != members[neighbors]).any():
        a, b = (shown(ids[int(ends[across][0])].as_py()) for ends in (neighbors, rows))
        raise InputError(f"The edge {a} → {b} joins two graphs. Remove it, or leave out --graph-id.")
