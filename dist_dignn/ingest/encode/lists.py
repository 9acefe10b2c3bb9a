"""Cells that hold several values: a set of tags, or a vector of numbers."""

import ast
import json
import re
import warnings
from collections import Counter
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_dignn.graph.block import offsets_of
from dist_dignn.ingest.column import TEXT, Column, as_mask
from dist_dignn.ingest.encode.numbers import MIN_SHARE, is_numeric

_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
BRACKETED = r"(?s)^(\[.*\]|\{[^:]*\})$"
NUMBERS = rf"^{_NUMBER}((, ?| +){_NUMBER})*$"


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def _share(column: Column, pattern: str) -> float:
    present = column.values.drop_null()
    return float(as_mask(pc.match_substring_regex(present, pattern)).mean()) if len(present) else 0.0


def joins_values(column: Column) -> bool:
    """Whether its cells are in brackets, or are made of parts that also stand alone or in other company."""
    if _share(column, BRACKETED) >= MIN_SHARE:
        return True
    cells = pc.unique(column.values.drop_null())[:5000].to_pylist()
    for mark in ("|", ";", ",", " "):
        joined = [cell for cell in cells if mark in cell]
        if joined and (mark != " " or all(re.fullmatch(r"[\d ]+", cell) for cell in cells)):
            counts = Counter(part for cell in cells for part in {part.strip() for part in cell.split(mark)})
            parts = {part.strip() for cell in joined for part in cell.split(mark)}
            return sum(counts[part] > 1 for part in parts) >= len(parts) / 2
    return False


def has_fields(column: Column) -> bool:
    """Whether its cells are like "Paris, TX": as many parts in each, of which none stands in two positions."""
    rows = [
        [part.strip() for part in cell.split(",")] for cell in pc.unique(column.values.drop_null())[:5000].to_pylist()
    ]
    if _share(column, BRACKETED) or _share(column, "[|;]") or len(set(map(len, rows))) != 1 or len(rows[0]) < 2:
        return False
    fields = [set(parts) for parts in zip(*rows, strict=True)]
    return sum(map(len, fields)) == len(set().union(*fields))


def looks_like_lists(column: Column) -> bool:
    """``[a, b]``, ``a|b``, ``a;b``, or numbers like ``1,2,3``."""
    if joins_values(column) or _share(column, "[|;]") > 0.05:
        return True
    return _share(column, NUMBERS) == 1 and _share(column, r"[, ]\d{1,2}[, ]|\.\d+[, ].*\.") > 0


def split_lists(column: Column) -> Column:
    """Split a text column into lists, which hold numbers if all the items are numbers."""
    if _share(column, BRACKETED) >= MIN_SHARE:
        odd = as_mask(pc.invert(pc.match_substring_regex(column.values, BRACKETED)))
        if odd.any():
            raise column.refusal(odd, "is not a list in brackets like the others", "Correct it, or empty the cell.")
        if _share(column, "['\"]"):
            cells = [cell and _quoted_items(cell) for cell in column.values.to_pylist()]
            return column.with_values(pa.array(cells, pa.large_list(TEXT)))
        column = column.with_values(pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(column.values, 1, -1)))
    mark = next((mark for mark in "|;," if _share(column, re.escape(mark))), None)
    if mark is None and _share(column, rf"^({_NUMBER}\s*)*$") == 1:
        lists = pc.utf8_split_whitespace(column.values)
    else:
        lists = pc.split_pattern(column.values, mark or "|")
    items = pc.utf8_trim_whitespace(lists.values)
    kept = as_mask(pc.not_equal(items, ""))
    items = items.filter(kept)
    if len(items) and pc.all(pc.match_substring_regex(items, rf"(?i)^({_NUMBER}|nan)$")).as_py():
        fractions = pc.any(pc.match_substring_regex(items, "[.eEnN]")).as_py()
        items = pc.utf8_ltrim(items, "+").cast(pa.float64()) if fractions else items
    offsets = offsets_of(kept)[lists.offsets.to_numpy()]
    return column.with_values(pa.LargeListArray.from_arrays(offsets, items, mask=lists.is_null()))


def _quoted_items(cell: str) -> list[str]:
    """Parse lists of quoted items, as JSON, Python or NumPy write them."""
    for load in (json.loads, lambda text: ast.literal_eval(re.sub(r"'\s+'", "', '", text))):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError), warnings.catch_warnings(action="ignore"):
            return [str(item) for item in load(cell) if item is not None]
    return [item.strip(" '\"") for item in cell[1:-1].split(",")]


def lengths(column: Column) -> np.ndarray:
    """Return the length of each list. A missing list has 0."""
    return pc.list_value_length(column.values).fill_null(0).to_numpy()


def holds_vectors(column: Column) -> bool:
    """Lists of fractions are vectors. So are lists of whole numbers, if all have one length and most repeat one."""
    items = column.values.flatten()
    sizes = lengths(column)
    filled = sizes[sizes > 0]
    if not len(filled):
        return False
    if not is_numeric(items.type) and not (
        items.type == TEXT and pc.all(pc.match_substring_regex(items, r"^-?\d+$")).as_py()
    ):
        return False
    if pa.types.is_fixed_size_list(column.values.type) or pa.types.is_boolean(items.type):
        return True
    if pa.types.is_floating(items.type) and not pc.all(pc.equal(items, pc.floor(items))).as_py():
        return True
    if filled.min() != filled.max():
        return False
    some = [row for row in column.values[:1000].to_pylist() if row]
    return sum(len(set(row)) < len(row) for row in some) > len(some) / 2


def as_matrix(column: Column, width: int | None = None) -> np.ndarray:
    """Stack the lists as rows, with NaN for a missing or empty list. If there is none, the result is a view."""
    sizes = lengths(column)
    width = width or int(np.bincount(sizes[sizes > 0], minlength=1).argmax())
    if (odd := (sizes > 0) & (sizes != width)).any():
        brief = column.with_values(pa.array(sizes))
        raise brief.refusal(odd, f"is the length of a vector, where {width} is expected", "Give all one length.")
    items = column.values.flatten()
    items = items if items.type == pa.float32() else items.cast(pa.float64(), safe=False)
    rows = items.to_numpy(zero_copy_only=False).reshape(-1, width)
    if sizes.all():
        return rows
    matrix = np.full((len(sizes), width), np.nan, rows.dtype)
    matrix[sizes > 0] = rows
    return matrix
