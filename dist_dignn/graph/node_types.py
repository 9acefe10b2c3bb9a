"""The two node types of a bipartite graph, such as users and items. There a node is its type and its id."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.store import NO_SIDE, GraphStore

TYPE = "type"
"""The column that names a node's type."""
TYPE_COLUMNS = (TYPE, "node_type")
"""The names that this column may have in an input."""
ENDS = ("source", "target")


def type_names(graph: GraphInfo) -> tuple[str, ...]:
    """The names of the sources' and the targets' types, which are those of the edge table's two columns."""
    named = len(set(filter(None, graph.end_names))) == len(ENDS)
    return tuple(graph.end_names) if named else ENDS


@dataclass(frozen=True, eq=False)
class NodeTypes:
    names: tuple[str, ...]
    sides: np.ndarray
    """For each node, the index of its type's name; ``NO_SIDE`` if it has no edge to tell its type."""

    @classmethod
    def of(cls, store: GraphStore) -> "NodeTypes | None":
        """None unless the graph is bipartite."""
        sides = store.sides()
        return None if sides is None else cls(type_names(store.info), sides)

    def column(self, nodes: np.ndarray) -> pa.Array:
        """The name of each node's type, or null."""
        sides = self.sides[nodes]
        return pa.array(self.names, pa.string()).take(pa.array(sides, mask=sides == NO_SIDE))


def with_types(table: pa.Table, types: NodeTypes | None, nodes: np.ndarray) -> pa.Table:
    """In a bipartite graph, a table or a record batch gains the types of its rows' ``nodes``."""
    return table.append_column(TYPE, types.column(nodes)) if types else table
