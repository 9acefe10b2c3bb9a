"""What kind of thing a column holds, and its values read as that kind."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from dist_dignn.errors import InputError
from dist_dignn.graph.block import Matrix, offsets_of
from dist_dignn.graph.encoding import Spelling
from dist_dignn.ingest import limits
from dist_dignn.ingest.column import TEXT, Column
from dist_dignn.ingest.encode import dates, lists, numbers, text
from dist_dignn.ingest.encode.categories import Categories, as_words
from dist_dignn.ingest.encode.numbers import MIN_SHARE, NumberStrings
from dist_dignn.ingest.encode.plain import PlainColumns
from dist_dignn.spill import spilled

NOT_A_NUMBER = "Correct it, or pass it as --missing; or pass --categorical or --exclude for the column."
FLOAT_MAX = float(np.finfo(np.float32).max)


@dataclass(frozen=True, eq=False)
class Values:
    kind: str
    matrix: Matrix
    """It has a row for each node. Missing numbers are NaN, and each category has an indicator column."""
    words: Categories | None = None
    text_model: str | None = None


class ValueReader:
    """Reads the columns of one import, which share a way of writing numbers."""

    def __init__(
        self,
        columns: Sequence[Column],
        spelling: Spelling,
        usual_decimal: str | None = None,
        *,
        text_model: str | None = None,
        text_width: int | None = None,
    ) -> None:
        """``usual_decimal`` is the decimal mark to assume if no column shows one. The last two are for free text."""
        self._text_model = text_model
        self._text_width = text_width
        self._columns = columns
        self.spelling = spelling
        self._usual_decimal = usual_decimal

    @cached_property
    def _plain(self) -> PlainColumns:
        return PlainColumns.among(self._columns, self.spelling)

    @cached_property
    def _decimal(self) -> str | None:
        others = (c for c in self._columns if c.is_text and c not in self._plain.numbers and c not in self._plain.words)
        texts = (NumberStrings.of(self.present(column)) for column in others)
        marks = {numerals.decimal for numerals in texts if numerals.share == 1} - {None} | self._plain.decimals
        return marks.pop() if len(marks) == 1 else self._usual_decimal

    def present(self, column: Column) -> Column:
        """Return the column without the values that the user has declared missing."""
        if not (missing := self.spelling.missing):
            return column
        if column.is_text:
            return numbers.drop_tokens(column, [token for v in missing for token in (v.lower(), f"{v}.0", f"{v},0")])
        if not numbers.is_numeric(column.values.type):
            return column
        declared = [float(value) for value in missing if value.lstrip("-").replace(".", "", 1).isdecimal()]
        return column.without(pa.array(np.isin(numbers.to_floats(column.values), declared)))

    def kind(self, column: Column) -> str | None:
        """Return ``number``, ``date``, ``category``, ``list`` or ``sparse``, or ``None`` if it cannot be a feature."""
        if column.categorical:
            return "category"
        if column in self._plain.numbers or column in self._plain.words:
            return "number" if column in self._plain.numbers else "category"
        kind = column.values.type
        column = self.present(column)
        if not column.is_text:
            simple = "number" if numbers.is_numeric(kind) else "date" if dates.is_temporal(kind) else None
            listed = lists.is_list(kind) and not pa.types.is_nested(kind.value_type) and not _is_bytes(kind.value_type)
            return simple or ("list" if listed else "sparse" if _is_sparse(kind) else None)
        if numbers.read_flags(column) is not None:
            return "number"
        # The first values tell nearly always, which spares free text the regular expressions.
        sample = column.with_values(column.values.drop_null()[:2000])
        share = NumberStrings.of(sample).share
        if dates.looks_like_dates(sample, self.spelling.date_format):
            return "date"
        if share < 1 and not _numbers_with_mistakes(share, sample) and lists.looks_like_lists(sample):
            return "list"
        if share < MIN_SHARE or (whole := NumberStrings.of(column)).share < MIN_SHARE or whole.are_codes:
            return "category"
        return "number"

    def numbers(self, column: Column, remedy: str = NOT_A_NUMBER) -> np.ndarray:
        """Read a column as float64, with NaN for a missing value. The caller must refuse infinite values."""
        if column in self._plain.numbers:
            return self._plain.numbers[column]
        column = self.present(column)
        if column.is_text:
            flags = numbers.read_flags(column)
            return (
                NumberStrings.of(column).read(self.spelling, lambda: self._decimal, remedy) if flags is None else flags
            )
        if not numbers.is_numeric(column.values.type):
            raise InputError(f"The column {column.name!r} holds {column.values.type}, where numbers are needed.")
        return numbers.to_floats(column.values)

    def words(self, column: Column, *, literally: bool = False) -> Categories:
        if pa.types.is_nested(column.values.type) or _is_bytes(column.values.type):
            raise InputError(f"The column {column.name!r} holds {column.values.type}, where single values are needed.")
        values = as_words(self.present(column), literally=literally).values
        if (count := pc.count_distinct(values).as_py()) > limits.CATEGORIES:
            raise InputError(
                f"The column {column.name!r} has {count:,} different values, over the limit of {limits.CATEGORIES:,}. "
                "Group them, or pass --exclude for it."
            )
        return Categories.of(values, self.spelling.match_case)

    def lists(self, column: Column) -> Column:
        if column.is_text:
            return lists.split_lists(numbers.drop_tokens(self.present(column), numbers.NO_VALUE))
        if lists.is_list(kind := column.values.type):
            worded = pa.types.is_string(kind.value_type) or pa.types.is_dictionary(kind.value_type)
            return column.with_values(column.values.cast(pa.large_list(TEXT))) if worded else column
        return lists.split_lists(as_words(column, literally=True))

    def free_text(self, column: Column, width: int | None, model: str | None) -> Values:
        words = as_words(self.present(column), literally=False)
        return Values("text", text.encode_text(words, width, model), text_model=model)

    def read(self, column: Column, kind: str, *, width: int | None = None, literally: bool = False) -> Values:
        """``kind`` is what ``kind()`` gives, or that of a stored encoding, whose ``width`` a vector must have."""
        if kind == "category":
            words = self.words(column, literally=literally)
            return Values(kind, _indicators(np.ones(len(words.codes), np.int64), words), words)
        if kind == "text":
            return self.free_text(column, self._text_width, self._text_model)
        if kind == "sparse":
            return Values(kind, _sparse_matrix(column, width))
        if kind in ("list", "set", "vector"):
            column = self.lists(column)
            if kind == "set" or (kind == "list" and not lists.holds_vectors(column)):
                words = self.words(column.with_values(column.values.flatten()), literally=True)
                return Values("set", _indicators(lists.lengths(column), words), words)
            kind = "vector"
            matrix = lists.as_matrix(column, width)
        elif kind == "date" and column.is_text:
            matrix = dates.read_dates(self.present(column), self.spelling.date_format)[:, None]
        elif kind == "date" and dates.is_temporal(column.values.type):
            matrix = dates.seconds_of(column.values)[:, None]
        elif kind == "date" and column.values.null_count < len(column.values):
            raise InputError(
                f"The column {column.name!r} holds {column.values.type}, where dates are needed. Convert it."
            )
        elif (values := self.present(column).values).type in (pa.float32(), pa.float64()) and not values.null_count:
            matrix = values.to_numpy()[:, None]
        else:
            matrix = self.numbers(column)[:, None]
        if max(np.fmax.reduce(matrix, None, initial=0), -np.fmin.reduce(matrix, None, initial=0)) > FLOAT_MAX:
            largest = np.fmax.reduce(abs(matrix), 1)
            named = column if matrix.shape[1] == 1 else column.with_values(pa.array(largest))
            raise named.refusal(largest > FLOAT_MAX, "is not finite in float32", NOT_A_NUMBER)
        return Values(kind, matrix if _is_view_of(column.values, matrix) else spilled(matrix))


def _is_view_of(values: pa.Array, matrix: np.ndarray) -> bool:
    return any(some and 0 <= matrix.ctypes.data - some.address < some.size for some in values.buffers())


def _numbers_with_mistakes(share: float, column: Column) -> bool:
    """Tell mistyped numbers from lists. The two sides of a decimal comma recur, as the items of lists do."""
    return (
        share >= MIN_SHARE
        and not pc.any(pc.match_substring_regex(column.values, r"[|;\[]|\d[, ]+\d+[, ]+\d|\d \d")).as_py()
    )


def _indicators(counts: np.ndarray, words: Categories) -> scipy.sparse.csr_array:
    """Row ``i`` has the next ``counts[i]`` of the words, each once."""
    kept = words.codes >= 0
    offsets = offsets_of(kept)[offsets_of(counts)]
    shape = len(counts), len(words.names)
    matrix = scipy.sparse.csr_array((np.ones(int(kept.sum()), np.float32), words.codes[kept], offsets), shape=shape)
    matrix.sum_duplicates()
    arrays = np.ones(matrix.nnz, np.float32), matrix.indices, matrix.indptr
    return scipy.sparse.csr_array(tuple(map(spilled, arrays)), shape=shape)


def _is_bytes(kind: pa.DataType) -> bool:
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind)


def _is_sparse(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and {"size", "indices", "values"} <= set(kind.names)


def sparse_column(matrix: scipy.sparse.csr_array) -> pa.Array:
    """A matrix as a column, in the layout of Spark's sparse vectors."""
    offsets = matrix.indptr.astype(np.int64)
    fields = [pa.LargeListArray.from_arrays(offsets, part) for part in (matrix.indices, matrix.data)]
    sizes = pa.array(np.full(matrix.shape[0], matrix.shape[1]))
    return pa.StructArray.from_arrays([sizes, *fields], ["size", "indices", "values"])


def _sparse_matrix(column: Column, width: int | None) -> scipy.sparse.csr_array:
    if not _is_sparse(column.values.type):
        raise InputError(f"{column.name} must be a sparse matrix, as it was for training. Save it as a sparse .npz.")
    sizes, indices, values = (pc.struct_field(column.values, name) for name in ("size", "indices", "values"))
    counts = lists.lengths(column.with_values(values))
    flat_indices = indices.flatten().to_numpy(zero_copy_only=False)
    found = pc.max(sizes).as_py() or 0
    if (
        not np.array_equal(counts, lists.lengths(column.with_values(indices)))
        or ((flat_indices < 0) | (flat_indices >= found)).any()
    ):
        raise InputError(f"The sparse vectors of {column.name!r} have indices that fit neither their values nor size.")
    if width not in (None, found):
        raise InputError(f"{column.name} has {found:,} columns, but the model was trained on {width:,}.")
    data = numbers.to_floats(values.flatten())
    if (bad := ~(abs(data) <= FLOAT_MAX)).any():
        row = int(np.searchsorted(offsets_of(counts), bad.argmax(), "right")) - 1
        raise InputError(f"{column.where(row)}: {data[bad][0]} is not finite in float32. Correct it.")
    return scipy.sparse.csr_array(
        (data.astype(np.float32), flat_indices, offsets_of(counts)), shape=(len(counts), found)
    )
