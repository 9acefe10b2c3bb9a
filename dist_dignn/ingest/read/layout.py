"""How a text table is laid out, told from its first lines: the separator, the lines above it, and its header."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile

from dist_dignn.errors import InputError
from dist_dignn.ingest import limits, names
from dist_dignn.ingest.read.cells import (
    CELL_ERROR,
    COMMENT,
    COMMENT_PREFIXES,
    DOUBLE_COLON,
    SPACES,
    WHITESPACE,
    is_blank,
    parse,
)
from dist_dignn.ingest.read.formats import ADJACENCY_REMEDY

SEPARATORS = {
    DOUBLE_COLON: "double-colon",
    "\t": "tab",
    ";": "semicolon",
    "|": "pipe",
    ",": "comma",
    WHITESPACE: "whitespace",
}
"""If two fit equally well, the earlier one is taken, since the later ones are likelier to occur inside a cell."""
MAX_TITLE_ROWS = 40
ATTRIBUTES = r"(?m) \{.*\}$"
NUMBER = re.compile(r"[-+−(]?[.,]?\d([\d.,'\xa0\u202f]*\d)?([eE][-+]?\d+)?\)?")


@dataclass(frozen=True)
class Hints:
    """What the caller knows of the table."""

    given: tuple[str, ...] = ()
    """The columns that the user has named."""
    usual: Callable[[list[str]], bool] = lambda cells: False
    """Whether these cells are the usual names for such a table."""
    is_data: Callable[[list[str]], bool | None] = lambda cells: None
    """Whether these cells are a row, if another file tells."""
    repeats_ids: bool = False
    """Whether an id may stand in many rows and columns, as in an edge list."""
    separator: str | None = None
    header: bool | None = None


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    has_header: bool
    first_line: int
    """Where the rows start."""
    titles: list[int]
    """The lines above the table that were skipped, without comments and empty ones."""
    comments: int
    """The number of comment lines above the table."""
    numbered: bool
    """Whether the first column holds numbers."""
    attributes: bool
    """Whether the lines end in a dictionary of attributes, as NetworkX writes them."""


@dataclass(frozen=True)
class _Row:
    line: int
    end: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def used_width(self) -> int:
        """The cells up to the last one that is not empty."""
        return len(self.cells) - len(list(takewhile(lambda cell: not cell, reversed(self.cells))))


def sniff(file: str, lines: list[str], hints: Hints) -> Layout:
    separator = hints.separator
    if lines and lines[0].startswith("%%MatrixMarket"):
        size = next((index for index, line in enumerate(lines) if not line.startswith("%")), 0)
        lines = [*lines[:size], "", *lines[size + 1 :]]
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?[\s,;]*', lines[0], re.IGNORECASE)):
        separator = separator or declared.group(1)
        lines = ["", *lines[1:]]
    comments = {index + 1: line for index, line in enumerate(lines) if re.match(COMMENT, line.lstrip(SPACES))}
    lines = ["" if index + 1 in comments or is_blank(line) else line for index, line in enumerate(lines)]
    if not any(lines):
        raise InputError(f"{file} has no rows. Check that it was written whole.")
    if attributes := hints.repeats_ids and all(re.fullmatch(r"\S+ \S+ \{.*\}", line) for line in lines if line):
        lines = [re.sub(ATTRIBUTES, "", line) for line in lines]
    separator = separator or _choose_separator(lines, hints)
    rows = _rows(lines, separator)
    width = _usual_width(rows)
    if width > limits.COLUMNS:
        raise InputError(
            f"{file} has {width:,} columns, over the limit of {limits.COLUMNS:,}. "
            "Put wide features in a .npy or .npz file, and pass it as --features."
        )
    marked = list(takewhile(lambda row: _has_comment_prefix(row.cells[0]), rows))
    later = {cell for row in rows[len(marked) :] for cell in row.filled}
    # Comments, unless such marks start other ids too, or the row is as wide as the others and names one of them.
    while (
        marked
        and len(marked[-1].cells) == width
        and any(c in later and not NUMBER.fullmatch(c) for c in marked[-1].cells)
    ):
        marked.pop()
    if later and not any(map(_has_comment_prefix, later)):
        comments |= {row.line: lines[row.line - 1] for row in marked}
        rows = rows[len(marked) :]

    body = [row for row in rows[len(rows) // 2 :] if len(row.cells) == width]
    numeric = [index for index in range(width) if _mostly_numbers([row.cells[index] for row in body])]
    header = _named_header(rows, hints)
    start = 0
    if header is None:
        header = _commented_header(comments, rows[0].line, separator, width, hints)
    if header is None:
        start = _first_of_table(rows, width, numeric)
        header = rows[start] if _is_header(file, rows[start:], numeric, hints) else None
    short = start > 0 and hints.header is not False and _lists_names(rows[start - 1], rows[start], lines, separator)
    if short and (header is None or (numeric and not _heads_numbers(header, numeric))):
        header = rows[start - 1]
    first_line = header.end + 1 if header else rows[start].line
    titles = [row.line for row in rows if row.line < (header.line if header else first_line)]
    data = [row for row in rows if row.line >= first_line]
    if hints.repeats_ids and _is_adjacency_list(data, width):
        raise InputError(
            f"{file} is an adjacency list: its rows differ in length, and each starts with another node. "
            + ADJACENCY_REMEDY
        )
    # Trailing separators make columns that have neither a name nor a value.
    below = [row.used_width for row in data if len(row.cells) == width]
    titled = names.positions(max(below, default=width))
    if header and 2 * sum(used > len(header.cells) for used in below) > len(data):
        # R quotes the names, and leaves the row names without one.
        if not (len(header.cells) == width - 1 and lines[header.line - 1].startswith('"') and _start_differently(data)):
            raise InputError(
                f"{file}, line {header.line}: the header is shorter than its rows, with {len(header.cells)} names for "
                f"{width} cells. Name every column, and quote any cell that holds the separator; or pass --no-header "
                "to skip that line, and give the columns by number."
            )
        titled = ["", *header.cells]
    elif header:
        titled = header.cells[: max([header.used_width, *(used for used in below if used <= len(header.cells))])]
    above = sum(line < (header.line if header else first_line) for line in comments)
    return Layout(separator, titled, header is not None, first_line, titles, above, 0 in numeric, attributes)


def _rows(lines: list[str], separator: str) -> list[_Row]:
    reader = parse((line + "\n" for line in lines), separator)
    rows = []
    line = 1
    try:
        for cells in reader:
            end = reader.line_num  # type: ignore[attr-defined]
            cells = cells[: cells.index("#", 1)] if separator == WHITESPACE and "#" in cells[1:] else cells
            cells = [cell.strip(SPACES + "\n") for cell in cells]
            if any(cells):
                rows.append(_Row(line, end, cells))
            line = end + 1
    except csv.Error:
        pass  # Reading the whole file will name the line.
    return rows or [_Row(1, 1, [""])]


def _start_differently(rows: list[_Row]) -> bool:
    return len({row.cells[0] for row in rows}) == len(rows)


def _is_adjacency_list(rows: list[_Row], width: int) -> bool:
    ragged = sum(len(row.cells) < width or row.used_width > width for row in rows)
    return ragged > max(1, len(rows) / 5) and max(row.used_width for row in rows) > 2 and _start_differently(rows)


def _lists_names(row: _Row, below: _Row, lines: list[str], separator: str) -> bool:
    """Whether a short line right above the rows is their header. A title has one cell, or starts like a sentence."""
    sentence = r"[A-Z][^_]*$" if separator == WHITESPACE else r'"?[A-Z][a-z]+:? [a-z]'
    if row.end + 1 < below.line or re.match(sentence, lines[row.line - 1]):
        return False
    return 1 < len(row.filled) == len(row.cells) < len(below.cells) and not any(map(NUMBER.fullmatch, row.cells))


def _usual_width(rows: list[_Row]) -> int:
    """Return the most frequent row width. Later rows break ties, since titles are at the top."""
    votes: Counter[int] = Counter()
    for index, row in enumerate(rows):
        votes[len(row.cells)] += len(rows) ** 2 + index
    return votes.most_common(1)[0][0]


def _choose_separator(lines: list[str], hints: Hints) -> str:
    def fit(separator: str) -> tuple[bool, int, bool]:
        rows = _rows(lines, separator)
        if (width := _usual_width(rows)) < 2:
            return False, 0, False
        fitting = [row for row in rows if row.used_width <= width <= len(row.cells)]
        # In `1 2 0,5`, the comma fits as well as the spaces do, but leaves cells that are no numbers.
        numbers = all(NUMBER.fullmatch(cell) for cell in fitting[-1].filled) and len(fitting[-1].filled) > 1
        header = _named_header(rows, hints)
        named = header is not None and 1 < header.used_width <= width
        return named, sum(row.end - row.line + 1 for row in fitting), numbers

    fits = {separator: fit(separator) for separator in SEPARATORS}
    # Ids like Gene::2157 hold a double colon themselves.
    tied = any(other[1] >= fits[DOUBLE_COLON][1] for separator, other in fits.items() if separator != DOUBLE_COLON)
    if not fits[DOUBLE_COLON][1] or (tied and not re.match(r"\d+::", next(filter(None, reversed(lines))))):
        del fits[DOUBLE_COLON]
    # Spaces fit nearly any text. They must do clearly better than a real separator, and than one column.
    named, count, numbers = fits.pop(WHITESPACE)
    best = max(fits, key=fits.__getitem__)
    if not named and not fits[best][0] and not hints.repeats_ids and _named_header(_rows(lines, best), hints):
        return best
    beaten = fits[best][1] < 0.5 * count or (numbers and not fits[best][2] and count >= fits[best][1])
    return WHITESPACE if not fits[best][0] and count and (beaten or (named and count > fits[best][1])) else best


def _has_comment_prefix(cell: str) -> bool:
    return cell.startswith(COMMENT_PREFIXES) and cell not in COMMENT_PREFIXES and not re.fullmatch(CELL_ERROR, cell)


def _mostly_numbers(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return sum(bool(NUMBER.fullmatch(cell)) for cell in filled) > 0.7 * len(filled)


def _has_names(cells: list[str], hints: Hints) -> bool:
    named = [name for name in hints.given if not name.lstrip("-").isdecimal()]
    return hints.header is not False and (all(names.lookup(cells, n) for n in named) if named else hints.usual(cells))


def _named_header(rows: list[_Row], hints: Hints) -> _Row | None:
    first = next((index for index, row in enumerate(rows[:MAX_TITLE_ROWS]) if _has_names(row.cells, hints)), None)
    if first is None or hints.given:
        return None if first is None else rows[first]
    # Among words, `from` and `to` may be two nodes. Then they, or the rows above them, have more edges.
    cells = rows[first].cells
    above = {cell for row in rows[:first] for cell in row.filled if not NUMBER.fullmatch(cell)}
    below = {cell for row in rows[first + 1 :] if row.cells != cells for cell in row.filled}
    among_words = hints.repeats_ids and (set(cells) <= below or bool(above & below - set(cells)))
    return None if among_words or hints.is_data(cells) else rows[first]


def _commented_header(comments: dict[int, str], before: int, separator: str, width: int, hints: Hints) -> _Row | None:
    """Find a header that is written as a comment, as SNAP and NumPy do."""
    for line in sorted((line for line in comments if line < before), reverse=True)[:1]:
        cells = _rows([comments[line].lstrip("#%/" + SPACES)], separator)[0].cells
        if len(cells) == width and _has_names(cells, hints):
            return _Row(line, line, cells)
    return None


def _first_of_table(rows: list[_Row], width: int, numeric: list[int]) -> int:
    """Return the index of the header, or else of the first row.

    A title above it has another width or only one cell, or has words where the line below has words too.
    """

    def is_title(row: _Row, below: _Row) -> bool:
        if all(NUMBER.fullmatch(cell) for cell in row.filled):
            return False
        fits = len(row.filled) >= min(2, width) and (len(row.cells) == width or row.used_width == below.used_width)
        return not fits or (_heads_numbers(row, numeric) and _heads_numbers(below, numeric))

    start = 0
    while start < min(len(rows) - 1, MAX_TITLE_ROWS) and is_title(rows[start], rows[start + 1]):
        start += 1
    return start


def _heads_numbers(row: _Row, numeric: list[int]) -> bool:
    cells = [row.cells[index] for index in numeric if index < len(row.cells) and row.cells[index]]
    return bool(cells) and not any(NUMBER.fullmatch(cell) or re.fullmatch(_NO_VALUE, cell) for cell in cells)


_NO_VALUE = rf"(?i)n/?a|nan|null|none|-?inf(inity)?|[-?]|{CELL_ERROR}"


def _is_header(file: str, rows: list[_Row], numeric: list[int], hints: Hints) -> bool:
    first = rows[0].cells
    rest = rows[1:]
    if hints.header is not None:
        return hints.header
    if first == ["", *map(str, range(len(first) - 1))]:  # What pandas writes above unnamed columns.
        return True
    counts_up = first == [str(index) for index in range(len(first))] and len(first) > 1
    if (
        counts_up
        and rest
        and not hints.repeats_ids
        and any(not row.cells[0].isdecimal() or row.cells[0] == "0" for row in rest)
    ):
        return True
    if hints.is_data(first):
        return False
    # A node table's columns may be named by years, say, beside others that have words for names.
    some = [[index] for index in numeric] if not hints.repeats_ids else [numeric]
    if any(_heads_numbers(rows[0], indices) for indices in some):
        return True
    if hints.repeats_ids and hints.is_data(first) is False and not any(map(NUMBER.fullmatch, first)):
        # Unless its ids look like the others, and so are nodes that the node table lacks.
        return not _alike(first[:2], rest)
    if any(NUMBER.fullmatch(first[index]) for index in numeric if index < len(first)):
        return False
    if any(not name.lstrip("-").isdecimal() for name in hints.given):
        return True
    numbered_pair = bool(re.fullmatch(r"([^\W\d]{4,})1 \1[2]", " ".join(first[:2])))
    if {cell for row in rest for cell in row.filled} & set(first) or (_alike(first, rest) and not numbered_pair):
        return False
    if rest and all(re.search(r"\d", row.cells[0]) for row in rest) and not re.search(r"\d", first[0]):
        return True
    raise InputError(
        f"{file}, line {rows[0].line}: {', '.join(map(repr, first[:4]))} may be the header or the first row. "
        "Pass --header or --no-header."
    )


def _alike(cells: list[str], rows: list[_Row]) -> bool:
    """Whether the cells have digits in the pattern of those below them, as ``u-17`` has of ``u-981``."""

    def shape(cell: str) -> str:
        return re.sub(r"[0-9a-f]{6,}|\d+", "0", cell)

    shapes = {shape(cell) for row in rows for cell in row.cells}
    return any("0" in shape(cell) and shape(cell) in shapes for cell in cells)
