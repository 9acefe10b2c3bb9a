"""Nodes without columns, such as venues or tags, are told apart by their ids. A model so learns a vector for each."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from dist_dignn.graph.encoding import ColumnEncoding
from dist_dignn.graph.typed import NodeSet, TypedGraph

IDENTITY = "(id)"
MAX_IDS = 2**14
MIN_EDGES = 2
"""Of a type, the ``MAX_IDS`` nodes with the most edges get a feature, if they have so many."""


def with_identities(graph: TypedGraph) -> TypedGraph:
    """Only where nodes of another type are labelled. A node's own id could only be learned by heart."""
    info = graph.examples.info if graph.examples else None
    if info is None or info.time or len(info.types) > 1:
        return graph
    bare = (kind for kind, nodes in enumerate(graph.nodes) if not nodes.info.columns and kind not in info.types)
    identified = {kind: _identified(graph, kind) for kind in bare}
    return replace(graph, nodes=[identified.get(kind, nodes) for kind, nodes in enumerate(graph.nodes)])


def _identified(graph: TypedGraph, kind: int) -> NodeSet:
    nodes = graph.nodes[kind]
    degrees = np.zeros(len(nodes), np.int64)
    for edges in graph.edges:
        for end, own in ((edges.info.source, edges.rows.sources), (edges.info.target, edges.rows.targets)):
            degrees += np.bincount(own, minlength=len(nodes)) if end == kind else 0
    chosen = np.argsort(-degrees, kind="stable")[:MAX_IDS]
    chosen = np.sort(chosen[degrees[chosen] >= MIN_EDGES])
    if not len(chosen):
        return nodes
    values = nodes.ids.take(chosen).cast(pa.large_string()).to_pylist()
    column = ColumnEncoding(name=IDENTITY, kind="category", width=len(values), values=values)
    info = nodes.info.model_copy(update={"columns": [column]})
    return replace(nodes, info=info, features=identity_features(column, nodes.ids))


def is_identity(columns: list[ColumnEncoding]) -> bool:
    return [column.name for column in columns] == [IDENTITY]


def identity_features(column: ColumnEncoding, ids: pa.Array) -> scipy.sparse.csr_array:
    found = (
        pc.index_in(ids.cast(pa.large_string()), pa.array(column.values, pa.large_string())).fill_null(-1).to_numpy()
    )
    rows = np.flatnonzero(found >= 0)
    return scipy.sparse.csr_array((np.ones(len(rows), np.float32), (rows, found[rows])), (len(ids), column.width))
