"""From the ids and types that a user gives to a store's nodes."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_dignn.errors import InputError
from dist_dignn.graph.node_types import ENDS, NodeTypes, sides_of_relation, type_names
from dist_dignn.graph.store import NO_TYPE, SOURCE_SIDE, TARGET_SIDE, GraphStore
from dist_dignn.ingest import ids as node_ids
from dist_dignn.ingest import names
from dist_dignn.ingest.column import TEXT, Column, shown
from dist_dignn.ingest.node_index import NodeIndex


def same_name(first: str, second: str) -> bool:
    """Whether two names differ at most in case, spacing and ``id``, as ``user``, ``user_id`` and ``UserID`` do."""

    def spellings(name: str) -> set[str]:
        return {names.key(name), f"{names.key(name)}id", f"id{names.key(name)}"}

    return names.key(first) in spellings(second) or names.key(second) in spellings(first)


class NodeLookup:
    """Where types share ids, an id is looked for in one type only: an unknown user 5 is not item 5.

    For a task on one relation, it knows only the nodes at that relation's ends, and the source's type comes first.

    Attributes:
        types: Their names.
        node_types: For each node, an index among those, or ``NO_TYPE``.
        members: The nodes that can be found.
        of_graph: The types as the graph has them.
    """

    def __init__(self, store: GraphStore) -> None:
        self.info = info = store.info
        self.types = type_names(info)
        self.ids = store.ids()
        self.of_graph = NodeTypes.of(store)
        types = self.of_graph.of_nodes if self.of_graph else None
        self._indexes: dict[tuple[int, pa.DataType], tuple[NodeIndex, np.ndarray]] = {}
        self.has_types = types is not None
        self.node_types = np.full(len(self.ids), NO_TYPE) if types is None else types
        self.members = np.arange(len(self.ids))
        self._other_names = tuple(info.end_names) if info.relation is not None else ()
        if info.relation is not None:
            relation = info.relations[info.relation]
            sides = sides_of_relation(store)
            self.members = np.flatnonzero(sides != NO_TYPE)
            self.has_types = relation.source != relation.target
            self.types = (self.types[relation.source], self.types[relation.target]) if self.has_types else relation.keys
            self.node_types = sides if self.has_types else np.full_like(sides, NO_TYPE)

    @cached_property
    def shares_ids(self) -> bool:
        return self.has_types and pc.count_distinct(self.ids.take(self.members)).as_py() < len(self.members)

    def knows_any(self, cells: list[str]) -> bool:
        return bool(pc.any(pc.is_in(self.ids.cast(TEXT), pa.array(cells, TEXT))).as_py())

    def type_named(self, name: str) -> int | None:
        """The type with this name, or with one like it: ``items``, ``item_no``, or ``target``."""
        for titles in (self.types, self._other_names, ENDS * (len(self.types) == len(ENDS))):
            found = names.lookup(list(titles), name) or [k for k, title in enumerate(titles) if same_name(title, name)]
            if len(found) == 1:
                return found[0]
        alike = names.with_same_nouns(self.types, name)
        return alike[0] if len(alike) == 1 else None

    def type_of(self, node_type: str) -> int:
        """The one that ``--type`` names."""
        if not self.has_types:
            raise InputError(f"--type chooses among node types, but {self.info.name} has one here. Leave it out.")
        if (found := self.type_named(str(node_type))) is None:
            raise InputError(f"{self.info.name} has no node type {node_type!r}. Pass {self._type_options()}.")
        return found

    def _type_options(self) -> str:
        return " or ".join(f"--type {name!r}" for name in self.types)

    def _find(self, ids: pa.Array, node_type: int) -> np.ndarray:
        """Return each id's node, or −1. If several types have the id, the node is of ``node_type``."""
        kind = ids.type if ids.type == self.ids.type else TEXT
        if (node_type, kind) not in self._indexes:
            order = self.members[np.argsort(self.node_types[self.members] != node_type, kind="stable")]
            index = NodeIndex()
            firsts = np.unique(index.number(self.ids.take(order).cast(kind)), return_index=True)[1]
            self._indexes[node_type, kind] = index, np.append(order[firsts], -1)
        index, nodes = self._indexes[node_type, kind]
        return nodes[index.find(ids.cast(kind))]

    def nodes(
        self, column: Column, sides: np.ndarray, *, strict: bool = False, new_sources: bool = False
    ) -> np.ndarray:
        """Look up each row's node on the side that ``sides`` gives for it.

        Where ids are unique, a node on the other side is accepted too, unless ``strict`` is set. With
        ``new_sources``, an id of the sources' type that the graph lacks gives −1, unless it looks like a typing error.
        """
        ids = node_ids.read_ids(column)
        nodes = np.full(len(ids), -1)
        for side in np.unique(sides):
            rows = np.flatnonzero(sides == side)
            nodes[rows] = self._find(ids.take(rows), side)
            rows = rows[nodes[rows] < 0]
            if len(rows):
                nodes[rows] = self._find(node_ids.without_formatting(ids).take(rows), side)
        new = self._are_new_sources(ids, nodes, sides) if new_sources else np.zeros(len(ids), bool)
        if (unknown := (nodes < 0) & ~new).any():
            hint = node_ids.similar_id_hint(ids[int(unknown.argmax())].as_py(), self.ids)
            remedy = "Remove such rows; or import a graph that has these nodes, and pass it as --graph."
            raise column.refusal(unknown, f"is no node of {self.info.name}", f"{hint} {remedy}".lstrip())
        if (strict or self.shares_ids) and (other := (self.node_types[nodes] == 1 - sides) & ~new).any():
            side = sides[other.argmax()]
            raise column.refusal(
                other,
                f"is no node on that side of {self.info.name}",
                f"It is read as of the type {self.types[side]!r}, but only {self.types[1 - side]!r} has that id. "
                "Remove such rows, or name the column after its type.",
            )
        return np.where(new, -1, nodes)

    def _are_new_sources(self, ids: pa.Array, nodes: np.ndarray, sides: np.ndarray) -> np.ndarray:
        """Where the types share ids, a new user may have the id of an item."""
        unknown = nodes < 0
        of_another_kind = ids.type != self.ids.type and pa.types.is_integer(self.ids.type)
        if unknown.any() and (
            of_another_kind or node_ids.similar_id_hint(ids[int(unknown.argmax())].as_py(), self.ids)
        ):
            return np.zeros(len(ids), bool)
        return (sides == SOURCE_SIDE) & (unknown | (self.shares_ids & (self.node_types[nodes] == TARGET_SIDE)))

    def node(self, given: object, node_type: str | None, usual_type: int | None) -> int:
        """The node of one id, as it was typed. Where types share ids, one without a type is of the ``usual_type``."""
        wanted = usual_type if node_type is None else self.type_of(node_type)
        node = int(self._find(pa.array([str(given).strip()], TEXT), wanted or 0)[0])
        if node < 0:
            hint = node_ids.similar_id_hint(str(given), self.ids).strip() or "Check the id, or --graph."
            raise InputError(f"{given!r} is no node of {self.info.name}. {hint}")
        if node_type is None and not self.shares_ids:
            return node
        if wanted is None:
            raise InputError(f"The node types of {self.info.name} share ids. Pass {self._type_options()}.")
        if (found := self.node_types[node]) not in (wanted, NO_TYPE):
            raise InputError(
                f"{self.info.name} has no node {shown(given)} of the type {self.types[wanted]!r}. "
                f"For the other type's, pass --type {self.types[found]!r}."
            )
        return node
