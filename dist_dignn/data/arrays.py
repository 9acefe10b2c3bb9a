"""From arrays in memory to a ``Graph``. Every source that is read whole passes through these checks and rules."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse

from dist_dignn.data.block import UNLABELLED, UNUSED, Matrix, NodeBlock, at_first_nodes, is_labelled
from dist_dignn.data.edges import WEIGHT_RULE, both_ways, cuts, invalid_weights, merge_repeats
from dist_dignn.data.encoding import Task
from dist_dignn.data.info import Cleaning
from dist_dignn.data.splits import fold_roles, random_roles
from dist_dignn.data.store import Graph
from dist_dignn.errors import InputError

SPARSE_BELOW = 0.25
"""Features with a smaller share of nonzeros than this are kept sparse."""


def graph_from_arrays(
    name: str,
    *,
    sources: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray | None = None,
    undirected: bool = False,
    features: Matrix | None,
    labels: np.ndarray,
    roles: np.ndarray | None = None,
    task: Task | None = None,
    members: np.ndarray | None = None,
) -> Graph:
    """A target aggregates over its sources. Without ``roles``, the labelled nodes get random splits.

    In a set of graphs, ``members`` has each node's graph, and ``labels`` may have one row for each graph.
    """
    task, labels, classes = _read_labels(labels, task)
    graph_level = members is not None and len(labels) == members.max() + 1
    if members is not None:
        labels = at_first_nodes(labels, members) if graph_level else labels
        roles = fold_roles(labels, members, graph_level) if roles is None else roles
    adjacency, cleaning = _adjacency(len(labels), sources, targets, weights, undirected)
    roles = random_roles(labels) if roles is None else np.where(is_labelled(labels)[:, None], roles, UNUSED)
    whole = NodeBlock(
        adjacency.indptr.astype(np.int64),
        adjacency.indices,
        None if (adjacency.data == 1).all() else adjacency.data,
        _features(len(labels), features),
        labels,
        roles,
        members,
    )
    if members is not None and (across := members[sources] != members[targets]).any():
        raise InputError(f"Edge {across.argmax()} joins two graphs.")
    featureless = features is None or 0 in features.shape
    symmetric = (adjacency != adjacency.T).nnz == 0
    return Graph(name, _cut(whole), classes, symmetric, cleaning, task, featureless, graph_level=graph_level)


def _read_labels(labels: np.ndarray, task: Task | None) -> tuple[Task, np.ndarray, list[str]]:
    """Whole numbers are classes, fractions are amounts, and a matrix has a column of 0 and 1 for each class."""
    if labels.ndim == 2 and labels.shape[1] == 1 and task != "multilabel":
        labels = labels[:, 0]
    task = task or ("multilabel" if labels.ndim == 2 else None)
    if labels.ndim != 1 + (task == "multilabel") or labels.dtype.kind not in "biuf" or 0 in labels.shape[1:]:
        form = "a row of 0 and 1" if task == "multilabel" else "one number"
        raise InputError(f"Labels must be {form} for each node, but they are {labels.dtype} of shape {labels.shape}.")
    if not len(labels):
        raise InputError("The graph has no nodes.")
    known = labels >= 0
    if task == "multilabel":
        if (bad := known.any(1) & ~np.isin(labels, (0, 1)).all(1)).any():
            raise InputError(f"Node {bad.argmax()} has labels other than 0 and 1. For none, make its whole row −1.")
        return task, np.where(known, labels, UNLABELLED).astype(np.int8), [str(c) for c in range(labels.shape[1])]
    if (huge := abs(labels.astype(np.float64)) > np.finfo(np.float32).max).any():
        raise InputError(f"Labels must be finite in float32, but node {huge.argmax()} has {labels[huge][0]:g}.")
    fractional = np.flatnonzero(labels.astype(np.float64) % 1 > 0)
    if task == "regression" or (task is None and len(fractional)):
        return "regression", labels.astype(np.float64), []
    if len(fractional):
        raise InputError(f"Classes must be whole numbers, but node {fractional[0]} has {labels[fractional[0]]:g}.")
    # A negative or NaN class means none.
    classes, numbers = np.unique(labels[known], return_inverse=True)
    numbered = np.full(len(labels), UNLABELLED, np.int32)
    numbered[known] = numbers
    return "classification", numbered, [str(int(label)) for label in classes]


def _adjacency(
    nodes: int, sources: np.ndarray, targets: np.ndarray, weights: np.ndarray | None, undirected: bool
) -> tuple[scipy.sparse.csr_array, Cleaning]:
    def name_first(marked: np.ndarray) -> str:
        edge = np.flatnonzero(marked)[0]
        return f"Edge {edge} ({sources[edge]} → {targets[edge]})"

    if len(sources) and (sources.dtype.kind not in "iu" or targets.dtype.kind not in "iu"):
        raise InputError(f"Edges must be pairs of integers, but they are {sources.dtype}.")
    outside = (sources < 0) | (sources >= nodes) | (targets < 0) | (targets >= nodes)
    if outside.any():
        raise InputError(f"{name_first(outside)} names a node that the graph lacks: ids run from 0 to {nodes - 1}.")
    values = np.ones(len(sources)) if weights is None else weights.astype(np.float64)
    if values.shape != sources.shape:
        raise InputError(f"There are {len(sources)} edges, but the weights have shape {values.shape}.")
    if (invalid := invalid_weights(values)).any():
        raise InputError(f"{name_first(invalid)} has weight {values[invalid][0]:g}. {WEIGHT_RULE}")
    values = values.astype(np.float32)
    kept = values > 0
    ends = targets[kept].astype(np.int32), sources[kept].astype(np.int32)
    matrix = merge_repeats(*ends, values[kept], (nodes, nodes), weights is not None)
    cleaning = Cleaning(duplicate_edges=kept.sum() - matrix.nnz, zero_weight_edges=(~kept).sum())
    return both_ways(matrix, matrix.T) if undirected else matrix, cleaning


def _features(nodes: int, features: Matrix | None) -> Matrix:
    if features is None or features.shape == (nodes, 0):
        return np.ones((nodes, 1), np.float32)
    if features.ndim != 2 or features.shape[0] != nodes or features.dtype.kind not in "biuf":
        raise InputError(
            f"Features must be numbers of shape ({nodes}, features), a row for each label, "
            f"but they are {features.dtype} of shape {features.shape}."
        )
    with np.errstate(over="ignore"):
        features = features.astype(np.float32)
    values = features if isinstance(features, np.ndarray) else features.data
    if not np.isfinite(values).all():
        entries = scipy.sparse.coo_array(features)
        bad = np.flatnonzero(~np.isfinite(entries.data))[0]
        raise InputError(
            f"Feature {entries.col[bad]} of node {entries.row[bad]} is {entries.data[bad]} in float32. "
            "Fill in missing values, and scale huge ones down."
        )
    if np.count_nonzero(values) >= SPARSE_BELOW * nodes * features.shape[1]:
        return features if isinstance(features, np.ndarray) else features.toarray()
    sparse = scipy.sparse.csr_array(features)
    sparse.sum_duplicates()
    sparse.eliminate_zeros()
    return sparse


def _cut(whole: NodeBlock) -> Iterator[NodeBlock]:
    features = whole.features
    sizes = whole.degrees + (features.shape[1] if isinstance(features, np.ndarray) else np.diff(features.indptr) + 1)
    for rows in np.split(np.arange(len(whole)), cuts(sizes)[1:-1]):
        yield whole.take(rows)
