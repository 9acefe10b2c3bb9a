"""What pandas notes in a Parquet file beside the columns: its index, and which columns are categories."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.dataset

UNNAMED_INDEX = "__index_level_0__"


@dataclass(frozen=True)
class PandasNotes:
    stored: dict[str, str]
    """The levels of an index that are columns of the file, each with the name that ``reset_index`` would give it."""
    range_name: str | None
    range: range | None
    """A ``RangeIndex``, of which the file has only the ends."""
    categorical: frozenset[str]

    @classmethod
    def of(cls, part: pyarrow.dataset.ParquetFileFragment) -> "PandasNotes":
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
