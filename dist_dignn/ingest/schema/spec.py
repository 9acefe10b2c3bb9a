"""The schema file, as the user writes it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import Field

from dist_dignn.errors import InputError, suggest
from dist_dignn.graph.encoding import LabelType
from dist_dignn.ingest import names
from dist_dignn.ingest.options import OneOrSeveral
from dist_dignn.settings import Settings
from dist_dignn.storage import Location

EXAMPLES = "examples"
S = TypeVar("S", bound=Settings)


class SourceSpec(Settings):
    """``table`` names one in a SQLite ``file``; by default it is the entry's own name."""

    file: str | None = None
    table: str | None = None
    time: str | None = None
    foreign_keys: dict[str, str] = Field(default_factory=dict)
    categorical: OneOrSeveral = ()


class TableSpec(SourceSpec):
    """``relation`` is the column of an edge table that says which relation each row is of."""

    id: str | None = None
    features: str | None = None
    relation: str | None = None
    exclude: OneOrSeveral = ()
    include: OneOrSeveral = ()

    @property
    def is_relation(self) -> bool:
        return self.id is None and self.features is None and len(self.foreign_keys) == 2


class ExamplesSpec(SourceSpec):
    label: OneOrSeveral = ()
    split: str | None = None
    task: LabelType | None = None


@dataclass(frozen=True)
class Schema:
    tables: dict[str, TableSpec]
    examples: ExamplesSpec | None

    @classmethod
    def of(cls, content: Mapping[str, Any], name: str, folder: str = "") -> "Schema":
        for key in content.keys() - {"tables", EXAMPLES}:
            raise InputError(f"{name} has the unknown key {key!r}. {suggest(key, ('tables', EXAMPLES))}")
        entries = content.get("tables")
        if not isinstance(entries, Mapping) or not entries:
            raise InputError(
                f"{name} lists no tables. Write them as in: tables: {{users: {{file: users.csv, id: id}}}}"
            )
        tables = {str(key): _checked(TableSpec, own, f"{name}, table {key}", folder) for key, own in entries.items()}
        given = content.get(EXAMPLES)
        schema = cls(tables, None if given is None else _checked(ExamplesSpec, given, f"{name}, examples", folder))
        schema._check(name)
        return schema

    @property
    def node_types(self) -> list[str]:
        """Those with a table, and then those that only keys name."""
        own = [name for name, table in self.tables.items() if not table.is_relation]
        named = [target for table in self.tables.values() for target in table.foreign_keys.values()]
        return list(dict.fromkeys(own + named))

    @property
    def files(self) -> list[str]:
        tables = [file for table in self.tables.values() for file in (table.file, table.features)]
        return list(dict.fromkeys(filter(None, [*tables, self.examples.file if self.examples else None])))

    def source_of(self, name: str) -> tuple[str | None, str]:
        """The file of a table, and its name within that if it is a database."""
        table = self.tables[name]
        return table.file, table.table or name

    def _check(self, name: str) -> None:
        for own, table in self.tables.items():
            _check_table(table, f"{name}, table {own}")
        sources: dict[str, SourceSpec] = {f"table {own}": table for own, table in self.tables.items()}
        for where, source in (sources | ({EXAMPLES: self.examples} if self.examples else {})).items():
            for column, target in source.foreign_keys.items():
                self._check_target(target, f"{name}, {where}: the key {column!r} names {target!r}")
        if (examples := self.examples) is None:
            return
        if examples.file is None or not examples.label or len(examples.foreign_keys) not in (1, 2):
            raise InputError(
                f"{name}: the examples need a file, a label, and one foreign key or two, as in: "
                "examples: {file: churn.csv, foreign_keys: {user_id: users}, label: churned}"
            )

    def _check_target(self, target: str, what: str) -> None:
        table = self.tables.get(target)
        stem = names.nouns(target.partition(".")[0])
        if table is None and (meant := [own for own in self.tables if names.nouns(own) == stem != set()]):
            raise InputError(f"{what}, which is no table. Did you mean {meant[0]!r}?")
        if table is not None and table.file is not None and table.id is None:
            raise InputError(f"{what}, which has no id. Give that table one.")
        if target not in self.node_types:
            raise InputError(f"{what}, which is no node type. {suggest(target, self.node_types)}")


def _checked(kind: type[S], given: Any, where: str, folder: str) -> S:
    if not isinstance(given, Mapping | None):
        raise InputError(f"{where} is {given!r}, but it should be a mapping, as in {{file: users.csv, id: user_id}}.")
    values = {key: value for key, value in (given or {}).items() if value is not None}
    for key in ("file", "features"):
        if isinstance(path := values.get(key), str | os.PathLike):
            is_local = "://" not in os.fspath(path)
            values[key] = Location.of(os.path.join(folder, os.path.expanduser(path)) if is_local else path).uri
    try:
        return kind.checked(values)
    except InputError as error:
        raise InputError(f"{where}: {error}") from error


def _check_table(table: TableSpec, where: str) -> None:
    described = table.model_fields_set - {"features"}
    if table.file is None and described:
        raise InputError(f"{where} has {min(described)}, but no file. Give it one.")
    if table.relation and not table.is_relation:
        raise InputError(f"{where} has a relation column, so it needs two foreign keys and no id.")
