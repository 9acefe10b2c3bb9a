"""From arrays in memory to a ``Graph``. Every source that is read whole passes through these checks and rules."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse

from dist_dignn.data.block import UNLABELLED, UNUSED, Matrix, NodeBlock
from dist_dignn.data.splits import random_roles
from dist_dignn.data.store import BLOCK_ELEMENTS, Cleaning, Graph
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
) -> Graph:
    """A target aggregates over its sources. Without ``roles``, the labelled nodes get random splits."""
    labels, classes = _number_classes(labels)
    adjacency, cleaning = _adjacency(len(labels), sources, targets, weights, undirected)
    roles = random_roles(labels) if roles is None else np.where(labels[:, None] == UNLABELLED, UNUSED, roles)
    whole = NodeBlock(
        adjacency.indptr.astype(np.int64),
        adjacency.indices,
        None if (adjacency.data == 1).all() else adjacency.data,
        _features(len(labels), features),
        labels,
        roles,
    )
    return Graph(name, _cut(whole), classes, (adjacency != adjacency.T).nnz == 0, cleaning)


def _number_classes(labels: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Number the labels that occur from zero. A negative or NaN label means none."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1 or labels.dtype.kind not in "biuf":
        raise InputError(
            f"Labels must be one class number a node, but they are {labels.dtype} of shape {labels.shape}."
        )
    if not len(labels):
        raise InputError("The graph has no nodes.")
    known = labels >= 0
    if labels.dtype.kind == "f":
        fractional = np.flatnonzero(known & ((labels != np.floor(labels)) | np.isinf(labels)))
        if len(fractional):
            raise InputError(f"Labels must be whole numbers, but node {fractional[0]} has {labels[fractional[0]]:g}.")
    classes, numbers = np.unique(labels[known], return_inverse=True)
    numbered = np.full(len(labels), UNLABELLED, np.int32)
    numbered[known] = numbers
    return numbered, [str(int(label)) for label in classes]


def _adjacency(
    nodes: int, sources: np.ndarray, targets: np.ndarray, weights: np.ndarray | None, undirected: bool
) -> tuple[scipy.sparse.csr_array, Cleaning]:
    """Repeats of an unweighted edge count once, and those of a weighted one add up. Self-loops stay.

    In an undirected graph, an edge listed in both directions is one edge, with the greater of the two weights.
    """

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
    invalid = ~((values >= 0) & (values <= np.finfo(np.float32).max))
    if invalid.any():
        raise InputError(
            f"{name_first(invalid)} has weight {values[invalid][0]:g}. "
            "Weights must be finite in float32 and not negative; zero means no edge."
        )
    kept = values.astype(np.float32) > 0
    positions = targets[kept].astype(np.int32), sources[kept].astype(np.int32)
    matrix = scipy.sparse.csr_array((values[kept].astype(np.float32), positions), shape=(nodes, nodes))
    if np.isinf(matrix.data).any():
        raise InputError("The weights of a repeated edge add up to more than float32 holds. Scale the weights down.")
    cleaning = Cleaning(duplicate_edges=kept.sum() - matrix.nnz, zero_weight_edges=(~kept).sum())
    if weights is None:
        matrix.data[:] = 1
    if undirected:
        matrix = matrix.maximum(matrix.T).tocsr()
    matrix.sort_indices()
    return matrix, cleaning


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
    starts = np.flatnonzero(np.diff(np.cumsum(sizes) // BLOCK_ELEMENTS)) + 1
    for rows in np.split(np.arange(len(whole)), starts):
        yield whole.take(rows)
