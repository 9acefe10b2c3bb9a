"""From lines to cells. Every row keeps its line number, and every line is a row, empty, a comment or an error."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dist_dignn.errors import InputError
from dist_dignn.ingest import limits
from dist_dignn.ingest.column import TEXT, as_mask
from dist_dignn.ingest.names import positions

WHITESPACE = " "
"""The separator that stands for any run of spaces and tabs."""
DOUBLE_COLON = "::"
"""MovieLens's separator, and the only one of two characters."""
SPACES = " \t\xa0\u200b\ufeff\x1a"
BLANK = SPACES + ',;|"'
RULE = r'^[-=_+|,;"\s]*(---|===|___|```\w*)[-=_+|,;"\s]*$'
COMMENT = r"^(#|%|//)([ #%]|$)"
"""A mark that is followed by something else may also start an id, such as a hashtag."""
COMMENT_PREFIXES = ("#", "%", "//")
CELL_ERROR = r"#(N/A|[A-Z/0]+[!?])"


@dataclass(frozen=True)
class Records:
    cells: pa.Array
    """A list of strings for each."""
    lines: np.ndarray


def is_blank(line: str) -> bool:
    return not line.strip(BLANK) or bool(re.match(RULE, line))


def parse(lines: Iterable[str], separator: str, *, strict: bool = False) -> Iterator[list[str]]:
    """Python's reader, which unlike Arrow's takes rows of any width, and tells the line that each starts on."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE))
    if separator == WHITESPACE:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    if separator == DOUBLE_COLON:  # The reader takes one character.
        lines = (line.replace(DOUBLE_COLON, "\x1f") for line in lines)
        separator = "\x1f"
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


class Splitter:
    """Splits a file's pieces in order. ``comments`` counts the comment lines so far."""

    def __init__(self, name: str, separator: str) -> None:
        self._name = name
        self._separator = separator
        self.comments = 0
        self._open: list[str] = []
        """The lines of a record whose quoted cell went on past the last piece."""
        self._opened_at = 0

    def split(self, first: int, piece: str) -> Records:
        """``piece`` has whole lines, from the one numbered ``first``."""
        is_csv = self._separator not in (WHITESPACE, DOUBLE_COLON) and not self._open
        if is_csv and (cells := _read_clean_csv(piece, self._separator)) is not None:
            return Records(cells, first + np.arange(len(cells)))
        lines = pc.split_pattern(pa.array([piece], TEXT), "\n").flatten()
        text = pc.utf8_trim(lines, SPACES.replace("\t", "") if self._separator == "\t" else SPACES)
        skipped, comments = _skipped(text)
        if self._open or (cells := _split_plainly(text.filter(~skipped), self._separator, '"' in piece)) is None:
            return self._split_quoted(first, lines, skipped, comments)
        self.comments += int(comments.sum())
        return Records(cells, first + np.flatnonzero(~skipped))

    def finish(self) -> None:
        if self._open:
            raise self._unclosed(self._opened_at, self._open[0])

    def _split_quoted(self, first: int, lines: pa.Array, skipped: np.ndarray, comments: np.ndarray) -> Records:
        record = self._open
        carried = list(self._open)
        start = self._opened_at
        exhausted = False

        def feed() -> Iterator[str]:
            nonlocal start, exhausted
            yield from carried
            for place, line in enumerate(lines.to_pylist()):
                if not record and skipped[place]:
                    self.comments += int(comments[place])
                    continue
                start = start if record else first + place
                record.append(line + "\n")
                yield record[-1]
            exhausted = True

        rows = []
        numbers = []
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
                rows.append([self._restored(cell).strip(SPACES) for cell in row])
                numbers.append(start)
                record.clear()
        except csv.Error as error:
            raise self._unclosed(start, record[0]) from error
        self._opened_at = start
        return Records(pa.array(rows, pa.list_(TEXT)), np.array(numbers, np.int64))

    def _restored(self, cell: str) -> str:
        return cell.replace("\x1f", DOUBLE_COLON) if self._separator == DOUBLE_COLON else cell

    def _unclosed(self, line: int, text: str) -> InputError:
        return InputError(
            f"{self._name}, line {line}: a quotation mark in {text.strip()[:80]!r} is not closed where a cell ends. "
            "Close it, or remove it."
        )


def _read_clean_csv(piece: str, separator: str) -> pa.Array | None:
    """Nothing unless all lines are rows of one width, and none may be a comment, a rule or empty."""
    try:
        titles = positions(max(1, len(next(parse([piece.partition("\n")[0]], separator)))))
        table = pyarrow.csv.read_csv(
            pa.py_buffer(f"{piece}\n".encode()),
            pyarrow.csv.ReadOptions(column_names=titles, use_threads=False, block_size=2**30),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(titles, TEXT)),
        )
    except (ValueError, csv.Error):
        return None
    flat = pc.utf8_trim(pa.concat_arrays([chunk for column in table.columns for chunk in column.chunks]), SPACES)
    starts = pc.utf8_slice_codeunits(pc.ascii_ltrim(flat[: len(table)], "-"), 0, 1)
    # A cell that keeps its opening quotation mark had padding before it, which Arrow does not skip.
    misquoted = '"' in piece and pc.any(pc.match_substring_regex(flat, '^"|\n')).as_py()
    if misquoted or len(table) != piece.count("\n") + 1 or not pc.all(pc.utf8_is_alnum(starts)).as_py():
        return None
    by_row = np.arange(len(flat)).reshape(len(titles), -1).T.ravel()
    return pa.ListArray.from_arrays(np.arange(len(table) + 1, dtype=np.int32) * len(titles), flat.take(by_row))


def _split_plainly(lines: pa.Array, separator: str, quoted: bool) -> pa.Array | None:
    """Rows of any width. Nothing if the quotation marks do more than wrap whole cells."""
    cells = pc.ascii_split_whitespace(lines) if separator == WHITESPACE else pc.split_pattern(lines, separator)
    flat = pc.utf8_trim(cells.flatten(), SPACES)
    if quoted:
        wrapped = pc.and_(pc.starts_with(flat, '"'), pc.ends_with(flat, '"'))
        if not pc.all(pc.equal(pc.count_substring(flat, '"'), pc.if_else(wrapped, 2, 0)), min_count=0).as_py():
            return None
        flat = pc.utf8_trim(flat, SPACES + '"')
    return pa.ListArray.from_arrays(cells.offsets, flat)


def _skipped(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The lines that hold no row, and the comments among them."""
    # Most lines start with a digit or a letter, and need no regular expression.
    starts = pc.utf8_slice_codeunits(pc.utf8_ltrim(text, BLANK), 0, 1)
    doubtful = np.flatnonzero(~as_mask(pc.ascii_is_alnum(starts)))
    skipped = np.zeros(len(text), bool)
    comments = np.zeros(len(text), bool)
    some = text.take(doubtful)
    comments[doubtful] = as_mask(pc.match_substring_regex(some, COMMENT))
    skipped[doubtful] = as_mask(pc.or_(pc.equal(starts.take(doubtful), ""), pc.match_substring_regex(some, RULE)))
    return skipped | comments, comments
