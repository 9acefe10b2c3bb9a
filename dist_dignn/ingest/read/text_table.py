"""A table in a text file: CSV, TSV or a whitespace list, compressed or not."""

import itertools
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_dignn.errors import InputError
from dist_dignn.ingest.column import TEXT, Column, as_mask
from dist_dignn.ingest.read.cells import CELL_ERROR, COMMENT_PREFIXES, Records, Splitter
from dist_dignn.ingest.read.formats import check_is_table
from dist_dignn.ingest.read.layout import ATTRIBUTES, SEPARATORS, Hints, sniff
from dist_dignn.ingest.read.lines import read_lines
from dist_dignn.storage import Location

SAMPLE_LINES = 1000
SAMPLE_BYTES = 2**19
MAX_COMMENT_LINES = 100_000
TOTAL = r"(?i)(grand )?(totals?|sum):?"


class TextTable:
    parts = 1

    def __init__(self, file: Location, hints: Hints, encoding: str | None) -> None:
        self.name = file.name
        self._file = file
        self._encoding = encoding
        pieces = read_lines(file, encoding)
        start = next(pieces, (1, ""))
        self._pieces: Iterator[tuple[int, str]] | None = itertools.chain([start], pieces)
        check_is_table(self.name, start[1])
        self._sample = _sample(start[1])
        self._layout = sniff(self.name, self._sample, hints)
        self.names = self._layout.names
        self.separator = self._layout.separator
        self.has_header = self._layout.has_header
        self._comments = 0
        self._total = ""

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_pieces": None}

    def describe(self) -> str:
        layout = self._layout
        facts = [f"{SEPARATORS.get(self.separator, repr(self.separator))}-separated"]
        facts += [] if layout.has_header else ["no header"]
        facts += [f"line {', '.join(map(str, layout.titles))} skipped as a title"] if layout.titles else []
        facts += ["attributes in braces left out"] * layout.attributes
        facts += [f"comment lines skipped: {self._comments:,}"] if self._comments else []
        return ", ".join([*facts, self._total] if self._total else facts)

    def head(self, indices: list[int]) -> list[Column]:
        """Return the first rows without reading the file again. The list is empty if there are none."""
        records = self._records(Splitter(self.name, self.separator), 1, "\n".join(self._sample))
        records = self._drop_total(records) if len(records.lines) else records
        return self._columns(records, indices) if len(records.lines) else []

    def batches(self, indices: list[int], part: int | None = None) -> Iterator[list[Column]]:
        """The columns at ``indices``, a few megabytes of the file at a time."""
        pieces = self._pieces or read_lines(self._file, self._encoding)
        self._pieces = None
        splitter = Splitter(self.name, self.separator)
        held = None
        self._comments = self._layout.comments
        self._total = ""
        for first, piece in pieces:
            records = self._records(splitter, first, piece)
            if len(records.lines):
                if held:
                    yield self._columns(held, indices)
                held = records
        splitter.finish()
        self._comments += splitter.comments
        held = held and self._drop_total(held)
        if held and len(held.lines):
            yield self._columns(held, indices)

    def _records(self, splitter: Splitter, first: int, piece: str) -> Records:
        skip = max(0, self._layout.first_line - first)
        piece = "".join(piece.split("\n", skip)[skip:])
        piece = re.sub(ATTRIBUTES, "", piece) if self._layout.attributes else piece
        return self._drop_comments(splitter.split(first + skip, piece))

    def _drop_comments(self, records: Records) -> Records:
        """A line like ``#text`` is a comment if it cannot be a row. A repeated header is no row either."""
        firsts = pc.list_element(records.cells, 0)
        counts = pc.list_value_length(records.cells).to_numpy()
        marked = np.logical_or.reduce([as_mask(pc.starts_with(firsts, mark)) for mark in COMMENT_PREFIXES])
        if marked.any():
            marked &= ~as_mask(pc.match_substring_regex(firsts, f"^{CELL_ERROR}$"))
            marked &= self._layout.numbered | (counts != len(self.names))
            self._comments += int(marked.sum())
        if self._layout.has_header:
            for row in np.flatnonzero(as_mask(pc.equal(firsts, self.names[0]))):
                named = records.cells[row].as_py()[: len(self.names)] == self.names
                marked[row] |= named and not all(name.isdecimal() for name in self.names)
        return Records(records.cells.filter(~marked), records.lines[~marked]) if marked.any() else records

    def _drop_total(self, records: Records) -> Records:
        last = records.cells[-1].as_py()
        word = next(filter(None, last), "")
        if re.fullmatch(TOTAL, word) and (self._layout.numbered or "" in last or len(last) < len(self.names)):
            self._total = f"line {records.lines[-1]} skipped as a total"
            return Records(records.cells[:-1], records.lines[:-1])
        return records

    def _columns(self, records: Records, indices: list[int]) -> list[Column]:
        offsets = records.cells.offsets.to_numpy()
        flat = records.cells.values
        rows = len(records.lines)
        self._check_widths(records, np.diff(offsets))
        cells = flat.take((offsets[None, :-1] + np.array(indices, np.int64)[:, None]).ravel())
        empty = pc.equal(cells, "")
        cells = pc.if_else(empty, pa.scalar(None, TEXT), cells) if pc.any(empty).as_py() else cells
        name = self.name
        lines = records.lines
        return [
            Column(self.names[index], cells.slice(k * rows, rows), lambda row: f"{name}, line {lines[row]}")
            for k, index in enumerate(indices)
        ]

    def _check_widths(self, records: Records, counts: np.ndarray) -> None:
        width = len(self.names)
        wrong = counts < len(self.names)
        long = np.flatnonzero(counts > width)
        if len(long):
            # What is left over must be empty, or a comment at the end of the line.
            rest = pc.binary_join(pc.list_slice(records.cells.take(long), width), pa.scalar("", TEXT))
            wrong[long] = ~as_mask(pc.or_(pc.equal(rest, ""), pc.match_substring_regex(rest, r"^#[^\d]")))
        if wrong.any():
            row = int(wrong.argmax())
            text = self.separator.join(records.cells[row].as_py())[:80]
            cells = f"{counts[row]} cell{'s' * int(counts[row] != 1)}"
            remedy = "Fill in the row" if counts[row] < width else "Quote a cell that holds the separator"
            raise InputError(
                f"{self.name}, line {records.lines[row]}: {text!r} has {cells}, "
                f"but the table has {width} ({self.describe()}). {remedy}, or remove it; or pass --separator."
            )


def _sample(piece: str) -> list[str]:
    """The first lines, after any number of comments."""
    lines = piece.split("\n", MAX_COMMENT_LINES + SAMPLE_LINES)
    start = next((k for k, line in enumerate(lines[:MAX_COMMENT_LINES]) if not re.match(r"(?a)[#%]\s|\s*$", line)), 0)
    sizes = np.cumsum([len(line.encode()) for line in lines[start : start + SAMPLE_LINES]])
    return lines[: start + max(8, int(np.searchsorted(sizes, SAMPLE_BYTES)))]
