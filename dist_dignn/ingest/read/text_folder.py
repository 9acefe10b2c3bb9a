"""A table in a folder of text files, as Spark writes CSV."""

from collections.abc import Iterator
from dataclasses import replace

from dist_dignn.errors import InputError
from dist_dignn.ingest import names
from dist_dignn.ingest.column import Column, listed, shown
from dist_dignn.ingest.read.layout import Hints
from dist_dignn.ingest.read.text_table import TextTable
from dist_dignn.storage import Location


class TextFolder:
    """A table in several text files. The layout of the largest one applies to all."""

    def __init__(self, name: str, parts: list[Location], hints: Hints, encoding: str | None) -> None:
        self.name = name
        self._files = parts
        self.parts = len(parts)
        self._encoding = encoding
        self._largest = TextTable(max(parts, key=size_of), hints, encoding)
        self.names = self._largest.names
        self.separator = self._largest.separator
        self._hints = replace(hints, separator=self.separator, header=self._largest.has_header)

    def describe(self) -> str:
        return f"{self._largest.describe()}, {self.parts:,} files"

    def head(self, indices: list[int]) -> list[Column]:
        return self._largest.head(indices)

    def batches(self, indices: list[int], part: int | None = None) -> Iterator[list[Column]]:
        for file in self._files if part is None else [self._files[part]]:
            table = TextTable(file, self._hints, self._encoding)
            own = self._indices_in(table)
            for batch in table.batches([own[index] for index in indices]):
                yield [replace(column, name=self.names[index]) for index, column in zip(indices, batch, strict=True)]

    def _indices_in(self, part: TextTable) -> list[int]:
        """Where each of the table's columns stands in a part, which may spell and order them in its own way."""
        every = list(range(len(self.names)))
        if part.names == self.names:
            return every
        by_key = {names.key(name): index for index, name in enumerate(part.names)}
        own = [by_key.get(names.key(name), -1) for name in self.names]
        if sorted(own) != every or len(part.names) != len(every):
            found, wanted = (listed([shown(name) for name in table.names], 30) for table in (part, self))
            raise InputError(
                f"{part.name} in {self.name} has the columns {found}, but {self._largest.name} has {wanted}. "
                "Save all parts with the same columns and separator, or give one file."
            )
        return own


def size_of(file: Location) -> int:
    with file.open() as source:
        return int(source.size())
