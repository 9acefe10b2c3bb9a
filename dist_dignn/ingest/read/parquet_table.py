"""A table in a Parquet file, or in a folder of them as Spark and Hive write it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.fs

from dist_dignn.errors import InputError
from dist_dignn.ingest import limits
from dist_dignn.ingest.column import TEXT, Column
from dist_dignn.ingest.read.lines import reading
from dist_dignn.storage import Location

if TYPE_CHECKING:
    import pyarrow.dataset

BATCH_CELLS = 2**20
UNNAMED_INDEX = "__index_level_0__"


@dataclass(frozen=True)
class PandasNotes:
    """The metadata that pandas writes into a Parquet file: its index, and which columns are categorical."""

    stored: dict[str, str]
    """The levels of an index that are columns of the file, each with the name that ``reset_index`` would give it."""
    range_name: str | None
    range: range | None
    """A ``RangeIndex``, of which the file has only the ends."""
    categorical: frozenset[str]

    @classmethod
    def of(cls, part: "pyarrow.dataset.ParquetFileFragment") -> "PandasNotes":
        schema = part.physical_schema
        notes = schema.pandas_metadata or {}
        levels = notes.get("index_columns", [])
        fields = [level for level in levels if level in schema.names]
        if fields == [UNNAMED_INDEX] and pa.types.is_integer(schema.field(UNNAMED_INDEX).type):
            fields = []  # What filtering or sorting leaves of the rows' numbers.
        stored = {field: f"level_{k}" if field == f"__index_level_{k}__" else field for k, field in enumerate(fields)}
        columns = notes.get("columns", [])
        categorical = frozenset(c.get("field_name") for c in columns if c.get("pandas_type") == "categorical")
        for level in levels:
            if isinstance(level, dict) and level.get("kind") == "range":
                labels = range(level["start"], level["stop"], level["step"])
                name = None if level["name"] is None else str(level["name"])
                # A part of a table may carry the notes of the whole.
                if len(labels) == part.metadata.num_rows and name not in schema.names:
                    return cls(stored, name, labels, categorical)
        return cls(stored, None, None, categorical)


class ParquetTable:
    separator = None

    def __init__(self, location: Location) -> None:
        from pyarrow.dataset import dataset as open_dataset  # It loads pandas, and every worker imports this module.

        self.name = location.name
        filesystem, self._path = location.resolve()
        with reading(f"{self.name} as Parquet"):
            source, base = (
                (self._path, None) if location.is_file() else (_part_files(filesystem, self._path), self._path)
            )
            dataset = open_dataset(source, None, "parquet", filesystem, "hive", base)
        self._parts = sorted(dataset.get_fragments(), key=lambda part: part.path)
        if not self._parts:
            raise InputError(f"The folder {location} holds no Parquet files. Give a file, or a folder of them.")
        schemas = []
        for part in self._parts:
            with reading(f"{self._name_of(part)} as Parquet"):
                schemas.append(part.physical_schema)
            if differing := set(schemas[0].names) ^ set(schemas[-1].names):
                raise InputError(
                    f"Only one of {self._name_of(self._parts[0])} and {self._name_of(part)} has the column "
                    f"{min(differing)!r}. Give all files of a folder the same columns."
                )
        with reading(f"{self.name} as Parquet"):
            self._schema = pa.unify_schemas([dataset.schema, *schemas], promote_options="permissive")
            self._notes = [PandasNotes.of(part) for part in self._parts]
        notes = self._notes[0]
        self._range_name = notes.range_name if all(n.range_name == notes.range_name for n in self._notes) else None
        index = {self._range_name: self._range_name} if self._range_name else notes.stored
        self._fields = [*index, *(name for name in self._schema.names if name not in index)]
        self.names = [index.get(field, field) for field in self._fields]
        self.index = self.names[: len(index)]
        """As pandas shows it, the index comes first."""
        self.row_labels = notes.range if len(self._parts) == 1 and not index else None
        """A ``RangeIndex`` without a name, which is no column."""
        if len(self.names) > limits.COLUMNS:
            raise InputError(
                f"{self.name} has {len(self.names):,} columns, over the limit of {limits.COLUMNS:,}. "
                "Put wide features in one list column."
            )

    def _name_of(self, part: "pyarrow.dataset.Fragment") -> str:
        return self.name + part.path.removeprefix(self._path)

    def describe(self) -> str:
        return "Parquet" if len(self._parts) == 1 else f"Parquet, {len(self._parts):,} files"

    def head(self, indices: list[int]) -> list[Column]:
        return [column.with_values(column.values[:1000]) for column in next(self.batches(indices), [])]

    def batches(self, indices: list[int]) -> Iterator[list[Column]]:
        fields = [self._fields[index] for index in indices]
        stored = [field for field in dict.fromkeys(fields) if field != self._range_name]
        size = max(1024, BATCH_CELLS // max(len(indices), 1))
        for part, notes in zip(self._parts, self._notes, strict=True):
            name = self._name_of(part)
            first = 0
            with reading(f"{name} as Parquet"):
                for batch in part.to_batches(self._schema, stored, batch_size=size, batch_readahead=1):
                    arrays = {field: _plain(batch[field]) for field in stored}
                    if self._range_name and notes.range is not None:
                        arrays[self._range_name] = pa.array(notes.range[first : first + len(batch)], pa.int64())
                    numbers = {field for field in notes.categorical & set(stored) if _is_number(arrays[field].type)}
                    where = partial(_where, name, first + 1)
                    yield [
                        Column(self.names[index], arrays[field], where, categorical=field in numbers)
                        for index, field in zip(indices, fields, strict=True)
                    ]
                    first += len(batch)


def _part_files(filesystem: pyarrow.fs.FileSystem, folder: str) -> list[str]:
    """List the data files, without hidden ones and the empty ones that mark a folder or a finished job."""
    files = filesystem.get_file_info(pyarrow.fs.FileSelector(folder, recursive=True))
    return sorted(file.path for file in files if file.size and not re.search("/[._]", file.path.removeprefix(folder)))


def _where(file: str, first: int, row: int) -> str:
    return f"{file}, row {first + row}"


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def _plain(values: pa.Array) -> pa.Array:
    """Convert all of Arrow's string types to one."""
    if isinstance(values.type, pa.UuidType):
        return pa.array([value and str(value) for value in values.to_pylist()], TEXT)
    if isinstance(values, pa.ExtensionArray):
        values = values.storage
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    return values.cast(TEXT) if pa.types.is_string(values.type) or pa.types.is_string_view(values.type) else values
