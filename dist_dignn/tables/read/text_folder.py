"""A table in a folder of text files, as Spark writes CSV."""

from collections.abc import Iterator
from dataclasses import replace

from dist_dignn.errors import InputError
from dist_dignn.storage import Location
from dist_dignn.tables.column import Column
from dist_dignn.tables.read.layout import Hints
from dist_dignn.tables.read.text_table import TextTable


class TextFolder:
    """The largest part says how all are laid out."""

    def __init__(self, name: str, parts: list[Location], hints: Hints, encoding: str | None) -> None:
        self.name, self._parts, self._encoding = name, parts, encoding
        self._largest = TextTable(max(parts, key=size_of), hints, encoding)
        self.names, self.separator = self._largest.names, self._largest.separator
        self._hints = replace(hints, separator=self.separator, header=self._largest.has_header)

    def describe(self) -> str:
        return f"{self._largest.describe()}, {len(self._parts):,} files"

    def batches(self, places: list[int]) -> Iterator[list[Column]]:
        for part in self._parts:
            table = TextTable(part, self._hints, self._encoding)
            if table.names != self.names:
                raise InputError(
                    f"{part.name} and {self._largest.name} in {self.name} have different columns. Give one file, or a "
                    "folder with the parts of one table."
                )
            yield from table.batches(places)


def size_of(file: Location) -> int:
    with file.open() as source:
        return int(source.size())
