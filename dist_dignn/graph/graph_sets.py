"""Sets of graphs. A set is stored as one graph with no edges between its members, and with each node's graph index.

The label and the split of a whole graph are stored at that graph's first node.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from dist_dignn.errors import InputError
from dist_dignn.graph.arrays import graph_from_arrays
from dist_dignn.graph.block import TEST, TRAIN, UNLABELLED, VAL
from dist_dignn.graph.edge_attributes import edge_data
from dist_dignn.graph.encoding import LabelType
from dist_dignn.graph.files import one_hot, reading
from dist_dignn.graph.pyg import array_of, edges_of, with_edge_index
from dist_dignn.graph.splits import splits_of
from dist_dignn.graph.store import Graph

DEGREES = 64
"""A set without features gets each node's degree: one-hot up to this, and as a logarithm."""
PPI_PARTS = {"train": TRAIN, "valid": VAL, "test": TEST}


def degree_features(targets: np.ndarray, nodes: int) -> scipy.sparse.csr_array:
    degrees = np.bincount(targets, minlength=nodes)
    flags = scipy.sparse.eye_array(DEGREES, format="csr")[degrees.clip(max=DEGREES - 1)]
    return scipy.sparse.hstack([flags, scipy.sparse.csr_array(np.log1p(degrees)[:, None])], "csr")


def graph_from_list(graphs: Sequence[Any], task: LabelType | None = None) -> Graph:
    """PyG ``Data`` objects, each with one label, with a label for each node, or with none."""
    from torch_geometric.data import Data

    from dist_dignn.graph.pyg_names import with_standard_names

    graphs = list(graphs)
    if not graphs or not all(isinstance(data, Data) and data.num_nodes for data in graphs):
        raise InputError("A list of graphs must hold PyG Data objects, each with at least one node.")
    graphs = with_standard_names([with_edge_index(data) for data in graphs])
    sizes = np.array([data.num_nodes for data in graphs])
    edges = [edges_of(data) for data in graphs]
    for number, (pairs, size) in enumerate(zip(edges, sizes, strict=True)):
        if pairs.dtype.kind not in "iu":
            raise InputError(f"The edge_index of graph {number} holds {pairs.dtype}. Make it integers.")
        if ((pairs < 0) | (pairs >= size)).any():
            raise InputError(f"An edge of graph {number} names a node that it lacks: its ids run from 0 to {size - 1}.")
    sources, targets = np.hstack([pairs + first for pairs, first in zip(edges, np.cumsum(sizes) - sizes, strict=True)])

    def joined(key: str) -> Any:
        arrays = [array_of(data, key) for data in graphs]
        if all(array is None for array in arrays):
            return None
        arrays = [np.atleast_1d(a.toarray() if scipy.sparse.issparse(a) else a) if a is not None else a for a in arrays]
        odd = next((k for k, a in enumerate(arrays) if a is None or a.shape[1:] != np.shape(arrays[0])[1:]), None)
        if odd is not None:
            raise InputError(f"Graph {odd} lacks {key}, or has it in another shape than the others. Make them alike.")
        return np.concatenate(arrays)

    labels = joined("y")
    features = joined("x")
    labels, task = (np.full(len(graphs), UNLABELLED), None) if labels is None else (labels, task)
    if len(labels) not in (len(graphs), sizes.sum()):
        raise InputError("y must have one row in every graph, or a row for each of its nodes.")
    graph = graph_from_arrays(
        "graphs",
        sources=sources,
        targets=targets,
        weights=joined("edge_weight"),
        features=degree_features(targets, sizes.sum()) if features is None else features,
        labels=labels,
        splits=splits_of(joined, len(labels)),
        task=task,
        members=np.repeat(np.arange(len(graphs)), sizes),
    )
    return replace(graph, edges=edge_data(joined, sources, targets))


def read_tu(name: str, edges: Path, indicator: Path, labels: Path, node_labels: Path | None = None) -> Graph:
    """The layout of Morris et al. (2020), which numbers from 1. The features are the node labels, as in the papers."""
    with reading(edges.parent, "a TU data set"):
        sources, targets = np.loadtxt(edges, np.int64, delimiter=",", ndmin=2).T - 1
        members = np.loadtxt(indicator, np.int64) - 1
        classes = np.loadtxt(labels, np.int64)
        features = degree_features(targets, len(members))
        if node_labels:
            features = one_hot(np.loadtxt(node_labels, np.int64))
        # Some name their classes −1 and 1, where a negative label would mean none.
        classes = np.unique(classes, return_inverse=True)[1]
        return graph_from_arrays(
            name, sources=sources, targets=targets, undirected=True, features=features, labels=classes, members=members
        )


def read_ppi(name: str, folder: Path) -> Graph:
    """Read PyG's layout of PPI, which stores the graphs of each split as one graph."""
    parts = list[tuple[np.ndarray, ...]]()
    nodes = 0
    with reading(folder, "PPI's raw files"):
        for part, split in PPI_PARTS.items():
            x, y, graph = (np.load(folder / f"{part}_{kind}.npy") for kind in ("feats", "labels", "graph_id"))
            links = json.loads((folder / f"{part}_graph.json").read_bytes())["links"]
            edges = np.array([(link["source"], link["target"]) for link in links], np.int64).reshape(-1, 2)
            first = parts[-1][3].max() + 1 if parts else 0
            members = first + np.unique(graph, return_inverse=True)[1]
            parts.append(
                (x, y, nodes + edges[edges[:, 0] != edges[:, 1]], members, np.full((len(x), 1), split, np.int8))
            )
            nodes += len(x)
        x, y, edges, members, splits = map(np.concatenate, zip(*parts, strict=True))
        sources, targets = edges.T
        return graph_from_arrays(
            name,
            sources=sources,
            targets=targets,
            undirected=True,
            features=x,
            labels=y,
            splits=splits,
            members=members,
        )
