"""What a request asks about, and what it adds to the graph."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from dist_dignn.errors import InputError
from dist_dignn.graph.block import Matrix
from dist_dignn.graph.edge_rows import EdgeRows


@dataclass(frozen=True, eq=False)
class ListedNodes:
    """Those of one table of a request, in its order. A new node is numbered after the graph's own."""

    node_type: int
    nodes: np.ndarray
    ids: pa.Array


@dataclass(frozen=True, eq=False)
class NodeRows(ListedNodes):
    """New or changed nodes, with the features of their type."""

    features: Matrix
    times: np.ndarray | None = None


@dataclass(eq=False)
class Changes:
    """``new_ids`` and ``new_types`` are those of the nodes from ``first_new`` on.

    Attributes:
        tables: They describe every new node, and every changed one.
        edges: Those of each relation, with that relation's own features.
    """

    first_new: int
    new_ids: list[str] = field(default_factory=list)
    new_types: list[int] = field(default_factory=list)
    listed: list[ListedNodes] = field(default_factory=list)
    tables: list[NodeRows] = field(default_factory=list)
    edges: list[tuple[int, EdgeRows]] = field(default_factory=list)

    @property
    def nodes(self) -> int:
        """Of the graph with them."""
        return self.first_new + len(self.new_ids)

    @property
    def described(self) -> np.ndarray:
        """The nodes of all ``tables``."""
        return np.concatenate([np.empty(0, np.int64), *(table.nodes for table in self.tables)])

    def asked(self, node_type: int | None) -> ListedNodes:
        """The nodes that get an answer: those of the type which the model labels, or of the only table."""
        found = [table for table in self.listed if node_type in (None, table.node_type)]
        if len(found) != 1:
            raise InputError("nodes should have one table, with at least one row, of the type that the model labels.")
        return found[0]

    def __bool__(self) -> bool:
        return bool(self.tables or self.edges)
