"""A table in a Parquet file, or in a folder of them as Spark and Hive write it."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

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
PART_ROWS = 2**22
BUFFER_BYTES = 2**18
"""For each column."""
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


class _RowGroup(NamedTuple):
    file: int
    number: int
    first: int
    """The rows before it in its file."""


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
        self._files = sorted(dataset.get_fragments(), key=lambda file: file.path)
        if not self._files:
            raise InputError(f"The folder {location} holds no Parquet files. Give a file, or a folder of them.")
        schemas = []
        for file in self._files:
            with reading(f"{self._name_of(file)} as Parquet"):
                schemas.append(file.physical_schema)
            if differing := set(schemas[0].names) ^ set(schemas[-1].names):
                raise InputError(
                    f"Only one of {self._name_of(self._files[0])} and {self._name_of(file)} has the column "
                    f"{min(differing)!r}. Give all files of a folder the same columns."
                )
        with reading(f"{self.name} as Parquet"):
            self._schema = pa.unify_schemas([dataset.schema, *schemas], promote_options="permissive")
            self._notes = [PandasNotes.of(file) for file in self._files]
            self._parts = _in_parts(self._files)
        self.parts = len(self._parts)
        notes = self._notes[0]
        self._range_name = notes.range_name if all(n.range_name == notes.range_name for n in self._notes) else None
        index = {self._range_name: self._range_name} if self._range_name else notes.stored
        self._fields = [*index, *(name for name in self._schema.names if name not in index)]
        self.names = [index.get(field, field) for field in self._fields]
        self.index = self.names[: len(index)]
        """As pandas shows it, the index comes first."""
        self.row_labels = notes.range if len(self._files) == 1 and not index else None
        """A ``RangeIndex`` without a name, which is no column."""
        if len(self.names) > limits.COLUMNS:
            raise InputError(
                f"{self.name} has {len(self.names):,} columns, over the limit of {limits.COLUMNS:,}. "
                "Put wide features in one list column."
            )

    def _name_of(self, file: "pyarrow.dataset.Fragment") -> str:
        return self.name + file.path.removeprefix(self._path)

    def describe(self) -> str:
        return "Parquet" if len(self._files) == 1 else f"Parquet, {len(self._files):,} files"

    def head(self, indices: list[int]) -> list[Column]:
        return [column.with_values(column.values[:1000]) for column in next(self.batches(indices), [])]

    def batches(self, indices: list[int], part: int | None = None) -> Iterator[list[Column]]:
        for group in itertools.chain(*self._parts) if part is None else self._parts[part]:
            yield from self._batches_of(group, indices)

    def _batches_of(self, group: _RowGroup, indices: list[int]) -> Iterator[list[Column]]:
        fields = [self._fields[index] for index in indices]
        stored = [field for field in dict.fromkeys(fields) if field != self._range_name]
        notes = self._notes[group.file]
        name = self._name_of(self._files[group.file])
        first = group.first
        with reading(f"{name} as Parquet"):
            for batch in self._read(group, stored):
                arrays = {field: plain_values(batch[field]) for field in stored}
                if self._range_name and notes.range is not None:
                    arrays[self._range_name] = pa.array(notes.range[first : first + len(batch)], pa.int64())
                numbers = {field for field in notes.categorical & set(stored) if _is_number(arrays[field].type)}
                where = partial(_where, name, first + 1)
                yield [
                    Column(self.names[index], arrays[field], where, categorical=field in numbers)
                    for index, field in zip(indices, fields, strict=True)
                ]
                first += len(batch)

    def _read(self, group: _RowGroup, fields: list[str]) -> Iterator[pa.RecordBatch]:
        """A data set's own scanner would read ahead without bound, and hold the whole row group."""
        from pyarrow.dataset import get_partition_keys
        from pyarrow.parquet import ParquetFile

        file = self._files[group.file]
        schema = pa.schema([self._schema.field(name) for name in fields])
        of_folders = get_partition_keys(file.partition_expression)
        stored = file.metadata.row_group(group.number)
        wanted = set(fields)
        chunks = map(stored.column, range(stored.num_columns))
        cells = sum(chunk.num_values for chunk in chunks if chunk.path_in_schema.partition(".")[0] in wanted)
        size = max(1024, BATCH_CELLS * stored.num_rows // max(cells, stored.num_rows, 1))
        with file.open() as source:
            reader = ParquetFile(source, metadata=file.metadata, buffer_size=BUFFER_BYTES, pre_buffer=False)
            in_file = [name for name in fields if name not in of_folders]
            for batch in reader.iter_batches(size, [group.number], in_file):
                found = {name: pa.repeat(value, len(batch)) for name, value in of_folders.items()}
                found |= dict(zip(batch.schema.names, batch.columns, strict=True))
                yield pa.record_batch([found[field.name].cast(field.type) for field in schema], schema)


def _in_parts(files: list["pyarrow.dataset.ParquetFileFragment"]) -> list[list[_RowGroup]]:
    """Consecutive row groups, until they have ``PART_ROWS``."""
    parts: list[list[_RowGroup]] = []
    rows = PART_ROWS
    for index, file in enumerate(files):
        first = 0
        for number in range(file.metadata.num_row_groups):
            if rows >= PART_ROWS:
                parts.append([])
                rows = 0
            parts[-1].append(_RowGroup(index, number, first))
            first += file.metadata.row_group(number).num_rows
            rows += file.metadata.row_group(number).num_rows
    return parts


def _part_files(filesystem: pyarrow.fs.FileSystem, folder: str) -> list[str]:
    """List the data files, without hidden ones and the empty ones that mark a folder or a finished job."""
    files = filesystem.get_file_info(pyarrow.fs.FileSelector(folder, recursive=True))
    return sorted(file.path for file in files if file.size and not re.search("/[._]", file.path.removeprefix(folder)))


def _where(file: str, first: int, row: int) -> str:
    return f"{file}, row {first + row}"


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def plain_values(values: pa.Array) -> pa.Array:
    """Convert all of Arrow's string types to one."""
    if isinstance(values.type, pa.UuidType):
        return pa.array([value and str(value) for value in values.to_pylist()], TEXT)
    if isinstance(values, pa.ExtensionArray):
        values = values.storage
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    return values.cast(TEXT) if pa.types.is_string(values.type) or pa.types.is_string_view(values.type) else values
