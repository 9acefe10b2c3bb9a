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
MAY_BE_SKIPPED = rf"(?m)\n[-=_+\s{BLANK}]*($|[#%/`])"
"""This matches the start of every empty line, rule and comment. With ``^`` for the line break, it is much slower."""


@dataclass(frozen=True)
class Records:
    cells: pa.Array
    """A list of strings for each record."""
    lines: np.ndarray


def is_blank(line: str) -> bool:
    return not line.strip(BLANK) or bool(re.match(RULE, line))


def parse(lines: Iterable[str], separator: str, *, strict: bool = False) -> Iterator[list[str]]:
    """Parse with Python's reader, which unlike Arrow's takes rows of any width, and reads one line at a time."""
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
        self._is_csv = separator not in (WHITESPACE, DOUBLE_COLON)
        self.comments = 0
        self._open = ""
        """The lines of a record whose quoted cell went on past the last piece."""
        self._opened_at = 0

    def split(self, first: int, piece: str) -> Records:
        """Split ``piece``, which has whole lines, starting with the one numbered ``first``.

        Arrow's CSV reader takes the rows if they have one width. Arrow's string functions take other widths and
        separators, and unquoted lines that had to be split already. Python's reader takes the quoting that neither can.
        """
        if self._open:
            first = self._opened_at
            piece = self._open + piece
            self._open = ""
        only_rows = self._is_csv and not pc.match_substring_regex(pa.scalar(f"\n{piece}"), MAY_BE_SKIPPED).as_py()
        if only_rows and (records := _read_csv(piece, first + np.arange(piece.count("\n") + 1), self._separator)):
            return records

        lines = pc.split_pattern(pa.array([piece], TEXT), "\n").flatten()
        trimmed = pc.utf8_trim(lines, SPACES.replace("\t", "") if self._separator == "\t" else SPACES)
        skipped, comments = _skipped(trimmed)
        numbers = first + np.flatnonzero(~skipped)
        quoted = '"' in piece
        records = None
        if self._is_csv and quoted and not only_rows:
            records = _read_csv(_joined(lines.filter(~skipped)), numbers, self._separator)
        records = records or _split_plainly(trimmed.filter(~skipped), numbers, self._separator, quoted=quoted)
        if records is None:
            return self._split_quoted(first, lines, skipped, comments)
        self.comments += int(comments.sum())
        return records

    def finish(self) -> None:
        """Raise an error if the file has ended inside a quoted cell."""
        if self._open:
            raise self._unclosed(self._opened_at, self._open.partition("\n")[0])

    def _split_quoted(self, first: int, lines: pa.Array, skipped: np.ndarray, comments: np.ndarray) -> Records:
        record: list[str] = []
        start = first
        exhausted = False

        def feed() -> Iterator[str]:
            nonlocal start, exhausted
            for index, line in enumerate(lines.to_pylist()):
                if not record and skipped[index]:
                    self.comments += int(comments[index])
                    continue
                start = start if record else first + index
                record.append(line + "\n")
                yield record[-1]
            exhausted = True

        rows = []
        numbers = []
        try:
            for row in parse(feed(), self._separator):
                if exhausted:
                    break
                if len(record) > 1 and _has_stray_quote(record, self._separator):
                    raise self._unclosed(start, record[0])
                rows.append([self._restored(cell).strip(SPACES) for cell in row])
                numbers.append(start)
                record.clear()
        except csv.Error as error:
            raise self._unclosed(start, record[0]) from error
        self._open = "".join(record)
        self._opened_at = start
        return Records(pa.array(rows, pa.list_(TEXT)), np.array(numbers, np.int64))

    def _restored(self, cell: str) -> str:
        return cell.replace("\x1f", DOUBLE_COLON) if self._separator == DOUBLE_COLON else cell

    def _unclosed(self, line: int, text: str) -> InputError:
        return InputError(
            f"{self._name}, line {line}: a quotation mark in {text.strip()[:80]!r} is not closed where a cell ends. "
            "Close it, or remove it."
        )


def _has_stray_quote(record: list[str], separator: str) -> bool:
    """Tell whether a record spans these lines only because a stray quotation mark has swallowed the next rows."""
    try:
        row = next(parse(record, separator, strict=True))
    except csv.Error:
        return True
    whole_rows = len(row) > 1 and all(line.count(separator) == len(row) - 1 for line in record)
    return whole_rows and (len(record) > 2 or bool(re.search(r'(^|[,;|\t])"\n', record[0])))


def _joined(lines: pa.Array) -> str:
    as_one_list = pa.ListArray.from_arrays([0, len(lines)], lines)
    return pc.binary_join(as_one_list, pa.scalar("\n", TEXT))[0].as_py()


def _read_csv(text: str, numbers: np.ndarray, separator: str) -> Records | None:
    """Read ``text``, whose lines have these ``numbers``, with Arrow. Return ``None`` if Arrow would misread it."""
    text += "\n"
    try:
        first_row = next(parse((line[0] for line in re.finditer(".*\n", text)), separator))
        titles = positions(max(1, len(first_row)))
        table = pyarrow.csv.read_csv(
            pa.py_buffer(text.encode()),
            pyarrow.csv.ReadOptions(column_names=titles, use_threads=False, block_size=2**30),
            pyarrow.csv.ParseOptions(delimiter=separator),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(titles, TEXT)),
        )
    except (ValueError, csv.Error):
        return None
    if not len(table):
        return None
    flat = pa.concat_arrays([chunk for column in table.columns for chunk in column.chunks])
    if '"' in text:
        # Arrow does not skip the padding before an opening quotation mark.
        if pc.any(pc.match_substring_regex(flat, f'^[{SPACES}]+"')).as_py():
            return None
        breaks = pc.count_substring(flat, "\n").to_numpy().reshape(len(titles), -1).sum(0)
        if (starts := _record_starts(text, numbers, breaks, separator)) is None:
            return None
        numbers = starts
    by_row = np.arange(len(flat)).reshape(len(titles), -1).T.ravel()
    offsets = np.arange(len(table) + 1, dtype=np.int32) * len(titles)
    return Records(pa.ListArray.from_arrays(offsets, pc.utf8_trim(flat, SPACES).take(by_row)), numbers)


def _record_starts(text: str, numbers: np.ndarray, breaks: np.ndarray, separator: str) -> np.ndarray | None:
    """Return the line on which each record starts, given the number of line ``breaks`` in its cells.

    Return ``None`` if a quoted cell is not closed, has a stray quotation mark, or has lost a line that was skipped.
    """
    ends = np.cumsum(breaks + 1)
    starts = ends - breaks - 1
    if ends[-1] != len(numbers) or (numbers[ends - 1] - numbers[starts] != breaks).any():
        return None
    lines = text.split("\n") if breaks.any() else []
    for row in np.flatnonzero(breaks).tolist():
        if _has_stray_quote([line + "\n" for line in lines[starts[row] : ends[row]]], separator):
            return None
    return numbers[starts]


def _split_plainly(lines: pa.Array, numbers: np.ndarray, separator: str, *, quoted: bool) -> Records | None:
    """Split rows of any width. Return ``None`` if the quotation marks do more than wrap whole cells."""
    cells = pc.ascii_split_whitespace(lines) if separator == WHITESPACE else pc.split_pattern(lines, separator)
    flat = pc.utf8_trim(cells.flatten(), SPACES)
    if quoted:
        wrapped = pc.and_(pc.starts_with(flat, '"'), pc.ends_with(flat, '"'))
        if not pc.all(pc.equal(pc.count_substring(flat, '"'), pc.if_else(wrapped, 2, 0)), min_count=0).as_py():
            return None
        flat = pc.utf8_trim(flat, SPACES + '"')
    return Records(pa.ListArray.from_arrays(cells.offsets, flat), numbers)


def _skipped(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return two masks: the lines that hold no row, and the comments among them."""
    # Most lines start with a digit or a letter, and need no regular expression.
    starts = pc.utf8_slice_codeunits(pc.utf8_ltrim(text, BLANK), 0, 1)
    doubtful = np.flatnonzero(~as_mask(pc.ascii_is_alnum(starts)))
    skipped = np.zeros(len(text), bool)
    comments = np.zeros(len(text), bool)
    some = text.take(doubtful)
    comments[doubtful] = as_mask(pc.match_substring_regex(some, COMMENT))
    skipped[doubtful] = as_mask(pc.or_(pc.equal(starts.take(doubtful), ""), pc.match_substring_regex(some, RULE)))
    return skipped | comments, comments
