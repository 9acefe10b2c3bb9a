"""From a request's ``nodes`` and ``edges`` to ``Changes``."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse

from dist_dignn.errors import InputError
from dist_dignn.graph.block import Matrix
from dist_dignn.graph.edge_rows import EdgeRows
from dist_dignn.graph.encoding import ColumnEncoding, Spelling
from dist_dignn.graph.identities import identity_features, is_identity
from dist_dignn.graph.info import EdgeInfo, GraphInfo
from dist_dignn.graph.node_types import ENDS, TYPE_COLUMNS, type_names
from dist_dignn.graph.schema import NodeType, Relation
from dist_dignn.graph.store import GraphStore
from dist_dignn.ingest import names
from dist_dignn.ingest.column import TEXT, Column
from dist_dignn.ingest.ids import as_integers, read_ids, without_formatting
from dist_dignn.ingest.importer import DEGREE
from dist_dignn.ingest.node_index import UNKNOWN, NodeIndex
from dist_dignn.ingest.node_lookup import same_name
from dist_dignn.ingest.schema.asked import checked_times
from dist_dignn.ingest.schema.keys import key_values
from dist_dignn.ingest.times import read_times
from dist_dignn.online.changes import Changes, ListedNodes, NodeRows
from dist_dignn.online.tables import MAX_EDGES, MAX_NODES, RequestTable, as_text, tables_by_name

MATRIX_NAMES = "features", "x"


class RequestReader:
    """A graph without a schema is read as one with a single relation, and one node type or two.

    Args:
        store: The graph, with the user's ids.
        trained: The manifest of the model's graph, which has the encodings.
        usual_type: That of a table of nodes which does not say.
        reads_edge_features: Whether the model does.
        usual_time: For a forecast, a time that it was trained on.
    """

    def __init__(
        self,
        store: GraphStore,
        trained: GraphInfo,
        usual_type: int | None,
        reads_edge_features: bool,
        usual_time: float | None = None,
    ) -> None:
        self._info = store.info
        self._trained = trained
        self._usual_time = usual_time
        ids = store.ids()
        types = store.types()
        self._keeps_types_apart = types is not None and (bool(trained.node_types) or _share_ids(ids))
        self._of_nodes = np.zeros(len(ids), np.int8) if types is None else types
        self.types = trained.node_types or _plain_types(store, trained)
        self.relations = trained.relations or [_plain_relation(store.info, trained, len(self.types))]
        self._reads_edge_features = reads_edge_features
        self._usual_type = 0 if len(self.types) == 1 else usual_type
        self._members = [np.flatnonzero(self._of_nodes == kind) for kind in range(len(self.types))]
        if not self._keeps_types_apart:
            self._members = [np.arange(len(ids))]
        self._indexes = [NodeIndex() for _ in self._members]
        for index, members in zip(self._indexes, self._members, strict=True):
            index.number(ids.take(members).cast(TEXT))
        self._parents = self._stored_parents(store)

    def read(self, nodes: Any, edges: Any, *, adds_sources: bool = False) -> Changes:
        """With ``adds_sources``, an edge may start at a new node that ``nodes`` lacks."""
        changes = Changes(self._info.nodes)
        tables = self._node_tables(nodes)
        columns = [self._id_column(kind, table) for kind, table in tables.items()]
        changes.listed = [self._listed(kind, ids, changes) for kind, ids in zip(tables, columns, strict=True)]
        for listed, table, ids in zip(changes.listed, tables.values(), columns, strict=True):
            if len(rows := self._described_rows(listed, table, ids)):
                self._describe(listed, table, rows, changes)
        own = [number for number, relation in enumerate(self.relations) if not relation.foreign_key]
        titles = [self.relations[number].name for number in own]
        usual = own.index(self._trained.relation) if self._trained.relation in own else 0 if len(own) == 1 else None
        for number, table in tables_by_name(edges, titles, usual, "edges", MAX_EDGES).items():
            changes.edges.append(
                (own[number], self._edge_rows(self.relations[own[number]], table, changes, adds_sources))
            )
        self._describe_the_rest(changes)
        return changes

    def _node_tables(self, given: Any) -> dict[int, RequestTable]:
        """A single table may say by a column which type it is of."""
        titles = [kind.name for kind in self.types]
        tables = tables_by_name(given, titles, self._usual_type or 0, "nodes", MAX_NODES)
        if len(titles) == 1 or len(tables) != 1 or (table := next(iter(tables.values()))).name != "nodes":
            return tables
        column = table.find(*TYPE_COLUMNS)
        stated = set(as_text(column.values.fill_null(""))) if column and column.is_text else set()
        named = {kind for kind, title in enumerate(titles) for own in stated if same_name(title, own)}
        if len(named) > 1 or (not named and self._usual_type is None):
            raise InputError(f"Give nodes as a dict with a table for each type, as in {{{titles[0]!r}: [...]}}.")
        return {named.pop() if named else self._usual_type or 0: table}

    def _in_graph(self, kind: int, ids: pa.Array) -> np.ndarray:
        """Each id's node, or ``UNKNOWN``."""
        which = kind * self._keeps_types_apart
        ids = ids.cast(TEXT)
        found = self._indexes[which].find(ids)
        if (found == UNKNOWN).any() and not (plain := without_formatting(ids)).equals(ids):
            found = np.where(found == UNKNOWN, self._indexes[which].find(plain), found)
        nodes = np.full(len(ids), UNKNOWN)
        nodes[found != UNKNOWN] = self._members[which][found[found != UNKNOWN]]
        return nodes

    def _find(self, kind: int, ids: pa.Array, changes: Changes, *, adds: bool = False) -> np.ndarray:
        """Also among the request's new nodes. If it ``adds``, any other id becomes one of those."""
        nodes = self._in_graph(kind, ids)
        listed = enumerate(zip(changes.new_types, changes.new_ids, strict=True), changes.first_new)
        new = {name: node for node, (own, name) in listed if own == kind or not self._keeps_types_apart}
        unknown = np.flatnonzero(nodes == UNKNOWN)
        for row, name in zip(unknown, as_text(ids.take(unknown)), strict=True):
            if adds and name not in new:
                new[name] = changes.nodes
                changes.new_ids.append(name)
                changes.new_types.append(kind)
            nodes[row] = new.get(name, UNKNOWN)
        return nodes

    def _id_column(self, kind: int, table: RequestTable) -> Column:
        """A type without a table may have its ids under the name of a key that leads to it."""
        info = self.types[kind]
        titles = [info.id_column, *names.IDS, info.name]
        if self._trained.encoding and self._trained.node_types and not info.id_column:
            titles += [own.keys[1] for own in self.relations if own.target == kind]
            titles += [own.keys[0] for own in self.relations if own.source == kind and not own.foreign_key]
            if table.find(*titles) is None:
                return Column("row", pa.array(np.arange(table.rows) + len(self._members[kind])), str)
        return table.column(*titles)

    def _listed(self, kind: int, column: Column, changes: Changes) -> ListedNodes:
        ids = read_ids(column)
        nodes = self._find(kind, ids, changes, adds=True)
        again = np.ones(len(nodes), bool)
        again[np.unique(nodes, return_index=True)[1]] = False
        if again.any():
            raise column.refusal(again, "is listed already", "Give each node one row.")
        return ListedNodes(kind, nodes, as_integers(ids) if self.types[kind].integer_ids else ids.cast(TEXT))

    def _described_rows(self, listed: ListedNodes, table: RequestTable, ids: Column) -> np.ndarray:
        """Those that give a node's columns. Any other asks for a known node as it is."""
        info = self.types[listed.node_type]
        is_new = listed.nodes >= self._info.nodes
        features = {names.key(own.name) for own in info.columns}
        types = {title for title in table.header if title in TYPE_COLUMNS and names.key(title) not in features}
        is_bare = table.gives_only({ids.name, *types}, ~is_new)
        has_columns = bool(info.columns) and not is_identity(info.columns)
        if (has_columns or info.time) and (is_bare & is_new).any():
            remedy = "For a new node, give the columns that the graph was imported with."
            raise ids.refusal(is_bare & is_new, f"is no node of {self._info.name}", remedy)
        return np.flatnonzero(is_new | (~is_bare & (has_columns or bool(self._trained.node_types))))

    def _describe(self, listed: ListedNodes, table: RequestTable, rows: np.ndarray, changes: Changes) -> None:
        info = self.types[listed.node_type]
        table = table.take(rows)
        ids = listed.ids.take(rows)
        features = self._features(info, table, ids)
        changes.tables.append(
            NodeRows(listed.node_type, listed.nodes[rows], ids, features, self._times(info.time, table))
        )
        self._add_foreign_keys(changes.tables[-1], table, changes)

    def _describe_the_rest(self, changes: Changes) -> None:
        """A new node that only an edge names has an empty cell in each column, as it would in an import."""
        rest = np.setdiff1d(np.arange(changes.first_new, changes.nodes), changes.described)
        kinds = np.array(changes.new_types, np.int64)[rest - changes.first_new]
        for kind in np.unique(kinds).tolist():
            info = self.types[kind]
            nodes = rest[kinds == kind]
            ids = pa.array(changes.new_ids, TEXT).take(nodes - changes.first_new)
            features = self._features(info, RequestTable.empty(info.columns, len(nodes)), ids)
            changes.tables.append(NodeRows(kind, nodes, ids, features))

    def _features(self, info: NodeType, table: RequestTable, ids: pa.Array) -> Matrix:
        if is_identity(info.columns):
            return identity_features(info.columns[0], ids)
        return table.features(info.columns, info.spelling, MATRIX_NAMES)

    def _times(self, title: str | None, table: RequestTable) -> np.ndarray | None:
        """A forecast needs them. Otherwise a row without one is taken for the latest."""
        column = table.find(title, "time") if title else None
        reader = table.reader(self._trained.encoding.spelling if self._trained.encoding else Spelling())
        if title and self._usual_time is not None:
            return checked_times(column or table.column(title), reader, self._trained, self._usual_time)
        return read_times(column, reader, True, "Fill it in, or leave the column out.") if column else None

    def _known(self, kind: int, column: Column, ids: pa.Array, changes: Changes) -> np.ndarray:
        nodes = self._find(kind, ids, changes)
        if (nodes == UNKNOWN).any():
            what = f"id of {self.types[kind].name}" if self._keeps_types_apart else f"node of {self._info.name}"
            raise column.refusal(nodes == UNKNOWN, f"is no {what}", "List a new node under nodes too.")
        return nodes

    def _add_foreign_keys(self, rows: NodeRows, table: RequestTable, changes: Changes) -> None:
        """A known node must keep its own, since a request removes no edge."""
        is_new = rows.nodes >= changes.first_new
        for number, relation in enumerate(self.relations):
            if not relation.foreign_key or relation.source != rows.node_type:
                continue
            if not is_new.any() and table.find(relation.keys[1]) is None:
                continue
            column = table.column(relation.keys[1])
            present, keys = key_values(column)
            targets = np.full(table.rows, UNKNOWN)
            targets[present] = self._known(relation.target, column.take(present), keys, changes)
            stored = self._parents[number].take(rows.nodes - self._members[rows.node_type][:1].sum(), mode="clip")
            if (changed := ~is_new & (targets != stored)).any():
                remedy = "A request cannot change a key. Send the row under a new id, or import the tables again."
                raise column.refusal(changed, "differs from the graph's", remedy)
            if (added := is_new & (targets != UNKNOWN)).any():
                changes.edges.append((number, EdgeRows.plain(rows.nodes[added], targets[added])))

    def _stored_parents(self, store: GraphStore) -> dict[int, np.ndarray]:
        """For each foreign key, the node that each row of its table names."""
        keys = {number: self._members[own.source] for number, own in enumerate(self.relations) if own.foreign_key}
        parents = {number: np.full(max(len(rows), 1), UNKNOWN) for number, rows in keys.items()}
        for piece in store.edge_pieces() if keys else ():
            for number, rows in keys.items():
                own = piece.relations == number
                parents[number][np.searchsorted(rows, piece.sources[own])] = piece.targets[own]
        return parents

    def _edge_rows(self, relation: Relation, table: RequestTable, changes: Changes, adds_sources: bool) -> EdgeRows:
        usual = names.edge_ends(table.header)
        fallback = ENDS if usual is None else [table.header[index] for index in usual]
        columns = [table.column(*titles) for titles in zip(relation.keys, fallback, strict=True)]
        ids = [read_ids(column) for column in columns]
        if adds_sources:
            self._find(relation.source, ids[0], changes, adds=True)
        kinds = relation.source, relation.target
        rows = EdgeRows.plain(*map(self._known, kinds, columns, ids, [changes] * 2))
        if self._reads_edge_features:
            features = table.features(relation.columns, relation.spelling)
            rows = replace(rows, features=scipy.sparse.csr_array(features).toarray())
        weights = table.weights() if self._info.weighted else None
        return replace(rows, weights=weights, times=self._times(relation.time, table))


def _share_ids(ids: pa.Array) -> bool:
    return len(ids.unique()) < len(ids)


def _plain_types(store: GraphStore, trained: GraphInfo) -> list[NodeType]:
    encoding = trained.encoding
    if encoding is None:
        columns = [ColumnEncoding(name="x", kind="sparse", width=trained.features)] * (not trained.featureless)
    else:
        columns = [column for column in encoding.columns if column.name != DEGREE]
    own = {"columns": columns, "integer_ids": store.ids().type == pa.int64()}
    own |= {"spelling": encoding.spelling, "id_column": encoding.id_column} if encoding else {}
    titles = type_names(store.info) if store.info.side_checksums else ("nodes",)
    return [NodeType.model_validate({"name": title, **own}) for title in titles]


def _plain_relation(info: GraphInfo, trained: GraphInfo, types: int) -> Relation:
    own = (trained.edge_table or EdgeInfo()).model_dump(include={"columns", "spelling", "time"})
    source, target = info.end_names or ENDS
    return Relation(name="edges", source=0, target=types - 1, keys=(source, target), **own)
