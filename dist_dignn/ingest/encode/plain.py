"""Columns of plain numbers or plain words, found many at a time.

Asking each column what it holds takes dozens of calls of Arrow, which in a wide table cost more than its cells.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_dignn.graph.encoding import Spelling
from dist_dignn.ingest.column import Column, as_mask
from dist_dignn.ingest.encode.numbers import FALSE, NO_VALUE, TRUE, to_floats

MIN_AT_ONCE = 32
CELLS_AT_ONCE = 2**18


@dataclass
class PlainColumns:
    numbers: dict[Column, np.ndarray] = field(default_factory=dict)
    words: set[Column] = field(default_factory=set)
    decimals: set[str] = field(default_factory=set)
    """The marks that those numbers show."""

    @classmethod
    def among(cls, columns: Sequence[Column], spelling: Spelling) -> "PlainColumns":
        found = cls()
        texts = [column for column in columns if column.is_text]
        step = CELLS_AT_ONCE // max(len(texts[0].values), 1) if texts else 0
        if min(step, len(texts)) >= MIN_AT_ONCE and not spelling.date_format:
            for first in range(0, len(texts), step):
                found._add(texts[first : first + step], spelling)
        return found

    def _add(self, columns: Sequence[Column], spelling: Spelling) -> None:
        cells = Column("", pa.concat_arrays([column.values for column in columns]), str)
        declared = [text for value in spelling.missing for text in (value.lower(), f"{value}.0", f"{value},0")]
        lower = pc.utf8_lower(cells.values)
        cells = cells.without(pc.is_in(lower, pa.array([*NO_VALUE, *declared], lower.type))).values
        missing = as_mask(cells.is_null()).reshape(len(columns), -1)

        def matching(pattern: str) -> np.ndarray:
            return as_mask(pc.match_substring_regex(cells, pattern)).reshape(missing.shape)

        unread = ~missing.all(1)
        for mark in spelling.decimal or ".,":
            fits = matching(rf"^-?(0|[1-9][0-9]{{0,14}})([{mark}][0-9]+)?([eE][-+]?[0-9]{{1,2}})?$")
            marked = matching(f"[{mark}]")
            doubtful = matching(rf"^-?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}$")
            shows = (marked & ~doubtful).any(1)
            plain = unread & (fits | missing).all(1)
            self.decimals |= {mark} if (plain & shows).any() else set()
            # 1.234 is a fraction, unless whole numbers or the file's commas suggest that it may be a thousand.
            alike = (marked | missing).all(1) & (mark == "." and spelling.separator != ";" and not matching(",").any())
            plain &= shows | ~doubtful.any(1) | alike | bool(spelling.decimal)
            values = to_floats(pc.replace_substring(pc.if_else(fits.ravel(), cells, None), ",", ".")).reshape(
                missing.shape
            )
            self.numbers |= {columns[index]: values[index] for index in np.flatnonzero(plain).tolist()}
            unread &= ~plain
        flags = as_mask(pc.is_in(lower, pa.array([*TRUE, *FALSE, "inf", "infinity", "none", "nil"], lower.type)))
        words = (
            unread
            & (matching("^[A-Za-z][A-Za-z_/]*$") | missing).all(1)
            & ~(flags.reshape(missing.shape) | missing).all(1)
        )
        self.words |= {columns[index] for index in np.flatnonzero(words).tolist()}
