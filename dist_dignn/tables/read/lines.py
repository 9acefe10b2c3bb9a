"""From a file's bytes to its lines, a few megabytes at a time."""

import codecs
import io
import logging
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from dist_dignn.errors import InputError, first_line
from dist_dignn.storage import Location
from dist_dignn.tables import limits

log = logging.getLogger(__name__)
PIECE = 2**22
COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZh91AY": "bz2", b"\x28\xb5\x2f\xfd": "zstd"}
MARKS = {codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
WINDOWS = "cp1252"
"""What Excel's plain "CSV" is, in the Americas and western Europe."""


@dataclass(frozen=True)
class Lines:
    text: pa.Array
    first: int
    """The number of the first one, from 1."""
    quoted: bool
    """Whether any has a quotation mark."""


def first_bytes(file: Location) -> bytes:
    if not file.is_file():
        found = "is not a regular file" if file.exists() else "does not exist"
        raise InputError(f"{file} {found}. Check the path.")
    with file.open() as source:
        return source.read(8)


def _decompressed(file: Location) -> pa.NativeFile:
    start = first_bytes(file)
    if start.startswith(WORKBOOKS):
        raise InputError(f"{file.name} is a workbook or a zip archive. Save the sheet as CSV, or unpack the archive.")
    compression = next((name for magic, name in COMPRESSIONS.items() if start.startswith(magic)), None)
    return pa.input_stream(file.open(), compression)


def _open_text(file: Location, encoding: str | None) -> io.TextIOWrapper:
    with _decompressed(file) as source:
        start = source.read(4)
    marked = "utf-8-sig" if start.startswith(codecs.BOM_UTF8) else None
    marked = next((name for mark, name in MARKS.items() if start.startswith(mark)), marked)
    return io.TextIOWrapper(_decompressed(file), marked or encoding or "utf-8", "surrogateescape")


def read_pieces(file: Location, encoding: str | None, longest_line: int = -1) -> Iterator[tuple[int, str]]:
    """Whole lines with the number of the first, ended by ``\\n`` however the file ends them."""
    number, only_ascii, windows = 1, True, False
    try:
        with closing(_open_text(file, encoding)) as source:
            while piece := source.read(PIECE):
                piece += source.readline(longest_line)
                if not piece.isascii():
                    # Bytes that are not UTF-8 are lone surrogates here. A file that mixes them with UTF-8 is refused.
                    if only_ascii and source.encoding == "utf-8" and not (encoding or re.search(_DECODED, piece)):
                        windows = True
                        _announce_windows(file, number, piece)
                    piece, only_ascii = _as_windows(piece) if windows else piece, False
                if bad := re.search(_UNDECODED, piece) if "\0" in piece or not piece.isascii() else None:
                    line = number + piece.count("\n", 0, bad.start())
                    raise InputError(
                        f"{file.name}, line {line}: this is not {source.encoding.removesuffix('-sig').upper()} text. "
                        "Save the file as UTF-8, or name its encoding, as in --encoding utf-16-le."
                    )
                yield number, piece
                number += piece.count("\n")
    except (OSError, UnicodeError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {file.name}: {first_line(error)}. Copy or export it again.") from error


_DECODED, _UNDECODED = "[^\0-\x7f\udc80-\udcff]", "[\0\udc80-\udcff]"


def _as_windows(piece: str) -> str:
    return piece.encode(errors="surrogateescape").decode(WINDOWS, "surrogateescape")


def _announce_windows(file: Location, number: int, piece: str) -> None:
    word = re.search(r"\w{0,20}[\udc80-\udcff]\w{0,20}", piece)
    if word and "\0" not in piece:
        log.warning(
            "%s is not UTF-8, so it is read as Windows-1252: line %d has %r. If that is wrong, pass --encoding.",
            *(file.name, number + piece.count("\n", 0, word.start()), _as_windows(word.group())),
        )


def read_lines(file: Location, encoding: str | None) -> Iterator[Lines]:
    for number, piece in read_pieces(file, encoding, limits.LINE + 1):
        piece = piece.removesuffix("\n")
        if len(piece) - piece.rfind("\n") - 1 > limits.LINE:
            line = number + piece.count("\n")
            raise InputError(
                f"{file.name}, line {line} is longer than the limit of {limits.LINE:,} characters. "
                "Check that this is a table; wide features belong in --features."
            )
        yield Lines(pc.split_pattern(pa.array([piece], pa.large_string()), "\n").flatten(), number, '"' in piece)
