"""From a file's bytes to its lines, a few megabytes at a time."""

import io
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, Literal

from dist_dignn.errors import InputError, first_line
from dist_dignn.ingest import limits
from dist_dignn.ingest.read.formats import check_is_text
from dist_dignn.storage import Location

log = logging.getLogger(__name__)
PIECE = 2**22
SKIPPABLE_FRAME = rb"[\x50-\x5f]\x2a\x4d\x18"
"""pzstd starts a file with one, and xopen knows only the start of zstd's ordinary frames."""
WITH_BOM = ("utf-8-sig", "utf-16", "utf-32")
WINDOWS = "cp1252"
"""Excel's plain "CSV" in the Americas and western Europe. A few names are too little to detect other code pages."""
MISREAD_UTF8 = "[ÂÃ][\xa1-\xbf]|â€|ï»¿"
"""What accented letters, typographic marks and a byte-order mark look like if UTF-8 is read as that."""
DETECTION_BYTES = 2**26
"""The encoding is detected from this many bytes, which hold a full Excel sheet of short rows."""


@contextmanager
def reading(name: str, remedy: str = "Copy or export it again.") -> Iterator[None]:
    """Report any failure as an ``InputError``. Libraries raise nearly any exception for a damaged or foreign file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"Cannot read {name}: {first_line(error)}. {remedy}") from error


def first_bytes(file: Location) -> bytes:
    if not file.is_file():
        found = "is not a regular file" if file.exists() else "does not exist"
        raise InputError(f"{file} {found}. Check the path.")
    with file.open() as source:
        return source.read(8)


@contextmanager
def decompressed(file: Location) -> Iterator[BinaryIO]:
    from xopen import xopen  # Here, since ``benchmarks.gpu`` runs without it.

    form: Literal["zst"] | None = "zst" if re.match(SKIPPABLE_FRAME, first_bytes(file)) else None
    with (
        reading(file.name),
        io.BufferedReader(file.open()) as stored,
        xopen(stored, "rb", threads=0, format=form) as source,
    ):
        yield source


def _encoding(file: Location, given: str | None) -> str:
    """Return the encoding of a byte-order mark, else the ``given`` one, else the one that chardet detects."""
    import chardet  # Here, since ``benchmarks.gpu`` runs without it.

    with decompressed(file) as source:
        detected = chardet.detect(
            source.read(DETECTION_BYTES + 1),  # The extra byte tells chardet that the file goes on.
            max_bytes=DETECTION_BYTES,
            include_encodings=[*WITH_BOM, "utf-8", "ascii", WINDOWS],
            compat_names=False,
        )["encoding"]
    if detected in WITH_BOM:
        return detected
    # ASCII is read as UTF-8, whose decoder rejects any other encoding that shows later in the file.
    return given or (WINDOWS if detected == WINDOWS else "utf-8")


def read_pieces(file: Location, given: str | None, longest_line: int = -1) -> Iterator[tuple[int, str]]:
    """Yield pieces of whole lines, each with the number of its first line. All line ends are converted to LF."""
    with decompressed(file) as source:
        check_is_text(file.name, source.read(512))
    encoding = _encoding(file, given)
    number = 1
    unannounced = encoding == WINDOWS and not given
    with decompressed(file) as source, io.TextIOWrapper(source, encoding, "surrogateescape") as text:
        while piece := text.read(PIECE) + text.readline(longest_line):
            # Bytes that the encoding lacks are lone surrogates here.
            if ("\0" in piece or not piece.isascii()) and (bad := re.search("[\0\udc80-\udcff]", piece)):
                line = number + piece.count("\n", 0, bad.start())
                raise InputError(
                    f"{file.name}, line {line}: this is not {encoding.removesuffix('-sig').upper()} text. "
                    "Save the file as UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16-le."
                )
            if encoding == WINDOWS and not given and (garbled := re.search(MISREAD_UTF8, piece)):
                line = number + piece.count("\n", 0, garbled.start())
                raise InputError(
                    f"{file.name}, line {line} is UTF-8 text, but the file as a whole is not. Save it in one encoding. "
                    "With --encoding utf-8, the first line that is not UTF-8 is named."
                )
            if unannounced and not piece.isascii() and (word := re.search(r"\w{0,20}[^\0-\x7f]\w{0,20}", piece)):
                unannounced = False
                line = number + piece.count("\n", 0, word.start())
                message = "%s is not UTF-8, so it is read as Windows-1252: line %d has %r."
                log.warning(f"{message} If that is wrong, pass --encoding.", file.name, line, word.group())
            yield number, piece
            number += piece.count("\n")


def read_lines(file: Location, encoding: str | None) -> Iterator[tuple[int, str]]:
    """Yield a table's ``read_pieces`` without their last line end, and refuse a line that is over the limit."""
    for number, piece in read_pieces(file, encoding, limits.LINE + 1):
        piece = piece.removesuffix("\n")
        if len(piece) - piece.rfind("\n") - 1 > limits.LINE:
            line = number + piece.count("\n")
            raise InputError(
                f"{file.name}, line {line} is longer than the limit of {limits.LINE:,} characters. "
                "Check that this is a table; wide features belong in --features."
            )
        yield number, piece
