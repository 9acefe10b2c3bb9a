"""The types of a graph's nodes, such as users and items. Where there are any, a node is its type and its id."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.store import NO_SIDE, NO_TYPE, SOURCE_SIDE, TARGET_SIDE, GraphStore

TYPE = "type"
"""The column that names a node's type."""
TYPE_COLUMNS = (TYPE, "node_type")
"""The names that this column may have in an input."""
ENDS = ("source", "target")


def type_names(graph: GraphInfo) -> tuple[str, ...]:
    """Those of the schema. The two types of a bipartite edge table are named after its columns."""
    if graph.node_types:
        return tuple(kind.name for kind in graph.node_types)
    named = len(set(filter(None, graph.end_names))) == len(ENDS)
    return tuple(graph.end_names) if named else ENDS


@dataclass(frozen=True, eq=False)
class NodeTypes:
    names: tuple[str, ...]
    of_nodes: np.ndarray
    """For each node, the index of its type's name; ``NO_TYPE`` if it has no edge to tell its type."""

    @classmethod
    def of(cls, store: GraphStore) -> "NodeTypes | None":
        types = store.types()
        return None if types is None else cls(type_names(store.info), types)

    def column(self, nodes: np.ndarray) -> pa.Array:
        """The name of each node's type, or null."""
        types = self.of_nodes[nodes]
        return pa.array(self.names, pa.string()).take(pa.array(types, mask=types == NO_TYPE))


def with_types(table: pa.Table, types: NodeTypes | None, nodes: np.ndarray) -> pa.Table:
    """In a graph with types, a table or a record batch gains those of its rows' ``nodes``."""
    return table.append_column(TYPE, types.column(nodes)) if types else table


def sides_of_relation(store: GraphStore) -> np.ndarray:
    """For each node, the end of the task's relation that its type is at. If that is both, it is the source."""
    assert store.info.relation is not None
    relation = store.info.relations[store.info.relation]
    types = store.types()
    ends = [types == relation.source, types == relation.target]
    return np.select(ends, [SOURCE_SIDE, TARGET_SIDE], NO_SIDE).astype(np.int8)


def as_given(ids: pa.Array, graph: GraphInfo, node_type: int | None) -> pa.Array:
    """Ids of one type as its table had them. A store has text, if any other type has."""
    integers = node_type is not None and graph.node_types and graph.node_types[node_type].integer_ids
    return ids.cast(pa.int64()) if integers else ids
