"""From the parts of an edge table to files of node indices. Each part is read by itself, on any machine.

Every reader looks its ids up in the same index, so no edge travels to its node, and a hub costs what any node does.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dist_dignn.graph.edges import WEIGHT_RULE, invalid_weights
from dist_dignn.graph.encoding import Spelling
from dist_dignn.graph.sorted_edges import Edges
from dist_dignn.ingest.column import Column
from dist_dignn.ingest.encode.numbers import NumberStrings
from dist_dignn.ingest.encode.values import ValueReader
from dist_dignn.ingest.ids import read_ids
from dist_dignn.ingest.node_index import UNKNOWN, NodeIndex
from dist_dignn.ingest.read.table import Table
from dist_dignn.long_steps import Finished
from dist_dignn.storage import Location

ENDS = "source", "target"
PIECE_ROWS = 2**20


class Piece(NamedTuple):
    """A file of edges. A number n < 0 there stands for the new id ``~n`` of its part."""

    part: str
    number: int

    def file(self, folder: Location) -> Location:
        return folder / f"{self.part}-{self.number}.arrow"


def indices_file(folder: Location, part: str) -> Location:
    """It has the indices that the new ids of a part have got, for each end."""
    return folder / f"{part}-indices.arrow"


@dataclass(frozen=True, eq=False)
class PartReader:
    """Reads one part of ``table``, unless ``folder`` has it already.

    Attributes:
        columns: The indices of the source, the target and, if there is one, the weight.
        indexes: For each end, the ids that are known. Both may be one object.
        spelling: With the decimal mark that earlier parts have shown.
    """

    table: Table
    columns: list[int]
    indexes: list[NodeIndex]
    spelling: Spelling
    folder: Location

    def __call__(self, part: int) -> Finished:
        """Returns the part's new ids for each end, with notes on its pieces."""
        name = f"edges-{part}-{ord(self.spelling.decimal or '?')}"
        file = self.folder / f"{name}.arrow"
        if file.is_file():
            return Finished.read(file)
        part_read = _Part(self, part)
        pieces = rows = 0
        for edges in part_read.pieces():
            Finished.of(edges._asdict()).write(Piece(name, pieces).file(self.folder))
            pieces += 1
            rows += len(edges.sources)
        sources, targets = part_read.new
        finished = Finished.of(
            {"source": sources.ids, "target": None if targets is sources else targets.ids},
            name=name,
            pieces=pieces,
            rows=rows,
            decimal=part_read.spelling.decimal,
            description=self.table.describe(),
        )
        finished.write(file)
        return finished


class _Part:
    def __init__(self, reader: PartReader, part: int) -> None:
        self._reader = reader
        self._part = part
        self.spelling = reader.spelling
        own = NodeIndex()
        self.new = [own, own if reader.indexes[0] is reader.indexes[1] else NodeIndex()]

    def pieces(self) -> Iterator[Edges]:
        waiting: list[tuple[pa.Array, pa.Array, np.ndarray | None]] = []
        for source, target, *weight in self._reader.table.batches(self._reader.columns, self._part):
            weights = self._weights(source, target, *weight) if weight else None
            waiting.append((read_ids(source), read_ids(target), weights))
            if sum(len(batch[0]) for batch in waiting) >= PIECE_ROWS:
                yield self._numbered(waiting)
                waiting = []
        if waiting:
            yield self._numbered(waiting)

    def _numbered(self, batches: list[tuple[pa.Array, pa.Array, np.ndarray | None]]) -> Edges:
        sources, targets, weights = zip(*batches, strict=True)
        ends = (self._indices(end, ids) for end, ids in enumerate((sources, targets)))
        return Edges(next(ends), next(ends), None if weights[0] is None else np.concatenate(weights, dtype=np.float32))

    def _indices(self, end: int, pieces: tuple[pa.Array, ...]) -> np.ndarray:
        known = self._reader.indexes[end]
        kind = max((piece.type for piece in pieces), key=pa.types.is_large_string)
        ids = pa.concat_arrays([piece.cast(kind) for piece in pieces])
        # Only the driver changes the index. It has not foreseen text where a number is too large for int64.
        findable = kind == known.ids.type or pa.types.is_integer(kind)
        indices = known.find(ids) if findable and len(known) else np.full(len(ids), UNKNOWN, np.int32)
        if len(new := np.flatnonzero(indices == UNKNOWN)):
            indices[new] = ~self.new[end].number(ids.take(new))
        return indices

    def _weights(self, source: Column, target: Column, column: Column) -> np.ndarray:
        weights = ValueReader([], self.spelling).numbers(column, WEIGHT_RULE)
        if column.is_text and self.spelling.decimal is None:
            # The rest of the table must keep to the mark that has shown.
            self.spelling = self.spelling.model_copy(update={"decimal": NumberStrings.of(column).decimal})
        if (invalid := invalid_weights(weights)).any():
            edge = " → ".join(repr(end.values[int(invalid.argmax())].as_py()) for end in (source, target))
            raise column.refusal(invalid, f"cannot be the weight of the edge {edge}", WEIGHT_RULE)
        return weights


@dataclass(frozen=True, eq=False)
class PieceReader:
    """From a ``Piece`` to its edges.

    Attributes:
        renumbered: For each end that has one, a table from the index of an id to the number that is wanted.
    """

    folder: Location
    renumbered: dict[int, np.ndarray] = field(default_factory=dict)

    def __call__(self, piece: Piece) -> Edges:
        stored = Finished.read(piece.file(self.folder))
        sources, targets = (self._end(piece, end, stored[name]) for end, name in enumerate(("sources", "targets")))
        return Edges(sources, targets, stored.get("weights"))

    def _end(self, piece: Piece, end: int, indices: np.ndarray) -> np.ndarray:
        if indices.min(initial=0) < 0:
            stored = Finished.read(indices_file(self.folder, piece.part))
            of_new = stored[ENDS[end] if ENDS[end] in stored.arrays else ENDS[0]]
            indices = np.where(indices < 0, of_new.take(~indices, mode="clip"), indices)
        return self.renumbered[end].take(indices) if end in self.renumbered else indices

    def then(self, end: int, numbers: np.ndarray) -> "PieceReader":
        """With one more table for that end."""
        if end in self.renumbered:
            numbers = numbers[self.renumbered[end]]
        elif np.array_equal(numbers, np.arange(len(numbers), dtype=np.int32)):
            return self
        return replace(self, renumbered=self.renumbered | {end: numbers})
