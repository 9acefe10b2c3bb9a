"""A graph with node types and relations, in memory. A store has one id space for it, with a range for each type.

In the store each type has features of its own, after one that marks the type. So any model's first Linear is an
encoder for each type. The adjacency has every edge in both directions, and the edge table says which relation it is of.
"""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import scipy.sparse

from dist_dignn.errors import InputError
from dist_dignn.executor import Executor
from dist_dignn.graph.block import BLOCK_ELEMENTS, SPARSE_BELOW, UNUSED, Matrix, NodeBlock, no_labels, offsets_of
from dist_dignn.graph.edge_rows import EdgeData, EdgeRows
from dist_dignn.graph.edges import cuts
from dist_dignn.graph.encoding import Encoding, LabelType
from dist_dignn.graph.examples import Examples
from dist_dignn.graph.info import Cleaning, EdgeInfo, GraphInfo
from dist_dignn.graph.node_types import type_names
from dist_dignn.graph.schema import ExampleInfo, NodeType, Relation
from dist_dignn.graph.sorted_edges import Edges, SortedEdges
from dist_dignn.graph.store import EDGE_COLUMNS, MAX_NODES, Graph, GraphStore, node_columns_file, relation_columns_file
from dist_dignn.long_steps import with_progress
from dist_dignn.storage import Location

MAX_TABLES = 1000
"""Of node types, and of relations."""
ALWAYS = -np.inf
"""The time of a row that has none."""


@dataclass(frozen=True, eq=False)
class NodeSet:
    """The nodes of one type.

    Attributes:
        features: (nodes, ``info.features``), in float32.
        columns: As they stood in the user's table, for a model to encode in its own way.
    """

    info: NodeType
    ids: pa.Array
    features: Matrix
    times: np.ndarray | None = None
    columns: pa.Table = field(default_factory=lambda: pa.table({}))

    def __len__(self) -> int:
        return len(self.ids)

    def times_of(self, nodes: np.ndarray) -> np.ndarray:
        return np.full(len(nodes), ALWAYS) if self.times is None else self.times[nodes]


@dataclass(frozen=True, eq=False)
class EdgeSet:
    """The edges of one relation. Their ends are numbered within their types."""

    info: Relation
    rows: EdgeRows
    columns: pa.Table = field(default_factory=lambda: pa.table({}))


@dataclass(frozen=True, eq=False)
class ExampleSet:
    """The examples' nodes are numbered within their types, and ``roles`` has a column for each split."""

    info: ExampleInfo
    rows: Examples
    task: LabelType
    classes: list[str]


@dataclass(frozen=True, eq=False)
class TypedGraph:
    """``encoding`` is that of an imported graph. ``members`` has each node's graph, in a set of graphs."""

    name: str
    nodes: list[NodeSet]
    edges: list[EdgeSet]
    examples: ExampleSet | None = None
    encoding: Encoding | None = None
    dated: bool = False
    members: np.ndarray | None = None

    @property
    def starts(self) -> np.ndarray:
        """The first node of each type in the store, and then the number of nodes."""
        return offsets_of(np.array([len(nodes) for nodes in self.nodes]))

    def times_of(self, edges: EdgeSet) -> np.ndarray:
        """An edge is no older than its ends."""
        rows = edges.rows
        of_sources = self.nodes[edges.info.source].times_of(rows.sources)
        times = np.maximum(of_sources, self.nodes[edges.info.target].times_of(rows.targets))
        return times if rows.times is None else np.maximum(times, rows.times)

    @contextmanager
    def as_graph(self, executor: Executor | None = None, folder: Location | None = None) -> Iterator[Graph]:
        """What a store is written from. ``executor`` sorts the edges in ``folder``."""
        starts = self.starts
        self._check_sizes()
        edges = self._edge_data()
        ends = Edges(edges.rows.sources, edges.rows.targets)
        pieces = [ends.take(slice(first, first + BLOCK_ELEMENTS)) for first in range(0, len(ends[0]), BLOCK_ELEMENTS)]
        with tempfile.TemporaryDirectory(prefix="dist-dignn-") as scratch:
            folder = folder or Location.of(scratch)
            sorter = executor or Executor()
            adjacency = SortedEdges(_itself, pieces, int(starts[-1]), folder, sorter, weighted=False, directed=False)
            yield self._graph(adjacency, edges)

    def _check_sizes(self) -> None:
        if not 0 < self.starts[-1] <= MAX_NODES:
            raise InputError(f"The graph has {self.starts[-1]:,} nodes, but it should have from 1 to {MAX_NODES:,}.")
        for count, what in ((len(self.nodes), "node types"), (len(self.edges), "relations")):
            if count > MAX_TABLES:
                raise InputError(f"There are {count:,} {what}, over the limit of {MAX_TABLES:,}. Merge the rare ones.")

    def _graph(self, adjacency: SortedEdges, edges: EdgeData) -> Graph:
        examples = self.examples
        of_nodes = examples is not None and examples.info.relation is None
        ids = [nodes.ids for nodes in self.nodes]
        id_type = pa.int64() if all(some.type == pa.int64() for some in ids) else pa.large_string()
        types = [
            nodes.info.model_copy(update={"rows": len(nodes), "integer_ids": nodes.ids.type == pa.int64()})
            for nodes in self.nodes
        ]
        described = {
            "node_types": types,
            "relations": [each.info.model_copy(update={"rows": len(each.rows)}) for each in self.edges],
            "dated": self.dated,
        }
        tables = {node_columns_file(number): nodes.columns for number, nodes in enumerate(self.nodes)}
        tables |= {relation_columns_file(number): each.columns for number, each in enumerate(self.edges)}
        timed = any(nodes.times is not None for nodes in self.nodes)
        return Graph(
            self.name,
            self._blocks(adjacency),
            examples.classes if examples and of_nodes else [],
            symmetric=True,
            cleaning=Cleaning(),
            task=examples.task if examples and of_nodes else "classification",
            encoding=self.encoding,
            ids=pa.concat_arrays([some.cast(id_type) for some in ids]),
            edges=edges,
            types=np.repeat(np.arange(len(self.nodes), dtype=np.int16), np.diff(self.starts)),
            times=np.concatenate([nodes.times_of(np.arange(len(nodes))) for nodes in self.nodes]) if timed else None,
            examples=(examples.info, self._in_store(examples)) if examples else None,
            tables={name: table for name, table in tables.items() if table.num_columns},
            described=described,
        )

    def _in_store(self, examples: ExampleSet) -> Examples:
        return replace(examples.rows, nodes=examples.rows.nodes + self.starts[examples.info.types])

    def _edge_data(self) -> EdgeData:
        """One table of all relations, each with its own columns of the features."""
        sizes = offsets_of(np.array([len(edges.rows) for edges in self.edges], np.int64))
        widths = offsets_of(np.array([edges.info.features for edges in self.edges], np.int64))
        ends = np.empty((2, sizes[-1]), np.int32)
        features = np.zeros((sizes[-1], widths[-1]), np.float32)
        times = np.empty(sizes[-1])
        for number, edges in enumerate(self.edges):
            own = slice(*sizes[number : number + 2])
            ends[0, own] = edges.rows.sources + self.starts[edges.info.source]
            ends[1, own] = edges.rows.targets + self.starts[edges.info.target]
            features[own, slice(*widths[number : number + 2])] = edges.rows.features
            times[own] = self.times_of(edges)
        relations = np.repeat(np.arange(len(self.edges), dtype=np.int16), np.diff(sizes))
        rows = EdgeRows(ends[0], ends[1], features, times=times if (times > ALWAYS).any() else None)
        rows = replace(rows, relations=relations)
        examples = self.examples
        if examples is None or examples.info.relation is None:
            return EdgeData(EdgeInfo(), rows, pa.table({}))
        return _with_labels(rows, examples, self.encoding)

    def _node_labels(self) -> tuple[np.ndarray, np.ndarray]:
        """With the roles. Only examples that are single nodes without a time stand at their nodes."""
        count = self.starts[-1]
        examples = self.examples
        if examples is None or examples.info.relation is not None:
            return no_labels(np.empty(0, np.int32), count), np.zeros((count, 1), np.int8)
        rows = self._in_store(examples)
        assert rows.labels is not None and rows.roles is not None
        labels = no_labels(rows.labels, count)
        roles = np.full((count, rows.roles.shape[1]), UNUSED, np.int8)
        if examples.info.time is None:
            labels[rows.nodes[:, 0]] = rows.labels
            roles[rows.nodes[:, 0]] = rows.roles
        return labels, roles

    def _blocks(self, adjacency: SortedEdges) -> Iterator[NodeBlock]:
        labels, roles = self._node_labels()
        features = _SideBySide(self.nodes)
        ends = cuts(adjacency.degrees + features.elements)
        blocks = with_progress("Writing the store", adjacency.blocks(ends), len(ends) - 1)
        for span, offsets, neighbors, _ in blocks:
            members = None if self.members is None else self.members[span]
            yield NodeBlock(offsets, neighbors, None, features.rows(span), labels[span], roles[span], members)

    @classmethod
    def read(cls, store: GraphStore) -> "TypedGraph":
        """Of any store. One that was not imported with a schema has one relation, and one node type or two."""
        info = store.info
        types = store.types() if info.node_types or _has_two_types(store) else None
        types = np.zeros(info.nodes, np.int16) if types is None else types
        members = [np.flatnonzero(types == number) for number in range(len(_node_types(store)))]
        within = np.empty(info.nodes, np.int32)
        for own in members:
            within[own] = np.arange(len(own))
        examples = None
        if info.examples:
            rows = store.examples()
            labelled = info.edge_table if info.examples.relation is not None and info.edge_table else info
            examples = ExampleSet(
                info.examples, replace(rows, nodes=within[rows.nodes]), labelled.task, labelled.classes
            )
        nodes = list(_read_nodes(store, members))
        return cls(info.name, nodes, list(_read_edges(store, within)), examples, info.encoding, info.dated)


def _itself(edges: Edges) -> Edges:
    return edges


def _with_labels(rows: EdgeRows, examples: ExampleSet, encoding: Encoding | None) -> EdgeData:
    given = examples.rows
    assert given.labels is not None and given.roles is not None
    own = rows.relations == examples.info.relation
    labels = no_labels(given.labels, len(rows))
    labels[own] = given.labels
    rows = replace(rows, labels=labels)
    info = EdgeInfo(label=encoding.labels[0] if encoding and encoding.labels else "edge_label")
    if given.roles.any():
        roles = np.zeros(len(rows), np.int8)
        roles[own] = given.roles[:, 0]
        rows = replace(rows, roles=roles)
        info.split = encoding.splits[0] if encoding and encoding.splits else "masks"
    labelling: dict[str, object] = {"task": examples.task, "classes": examples.classes}
    labelling |= {"label_type": encoding.label_type} if encoding else {}
    return EdgeData(info.model_copy(update=labelling), rows, pa.table({}))


class _SideBySide:
    """The features of all types, made a block of nodes at a time."""

    def __init__(self, sets: Sequence[NodeSet]) -> None:
        self._sets = sets
        self._starts = offsets_of(np.array([len(nodes) for nodes in sets]))
        self._columns = offsets_of(np.array([1 + nodes.info.features for nodes in sets]))
        nonzeros = [1 + _nonzeros(nodes.features) // max(len(nodes), 1) for nodes in sets]
        self.elements = np.repeat(nonzeros, np.diff(self._starts))
        self._dense = self.elements.mean() >= SPARSE_BELOW * self._columns[-1]

    def rows(self, span: slice) -> Matrix:
        pieces = []
        for nodes, start, column in zip(self._sets, self._starts, self._columns, strict=False):
            own = scipy.sparse.csr_array(nodes.features[max(span.start - start, 0) : max(span.stop - start, 0)])
            mark = scipy.sparse.csr_array(np.ones((own.shape[0], 1), np.float32))
            marked = scipy.sparse.hstack([mark, own], "csr", np.float32)
            shape = own.shape[0], self._columns[-1]
            pieces.append(scipy.sparse.csr_array((marked.data, marked.indices + column, marked.indptr), shape))
        joined = scipy.sparse.vstack(pieces, "csr")
        joined.sum_duplicates()
        return joined.toarray() if self._dense else joined


def _nonzeros(matrix: Matrix) -> int:
    return int(np.count_nonzero(matrix)) if isinstance(matrix, np.ndarray) else matrix.nnz


def _has_two_types(store: GraphStore) -> bool:
    """Without a schema, only those of ``--bipartite`` are sure to be two kinds of node."""
    info = store.info
    return bool(info.side_checksums and info.edge_table and info.edge_table.directed and info.symmetric)


def _node_types(store: GraphStore) -> list[NodeType]:
    info = store.info
    if info.node_types:
        return info.node_types
    assert info.encoding is not None
    own = {"columns": info.encoding.columns * (not info.featureless), "spelling": info.encoding.spelling}
    integer_ids = store.ids().type == pa.int64()
    names = type_names(info) if _has_two_types(store) else ("nodes",)
    return [NodeType.model_validate({"name": name, "integer_ids": integer_ids, **own}) for name in names]


def _relations(store: GraphStore) -> list[Relation]:
    info = store.info
    if info.node_types:
        return info.relations
    table = info.edge_table or EdgeInfo()
    own = table.model_dump(include={"columns", "spelling", "time"})
    return [Relation(name="edges", source=0, target=int(_has_two_types(store)), **own)]


def _read_nodes(store: GraphStore, members: list[np.ndarray]) -> Iterator[NodeSet]:
    info = store.info
    features = scipy.sparse.vstack([scipy.sparse.csr_array(block.features) for _, block in store.blocks()], "csr")
    ids = store.ids()
    times = store.times()
    end = 0
    for number, (kind, own) in enumerate(zip(_node_types(store), members, strict=True)):
        first = end + 1 if info.node_types else 0
        end = first + kind.features
        columns = store.table(node_columns_file(number)) if info.node_types else store.columns().take(own)
        own_ids = ids.take(own).cast(pa.int64() if kind.integer_ids else ids.type)
        own_times = times[own] if times is not None and kind.time else None
        yield NodeSet(kind, own_ids, features[own][:, first:end], own_times, columns)


def _read_edges(store: GraphStore, within: np.ndarray) -> Iterator[EdgeSet]:
    info: GraphInfo = store.info
    rows = store.edges()
    end = 0
    for number, relation in enumerate(_relations(store)):
        own = rows if rows.relations is None else rows[rows.relations == number]
        features = own.features[:, end : end + relation.features]
        end += relation.features
        times = own.times if relation.time else None
        if info.node_types:
            columns = store.table(relation_columns_file(number))
        else:
            columns = store.columns(EDGE_COLUMNS) if info.edge_table else pa.table({})
        yield EdgeSet(relation, EdgeRows(within[own.sources], within[own.targets], features, times=times), columns)
