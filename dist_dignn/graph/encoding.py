"""How a user's columns became features and labels. A store keeps this, and a model trained on it keeps a copy."""

from typing import Literal

from pydantic import BaseModel

LabelType = Literal["classification", "multilabel", "regression", "multiregression"]
PairTask = Literal["link", "edge"]


class Spelling(BaseModel):
    """How the values in one import's files are written."""

    decimal: Literal[".", ","] | None = None
    """As the user said; without it, the values tell."""
    separator: str | None = None
    date_format: str | None = None
    missing: list[str] = []
    match_case: bool = False


class ColumnEncoding(BaseModel):
    name: str
    kind: Literal["number", "flag", "date", "vector", "category", "set", "sparse", "text"]
    width: int
    """The features that it gives, without the one that marks missing values."""
    values: list[str] = []
    """Of a category or a set: the value that each feature stands for."""
    log: bool = False
    """Whether a number is taken as ``sign(x) · log(1 + |x|)`` first."""
    center: list[float] = []
    scale: list[float] = []
    marks_missing: bool = False
    text_model: str | None = None
    """The sentence-embedding model of a text. Without one, its words and character n-grams are hashed."""

    @property
    def features(self) -> int:
        return self.width + self.marks_missing


class Encoding(BaseModel):
    spelling: Spelling
    columns: list[ColumnEncoding]
    labels: list[str]
    """The label's columns."""
    splits: list[str] = []
    """The split columns. Without any, the splits are random."""
    graph_id: str | None = None
    """The column that says which graph of a set a node belongs to."""
    unnamed_columns: int = 0
    """How many the node table had, if it had no header."""
    label_type: Literal["text", "integer", "boolean"] = "text"
    """What predictions are written as."""
    id_column: str | None = None
    node_time: str | None = None
    """The column that the nodes are split by."""
    cut_times: list[float] = []
