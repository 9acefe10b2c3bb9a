"""A column that knows where each of its values came from, so that an error can name the file, line and value."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_dignn.errors import InputError
from dist_dignn.spill import concatenated

TEXT = pa.large_string()
TAKEN_BYTES = 2**24
"""A large column is reordered in chunks of this size."""


def as_mask(values: pa.Array) -> np.ndarray:
    return values.fill_null(False).to_numpy(zero_copy_only=False)


def shown(value: object) -> str:
    """A user's value inside a message: quoted if it is text, with control characters escaped, and cut short."""
    return repr(value[:60] + "…" if isinstance(value, str) and len(value) > 60 else value)


def listed(names: Sequence[str], most: int = 8) -> str:
    """The first names inside a message, and the count of the rest."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    values: pa.Array
    """A text file gives ``TEXT``, with null for an empty cell. Any other file gives its own type."""
    where: Callable[[int], str]
    """The file and line of a row."""
    categorical: bool = False
    """Whether the file says that these numbers are categories."""

    @property
    def is_text(self) -> bool:
        return self.values.type == TEXT

    def with_values(self, values: pa.Array) -> "Column":
        return replace(self, values=values)

    def without(self, marked: pa.Array) -> "Column":
        """Return the column with the ``marked`` values replaced by null."""
        return (
            self.with_values(pc.if_else(marked.fill_null(False), pa.scalar(None, self.values.type), self.values))
            if marked.true_count
            else self
        )

    def take(self, rows: np.ndarray) -> "Column":
        """Select rows. The index −1 gives null."""
        step = 1 + TAKEN_BYTES * len(self.values) // (self.values.nbytes + len(self.values) + 1)
        chunks = np.split(rows, range(step, len(rows), step))
        values = concatenated(self.values.type, (self.values.take(pa.array(some, mask=some < 0)) for some in chunks))
        return replace(self, values=values, where=lambda row: self.where(rows[row]))

    def refusal(self, marked: np.ndarray, problem: str, remedy: str) -> InputError:
        """The error for the first of the ``marked`` rows."""
        rows = np.flatnonzero(marked)
        value = self.values[int(rows[0])].as_py()
        more = f" ({len(rows):,} such rows)" if len(rows) > 1 else ""
        what = "the empty cell" if value is None else shown(value)
        return InputError(f"{self.where(int(rows[0]))}: {what} in column {self.name!r} {problem}{more}. {remedy}")


def as_array(values: list[Any]) -> pa.Array:
    """A column of Python values. What no Parquet column could hold becomes text, which is read as a file's is."""
    with suppress(pa.ArrowException, TypeError, OverflowError):
        array = pa.array(values, from_pandas=True)
        if "struct<>" not in str(array.type):
            return array
    return pa.array([None if value is None else str(value) for value in values], pa.string())
