"""From arrays in memory to a ``Graph``. Every source that is read whole passes through these checks and rules."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse

from dist_dignn.errors import InputError
from dist_dignn.graph.block import SPARSE_BELOW, UNUSED, Matrix, NodeBlock, at_first_nodes, check_width, is_labelled
from dist_dignn.graph.edges import WEIGHT_RULE, cuts, invalid_weights, merge_repeats, symmetrize
from dist_dignn.graph.encoding import LabelType
from dist_dignn.graph.info import Cleaning
from dist_dignn.graph.labels import labels_from_array, without_unused_classes
from dist_dignn.graph.splits import fold_splits, random_splits
from dist_dignn.graph.store import Graph


def graph_from_arrays(
    name: str,
    *,
    sources: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray | None = None,
    undirected: bool = False,
    features: Matrix | None,
    labels: np.ndarray,
    splits: np.ndarray | None = None,
    task: LabelType | None = None,
    members: np.ndarray | None = None,
) -> Graph:
    """Build a graph in which each target aggregates over its sources.

    Without ``splits``, the labelled nodes get random ones. In a set of graphs, ``members`` has each node's graph, and
    ``labels`` may have one row for each graph.
    """
    task, labels, classes = labels_from_array(labels, task)
    graph_level = members is not None and len(labels) == members.max() + 1
    if splits is not None and len(splits) == len(labels):
        labels, classes = without_unused_classes(labels, classes, (splits != UNUSED).any(1))
    if members is not None:
        splits = at_first_nodes(splits, members).clip(min=UNUSED) if graph_level and splits is not None else splits
        labels = at_first_nodes(labels, members) if graph_level else labels
        splits = fold_splits(labels, members, graph_level) if splits is None else splits
    adjacency, cleaning = _adjacency(len(labels), sources, targets, weights, undirected)
    splits = random_splits(labels) if splits is None else np.where(is_labelled(labels)[:, None], splits, UNUSED)
    whole = NodeBlock(
        adjacency.indptr.astype(np.int64),
        adjacency.indices,
        None if (adjacency.data == 1).all() else adjacency.data,
        checked_features(len(labels), features),
        labels,
        splits,
        members,
    )
    if members is not None and len(sources) and (across := members[sources] != members[targets]).any():
        raise InputError(f"Edge {across.argmax()} joins two graphs.")
    featureless = features is None or 0 in features.shape
    symmetric = (adjacency != adjacency.T).nnz == 0
    return Graph(name, _cut(whole), classes, symmetric, cleaning, task, featureless, graph_level=graph_level)


def _name_first(marked: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> str:
    edge = np.flatnonzero(marked)[0]
    return f"Edge {edge} ({sources[edge]} → {targets[edge]})"


def check_ends(sources: np.ndarray, targets: np.ndarray, *sizes: int) -> None:
    """``sizes`` are the numbers of nodes that the sources and the targets are among."""
    if sources.dtype.kind not in "iu" or targets.dtype.kind not in "iu":
        raise InputError(f"Edges must be pairs of integers, but they are {sources.dtype}.")
    for ends, nodes in zip((sources, targets), sizes, strict=True):
        if (outside := (ends < 0) | (ends >= nodes)).any():
            edge = _name_first(outside, sources, targets)
            raise InputError(f"{edge} names a node that the graph lacks: ids run from 0 to {nodes - 1}.")


def _adjacency(
    nodes: int, sources: np.ndarray, targets: np.ndarray, weights: np.ndarray | None, undirected: bool
) -> tuple[scipy.sparse.csr_array, Cleaning]:
    if not len(sources):
        sources = targets = np.empty(0, np.int64)
    check_ends(sources, targets, nodes, nodes)
    values = np.ones(len(sources)) if weights is None else weights.astype(np.float64)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.shape != sources.shape:
        raise InputError(f"There are {len(sources)} edges, but the weights have shape {values.shape}.")
    if (invalid := invalid_weights(values)).any():
        raise InputError(f"{_name_first(invalid, sources, targets)} has weight {values[invalid][0]:g}. {WEIGHT_RULE}")
    values = values.astype(np.float32)
    kept = values > 0
    ends = targets[kept].astype(np.int32), sources[kept].astype(np.int32)
    matrix = merge_repeats(*ends, values[kept], (nodes, nodes), weights is not None)
    cleaning = Cleaning(duplicate_edges=kept.sum() - matrix.nnz, zero_weight_edges=(~kept).sum())
    return symmetrize(matrix, matrix.T) if undirected else matrix, cleaning


def checked_features(nodes: int, features: Matrix | None) -> Matrix:
    if features is None or features.shape == (nodes, 0):
        return np.ones((nodes, 1), np.float32)
    if features.ndim != 2 or features.shape[0] != nodes or features.dtype.kind not in "biuf":
        raise InputError(
            f"Features must be numbers of shape ({nodes}, features), a row for each label, "
            f"but they are {features.dtype} of shape {features.shape}."
        )
    check_width(features.shape[1])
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
