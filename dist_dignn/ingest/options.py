"""The options of ``import``."""

import codecs
from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field, field_validator

from dist_dignn.errors import InputError
from dist_dignn.graph.encoding import LabelType, PairTask, Spelling
from dist_dignn.ingest.read.layout import SEPARATORS
from dist_dignn.settings import Settings

OneOrSeveral = Annotated[
    tuple[str, ...], BeforeValidator(lambda given: (given,) if isinstance(given, str | int | float) else given)
]


SCHEMA_KEYS = "id", "label", "split", "time", "features", "exclude", "include", "categorical"
"""The options that a schema has as keys of a table, or of the examples."""


class ReadOptions(Settings):
    """Those that also go with a schema."""

    task: LabelType | None = None
    seed: int = Field(default=0, ge=0)
    unknown_nodes: Literal["error", "drop", "add"] | None = None
    repeated_nodes: Literal["error", "first", "last"] = "error"
    feature_rows: Literal["table", "ids"] | None = None
    text_model: str | None = None

    separator: str | None = None
    header: bool | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    missing: OneOrSeveral = ()
    match_case: bool = False

    @field_validator("task", mode="before")
    @classmethod
    def _no_task_of_training(cls, given: str | None) -> str | None:
        if given in get_args(PairTask):
            raise ValueError("says what kind of label there is. Leave it out here, and give it to `train`")
        return given

    @field_validator("separator")
    @classmethod
    def _known_separator(cls, given: str) -> str:
        named = {name: mark for mark, name in SEPARATORS.items()} | {"\\t": "\t", "space": " "}
        mark = named.get(given.lower(), given)
        if mark not in SEPARATORS and (len(mark) != 1 or mark in '"\r\n'):
            raise ValueError("should be one character, ::, tab or whitespace")
        return mark

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, given: str) -> str:
        try:
            "".encode(given)
        except LookupError:
            raise ValueError("should be the name of an encoding, such as cp1251 or shift_jis") from None
        return codecs.lookup(given).name

    def spelling(self, separator: str | None) -> Spelling:
        return Spelling(separator=separator, **self.model_dump(include=set(Spelling.model_fields) - {"separator"}))


class ImportOptions(ReadOptions):
    edges: str
    nodes: str | None = None
    features: str | None = None

    id: str | None = None
    graph_id: str | None = None
    label: OneOrSeveral = ()
    split: OneOrSeveral = ()
    exclude: OneOrSeveral = ()
    include: OneOrSeveral = ()
    categorical: OneOrSeveral = ()
    source: str | None = None
    target: str | None = None
    weight: str | None = None
    edge_features: OneOrSeveral = ()
    edge_label: str | None = None
    edge_split: str | None = None
    time: str | None = None
    node_time: str | None = None

    directed: bool = False
    bipartite: bool | None = None
    node_side: Literal["source", "target"] | None = None


def options_for_schema(given: Mapping[str, Any]) -> ReadOptions:
    for name in sorted(given.keys() & ImportOptions.model_fields.keys() - ReadOptions.model_fields.keys()):
        if given[name] is not False:
            option = name.replace("_", "-")
            remedy = f"Write `{name}` there, in place of --{option}" if name in SCHEMA_KEYS else f"Leave --{option} out"
            raise InputError(f"With --schema, that file says what the tables and columns are. {remedy}.")
    return ReadOptions.checked({name: value for name, value in given.items() if name != "directed"})
