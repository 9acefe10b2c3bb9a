"""Reading the user's node ids, which are kept exactly: 007 is not 7."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_dignn.errors import InputError
from dist_dignn.ingest.column import TEXT, Column, as_mask, shown
from dist_dignn.ingest.read.cells import CELL_ERROR

FORMATTED_INTEGER = r"^(-?\d+|-?[1-9]\d{0,2}([, \x{a0}\x{202f}]\d{3})+)([.,]00?)?$"
"""An integer as a spreadsheet may show it: 1,234 or 1234.0."""
SPREADSHEET_DAMAGE = rf"^(\d([.,]\d+)?E\+\d\d|{CELL_ERROR})$"


def read_ids(column: Column) -> pa.Array:
    """Read ids as int64 if the file's type says so, and otherwise as text."""
    values = column.values
    kind = column.values.type
    if values.null_count:
        raise column.refusal(as_mask(values.is_null()), "names no node", "Fill it in, or remove the row.")
    if column.is_text:
        return values
    if pa.types.is_floating(kind):
        numbers = values.to_numpy().astype(np.float64)
        largest = 2 ** (np.finfo(kind.to_pandas_dtype()).nmant + 1)
        if (inexact := (numbers != np.floor(numbers)) | (abs(numbers) > largest)).any():
            raise column.refusal(inexact, "is not an exact whole number", "Store the ids as integers or as strings.")
    elif not (pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind)):
        raise InputError(f"The id column {column.name!r} holds {kind}. Store the ids as integers or as strings.")
    try:
        return values.cast(pa.int64())
    except pa.ArrowInvalid:
        return values.cast(TEXT)


def without_formatting(ids: pa.Array) -> pa.Array:
    """If all ids are integers, rewrite those like 7.0 or 1,234 as plain digits."""
    if ids.type != TEXT or pc.all(pc.ascii_is_decimal(ids)).as_py():
        return ids
    if pc.any(pc.match_substring(ids[-1:], "e+")).as_py():
        saved = pc.match_substring_regex(ids, r"^-?\d\.\d{18}e\+(0\d|1[0-4])$")  # By numpy.savetxt.
        numbers = pc.if_else(saved, ids, pa.scalar(None, TEXT)).cast(pa.float64())
        if pc.all(pc.equal(numbers, pc.floor(numbers))).as_py():
            ids = pc.coalesce(numbers.cast(pa.int64()).cast(TEXT), ids)
    if not all(pc.all(pc.match_substring_regex(some, FORMATTED_INTEGER)).as_py() for some in (ids[:100], ids)):
        return ids
    return pc.replace_substring_regex(pc.replace_substring_regex(ids, "[.,]00?$", ""), r"[^-\d]", "")


def comparable(ids: pa.Array) -> pa.Array:
    """Convert ids to text that is the same whichever file they come from."""
    return without_formatting(ids.cast(TEXT))


def as_integers(ids: pa.Array) -> pa.Array:
    """Convert ids to int64, if that loses nothing."""
    try:
        numbers = ids.cast(pa.int64())
    except pa.ArrowInvalid:
        return ids
    return numbers if ids.type != TEXT or numbers.cast(TEXT).equals(ids) else ids


def damaged(ids: pa.Array) -> np.ndarray:
    """The ids that a spreadsheet has rounded, as in 1.23457E+11, or replaced by an error."""
    if ids.type != TEXT:
        return np.zeros(len(ids), bool)
    doubtful = np.flatnonzero(~as_mask(pc.ascii_is_alnum(ids)))
    marked = np.zeros(len(ids), bool)
    marked[doubtful] = as_mask(pc.match_substring_regex(ids.take(doubtful), SPREADSHEET_DAMAGE))
    return marked


def non_numeric(ids: pa.Array) -> np.ndarray:
    """The few words among ids that are otherwise numbers: a second header, a total, or NA."""
    if ids.type != TEXT:
        return np.zeros(len(ids), bool)
    words = ~as_mask(pc.ascii_is_decimal(pc.ascii_ltrim(ids, "-")))
    return words & (words.sum() <= min(8, len(ids) / 4))


def similar_id_hint(unknown: object, ids: pa.Array) -> str:
    """A sentence on the id that differs from ``unknown`` only in case, accents' form, zeros or punctuation."""

    def loose(texts: pa.Array) -> pa.Array:
        plain = pc.utf8_lower(pc.utf8_normalize(texts.cast(TEXT), "NFKD"))
        return pc.replace_substring_regex(plain, r"^0+|[.,]0$|[^\pL\pN]", "")

    index = pc.index(loose(ids), loose(pa.array([str(unknown)]))[0]).as_py()
    return f" It has {shown(ids[index].as_py())}; ids must match exactly." if index >= 0 else ""
