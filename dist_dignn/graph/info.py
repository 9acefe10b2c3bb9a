"""A graph store's manifest: all that is known of a graph without reading it."""

from typing import Literal

import xxhash
from pydantic import BaseModel

from dist_dignn.graph.encoding import ColumnEncoding, Encoding, LabelType, PairTask, Spelling
from dist_dignn.graph.labels import LABEL_FORMATS, LabelFormat
from dist_dignn.graph.schema import ExampleInfo, HistoryInfo, NodeType, Relation, TableInfo
from dist_dignn.manifest import Manifest

EARLIER_SPLIT = "what the earlier model has seen"
"""What stands for the split column of edges that ``--init`` has split."""


class Cleaning(BaseModel):
    """The rows of the source's edge list that did not become edges of their own."""

    duplicate_edges: int = 0
    zero_weight_edges: int = 0
    mirrored_edges: int = 0
    """Undirected edges that an imported table lists in both directions."""

    def __str__(self) -> str:
        mirrored = f", {self.mirrored_edges:,} listed in both directions" if self.mirrored_edges else ""
        return (
            f"{self.duplicate_edges:,} duplicates merged, {self.zero_weight_edges:,} of zero weight dropped{mirrored}"
        )


class SplitSizes(BaseModel):
    train: int
    val: int
    test: int
    untrained_classes: int
    """Classes that have nodes, but none for training."""


class EdgeInfo(BaseModel):
    """Of the edge table, which a graph has if its edges have features, a label, a time or a split."""

    columns: list[ColumnEncoding] = []
    spelling: Spelling = Spelling()
    label: str | None = None
    time: str | None = None
    split: str | None = None
    """The three are names of columns."""
    task: LabelType = "classification"
    classes: list[str] = []
    label_type: Literal["text", "integer", "boolean"] = "integer"
    directed: bool = True
    """Whether the order of a row's ends means anything. It can in a symmetric graph, such as a bipartite one."""

    # The store fills these in.
    rows: int = 0
    labelled: int = 0
    class_sizes: list[int] = []
    checksums: list[str] = []

    @property
    def features(self) -> int:
        return sum(column.features for column in self.columns)


class GraphInfo(Manifest):
    KIND = "graph store"
    VERSION = 4
    FILE = "graph.json"
    REMEDY = "Make it again from its source; if it lies in the cache, deleting it is enough."

    name: str
    nodes: int
    entries: int
    """Nonzeros of the adjacency matrix: an undirected edge is two."""
    self_loops: int
    symmetric: bool
    weighted: bool
    features: int
    sparse_features: bool
    classes: list[str]
    class_sizes: list[int]
    splits: list[SplitSizes]
    cleaning: Cleaning
    file: str
    checksums: list[str]
    """One for each block."""

    # Version 1 lacks the rest, and had classes only.
    task: LabelType = "classification"
    labelled_nodes: int | None = None
    featureless: bool = False
    """Whether the source had no features, so that these are a stand-in."""
    encoding: Encoding | None = None
    """That of an imported graph, which also has the user's ids and columns in two more files."""
    id_checksums: list[str] = []
    graphs: int = 0
    """Their number, in a set of graphs."""
    graph_level: bool = False
    """Whether the labels are those of whole graphs."""

    # Version 2 lacks the rest.
    edge_table: EdgeInfo | None = None
    end_names: list[str] = []
    """Those of the source and the target column, if the imported table had a header."""
    side_checksums: list[str] = []
    """Of the file with each node's type. Without a schema, there are two if no node was both source and target."""
    pair_task: PairTask | None = None
    """Only in a run's or a model's copy. With it, the labels and the splits above are those of pairs of nodes."""
    node_fingerprint: str | None = None
    """In such a copy, the store's own."""
    two_sided: bool = False
    """In such a copy for links, whether they join two kinds of node, by the import or by the graph's cycles."""

    # Version 3 lacks the rest.
    node_types: list[NodeType] = []
    relations: list[Relation] = []
    """Those of a graph with a schema."""
    tables: list[str] = []
    """The endings of the files with their columns."""
    examples: ExampleInfo | None = None
    dated: bool = False
    """Whether the times are seconds since 1970, and not the user's own numbers."""
    relation: int | None = None
    """In a copy for pairs, the relation whose edges they are. ``edge_table`` then describes that one."""
    database: "GraphInfo | None" = None
    history: HistoryInfo | None = None
    """In the graph of a forecast's examples: the graph that it was made from, and how."""

    @property
    def tables_of_schema(self) -> list[TableInfo]:
        return [*self.node_types, *self.relations]

    @property
    def node_columns(self) -> list[ColumnEncoding] | None:
        """What the features stand for, if that is known."""
        if not self.node_types:
            return self.encoding.columns if self.encoding else None
        marks = (ColumnEncoding(name=f"(is of {kind.name})", kind="flag", width=1) for kind in self.node_types)
        return [
            own for mark, kind in zip(marks, self.node_types, strict=True) for own in (mark, *kind.titled_columns())
        ]

    @property
    def edge_columns(self) -> list[ColumnEncoding]:
        if self.relations:
            return [column for relation in self.relations for column in relation.titled_columns()]
        return self.edge_table.columns if self.edge_table else []

    @property
    def edge_features(self) -> int:
        return sum(column.features for column in self.edge_columns)

    @property
    def is_forecast(self) -> bool:
        """Whether its examples have times."""
        return bool(self.examples and self.examples.time)

    def of_relation(self, number: int) -> "GraphInfo":
        """For a task on the edges of one relation."""
        assert self.edge_table is not None
        relation = self.relations[number]
        ends = self.node_types[relation.source], self.node_types[relation.target]
        time = relation.time or (ends[0].time if relation.foreign_key else None)
        is_labelled = self.examples is not None and self.examples.relation == number
        is_labelled |= self.edge_table.split == EARLIER_SPLIT
        table = self.edge_table if is_labelled else EdgeInfo(checksums=self.edge_table.checksums)
        own = {"columns": relation.columns, "spelling": relation.spelling, "time": time, "rows": relation.rows}
        changes = {"relation": number, "edge_table": table.model_copy(update=own), "end_names": list(relation.keys)}
        return self.model_copy(update=changes)

    @property
    def directed_rows(self) -> bool:
        return self.edge_table is None or self.edge_table.directed

    @property
    def timed_edges(self) -> bool:
        """Whether they have times of their own. Those that an import derives from --node-time do not count."""
        return bool(self.edge_table and self.edge_table.time)

    @property
    def cut_times(self) -> list[float]:
        """If the nodes are split by time: when the validation nodes begin, and the test nodes."""
        return self.encoding.cut_times if self.encoding else []

    @property
    def label_format(self) -> LabelFormat:
        return LABEL_FORMATS[self.task]

    @property
    def labelled(self) -> int:
        return sum(self.class_sizes) if self.labelled_nodes is None else self.labelled_nodes

    @property
    def unlabelled(self) -> int:
        if self.examples:
            return self.examples.rows - self.labelled
        return (self.graphs if self.graph_level else self.nodes) - self.labelled

    @property
    def outputs(self) -> int:
        """The numbers that a model gives for each node."""
        return max(len(self.classes), int(self.label_format.is_regression))

    @property
    def edges(self) -> int:
        return (self.entries + self.self_loops) // 2 if self.symmetric else self.entries

    @property
    def fingerprint(self) -> str:
        """Equal for equal nodes and adjacency, wherever they are stored and under whatever name."""
        if self.node_fingerprint:
            return self.node_fingerprint
        content = self.checksums + self.id_checksums, self.features, self.classes, self.symmetric
        typed = ""
        if self.node_types or self.examples:
            tables = [(own.name, [(c.name, c.values) for c in own.columns]) for own in self.tables_of_schema]
            files = (own.checksums for own in (self.edge_table, self.examples) if own)
            typed = repr((self.side_checksums, *files, tables))
        return xxhash.xxh3_64_hexdigest((repr(content) + typed).encode())

    def identity(self, reads_edge_table: bool) -> str:
        """The ``fingerprint``, of all that a run reads."""
        if self.relation is not None:
            return f"{self.fingerprint}-{self.relation}"
        if self.node_types or not ((reads_edge_table or self.cut_times) and self.edge_table):
            return self.fingerprint
        table = self.edge_table
        content = self.fingerprint, table.checksums, table.classes, [(c.name, c.values) for c in table.columns]
        return xxhash.xxh3_64_hexdigest((repr(content) + ("" if table.directed else "undirected")).encode())
