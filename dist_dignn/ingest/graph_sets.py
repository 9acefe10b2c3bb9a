"""A node table with a graph id column: a set of graphs."""

import numpy as np
import pyarrow as pa

from dist_dignn.errors import InputError
from dist_dignn.graph.block import UNUSED, is_labelled, no_labels
from dist_dignn.ingest.column import shown


def graph_labels(labels: np.ndarray, members: np.ndarray) -> np.ndarray | None:
    """One label for each graph, if the labelled nodes of every graph agree; else the labels are the nodes' own."""
    known = is_labelled(labels)
    shared = no_labels(labels, members.max() + 1)
    shared[members[known]] = labels[known]
    return shared if np.array_equal(shared[members[known]], labels[known], equal_nan=True) else None


def graph_roles(roles: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Each node gets its graph's role, on whichever of its rows that stands."""
    shared = np.zeros((members.max() + 1, roles.shape[1]), np.int8)
    np.maximum.at(shared, members, roles)
    if ((roles != UNUSED) & (roles != shared[members])).any():
        raise InputError("The nodes of one graph are in different splits. Give each graph one.")
    return shared[members]


def check_edges(first: int, offsets: np.ndarray, neighbors: np.ndarray, members: np.ndarray, ids: pa.Array) -> None:
    rows = first + np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    if (across := members[rows] != members[neighbors]).any():
        a, b = (shown(ids[int(ends[across][0])].as_py()) for ends in (neighbors, rows))
        raise InputError(f"The edge {a} → {b} joins two graphs. Remove it, or leave out --graph-id.")
