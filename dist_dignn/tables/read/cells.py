"""From lines to cells. Every row keeps its line number, and every line is a row, empty, a comment or an error."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_dignn.errors import InputError
from dist_dignn.tables import limits
from dist_dignn.tables.read.lines import Lines

WHITESPACE = " "
"""The separator that stands for any run of spaces and tabs."""
SPACES = " \t\xa0\u200b\ufeff\x1a"
FILLER = SPACES + ',;|"'
RULE = r'^[-=_+|,;"\s]*(---|===|___|```\w*)[-=_+|,;"\s]*$'
COMMENT = r"^(#|%|//)([ #%]|$)"
"""A mark that is followed by something else may also start an id, such as a hashtag."""
MARKED = ("#", "%", "//")
CELL_ERROR = r"#(N/A|[A-Z/0]+[!?])"


@dataclass(frozen=True)
class Records:
    cells: pa.Array
    """A list of strings for each."""
    lines: np.ndarray


def is_filler(line: str) -> bool:
    return not line.strip(FILLER) or bool(re.match(RULE, line))


def parse(lines: Iterable[str], separator: str, *, strict: bool = False) -> Iterator[list[str]]:
    """Python's reader, for what Arrow's plain split cannot do: quoted cells that hold separators or line ends."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE))
    if separator == WHITESPACE:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


class Splitter:
    """Splits a file's pieces in order. ``comments`` counts the comment lines so far."""

    def __init__(self, name: str, separator: str) -> None:
        self._name, self._separator, self.comments = name, separator, 0
        self._open: list[str] = []
        """The lines of a record whose quoted cell went on past the last piece."""
        self._opened_at = 0

    def split(self, lines: Lines) -> Records:
        text = pc.utf8_trim(lines.text, SPACES.replace(self._separator if self._separator == "\t" else "\0", ""))
        skipped, comments = _skipped(text)
        if not self._open:
            kept = np.flatnonzero(~skipped)
            cells = self._split_plainly(text.take(kept) if len(kept) < len(text) else text, lines.quoted)
            if cells is not None:
                self.comments += int(comments.sum())
                return Records(cells, lines.first + kept)
        return self._split_quoted(lines, skipped, comments)

    def finish(self) -> None:
        if self._open:
            raise self._unclosed(self._opened_at, self._open[0])

    def _split_plainly(self, text: pa.Array, quoted: bool) -> pa.Array | None:
        """Nothing if the quotation marks do more than wrap whole cells."""
        whitespace = self._separator == WHITESPACE
        cells = pc.ascii_split_whitespace(text) if whitespace else pc.split_pattern(text, self._separator)
        flat = pc.utf8_trim(cells.flatten(), SPACES)
        if quoted:
            wrapped = pc.and_(pc.starts_with(flat, '"'), pc.ends_with(flat, '"'))
            if not pc.all(pc.equal(pc.count_substring(flat, '"'), pc.if_else(wrapped, 2, 0)), min_count=0).as_py():
                return None
            flat = pc.utf8_trim(flat, SPACES + '"')
        return pa.ListArray.from_arrays(cells.offsets, flat)

    def _split_quoted(self, lines: Lines, skipped: np.ndarray, comments: np.ndarray) -> Records:
        record, carried = self._open, list(self._open)
        start, exhausted = self._opened_at, False

        def feed() -> Iterator[str]:
            nonlocal start, exhausted
            yield from carried
            for place, line in enumerate(lines.text.to_pylist()):
                if not record and skipped[place]:
                    self.comments += int(comments[place])
                    continue
                start = start if record else lines.first + place
                record.append(line + "\n")
                yield record[-1]
            exhausted = True

        rows, numbers = [], []
        try:
            for row in parse(feed(), self._separator):
                if exhausted:
                    break
                if len(record) > 1:
                    # A stray quotation mark would otherwise swallow the rows up to the next one.
                    list(parse(record, self._separator, strict=True))
                    whole_rows = len(row) > 1 and all(line.count(self._separator) == len(row) - 1 for line in record)
                    if whole_rows and (len(record) > 2 or re.search(r'(^|[,;|\t])"\n', record[0])):
                        raise self._unclosed(start, record[0])
                rows.append([cell.strip(SPACES) for cell in row])
                numbers.append(start)
                record.clear()
        except csv.Error as error:
            raise self._unclosed(start, record[0]) from error
        self._opened_at = start
        return Records(pa.array(rows, pa.list_(pa.large_string())), np.array(numbers, np.int64))

    def _unclosed(self, line: int, text: str) -> InputError:
        return InputError(
            f"{self._name}, line {line}: a quotation mark in {text.strip()[:80]!r} is not closed where a cell ends. "
            "Close it, or remove it."
        )


def _skipped(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The lines that hold no row, and the comments among them."""
    # Most lines start with a digit or a letter, and need no regular expression.
    starts = pc.utf8_slice_codeunits(pc.utf8_ltrim(text, FILLER), 0, 1)
    doubtful = np.flatnonzero(~pc.ascii_is_alnum(starts).to_numpy(zero_copy_only=False))
    skipped, comments, some = np.zeros(len(text), bool), np.zeros(len(text), bool), text.take(doubtful)
    comments[doubtful] = pc.match_substring_regex(some, COMMENT).to_numpy(zero_copy_only=False)
    empty = pc.or_(pc.equal(starts.take(doubtful), ""), pc.match_substring_regex(some, RULE))
    skipped[doubtful] = empty.to_numpy(zero_copy_only=False)
    return skipped | comments, comments
