"""What a manifest says of a graph with several node types and relations, and of its examples."""

from pydantic import BaseModel

from dist_dignn.graph.encoding import ColumnEncoding, Spelling


class TableInfo(BaseModel):
    """A node type or a relation.

    Attributes:
        columns: How its columns have become features.
        time: The column that says from when on a row is known.
    """

    name: str
    rows: int = 0
    columns: list[ColumnEncoding] = []
    spelling: Spelling = Spelling()
    time: str | None = None

    @property
    def features(self) -> int:
        return sum(column.features for column in self.columns)

    def titled_columns(self) -> list[ColumnEncoding]:
        """Under names like ``users.age``."""
        return [column.model_copy(update={"name": f"{self.name}.{column.name}"}) for column in self.columns]


class NodeType(TableInfo):
    """``integer_ids`` says what its ids are, since a store has those of all types in one column."""

    id_column: str | None = None
    integer_ids: bool = True


class Relation(TableInfo):
    """Edges from nodes of one type to those of another, or of the same.

    Attributes:
        source: With ``target``, an index among the node types.
        keys: The columns that name the two ends.
        foreign_key: Whether it is a column of its sources' table, so that each of them has at most one target.
    """

    source: int
    target: int
    keys: tuple[str, str] = ("source", "target")
    foreign_key: bool = False

    def end(self, outgoing: bool) -> int:
        """The type that a node meets along its ``outgoing`` edges, or along its incoming ones."""
        return self.target if outgoing else self.source


class ExampleInfo(BaseModel):
    """The table of what is predicted.

    Attributes:
        types: The node type of each of its one or two ``keys``.
        time: Its column of times. With one, an example is a forecast.
        relation: Pairs without times are the edges of this relation, in their order.
    """

    types: list[int]
    keys: list[str]
    time: str | None = None
    relation: int | None = None
    rows: int = 0
    checksums: list[str] = []


class HistoryInfo(BaseModel):
    """How the past of a forecast's example is summarized. It is fitted on the rows up to the last training example.

    Attributes:
        windows: Their lengths, ascending.
        last_time: That of the last training example.
        latest_rows: How many rows of each relation become nodes of an example's graph.
        summarized: For each node type and then each relation, the features that are aggregated, the best first.
        sizes: Likewise, the typical size of each in its own unit. It is 0 for one that only marks a row.
        kept: The aggregates that vary among the training examples.
        key: A fingerprint of the database and of the examples.
    """

    windows: list[float]
    last_time: float
    latest_rows: int
    summarized: list[list[int]]
    sizes: list[list[float]]
    kept: list[int] = []
    key: str = ""
