"""A table in a Parquet file, or in a folder of them as Spark and Hive write it."""

import re
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.dataset
import pyarrow.fs

from dist_dignn.errors import InputError
from dist_dignn.ingest import limits
from dist_dignn.ingest.column import TEXT, Column
from dist_dignn.ingest.read.lines import reading
from dist_dignn.ingest.read.pandas_index import PandasNotes
from dist_dignn.storage import Location

BATCH_CELLS = 2**20


class ParquetTable:
    separator = None

    def __init__(self, place: Location) -> None:
        self.name = place.name
        (filesystem, self._path) = place.resolve()
        with reading(f"{self.name} as Parquet"):
            source, base = (self._path, None) if place.is_file() else (_part_files(filesystem, self._path), self._path)
            dataset = pyarrow.dataset.dataset(source, None, "parquet", filesystem, "hive", base)
        self._parts = sorted(dataset.get_fragments(), key=lambda part: part.path)
        if not self._parts:
            raise InputError(f"The folder {place} holds no Parquet files. Give a file, or a folder of them.")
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

    def _name_of(self, part: pyarrow.dataset.Fragment) -> str:
        return self.name + part.path.removeprefix(self._path)

    def describe(self) -> str:
        return "Parquet" if len(self._parts) == 1 else f"Parquet, {len(self._parts):,} files"

    def head(self, places: list[int]) -> list[Column]:
        return [column.with_values(column.values[:1000]) for column in next(self.batches(places), [])]

    def batches(self, places: list[int]) -> Iterator[list[Column]]:
        fields = [self._fields[place] for place in places]
        stored = [field for field in dict.fromkeys(fields) if field != self._range_name]
        size = max(1024, BATCH_CELLS // max(len(places), 1))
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
                        Column(self.names[place], arrays[field], where, categorical=field in numbers)
                        for place, field in zip(places, fields, strict=True)
                    ]
                    first += len(batch)


def _part_files(filesystem: pyarrow.fs.FileSystem, folder: str) -> list[str]:
    """Without hidden files, and without the empty ones that mark a folder or a finished job."""
    files = filesystem.get_file_info(pyarrow.fs.FileSelector(folder, recursive=True))
    return sorted(file.path for file in files if file.size and not re.search("/[._]", file.path.removeprefix(folder)))


def _where(file: str, first: int, row: int) -> str:
    return f"{file}, row {first + row}"


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def _plain(values: pa.Array) -> pa.Array:
    """One type for all of Arrow's kinds of text."""
    if isinstance(values.type, pa.UuidType):
        return pa.array([value and str(value) for value in values.to_pylist()], TEXT)
    if isinstance(values, pa.ExtensionArray):
        values = values.storage
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    return values.cast(TEXT) if pa.types.is_string(values.type) or pa.types.is_string_view(values.type) else values
