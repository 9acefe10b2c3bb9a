"""The edge table, streamed once into a scratch file of node numbers. Memory follows the nodes, not the edges."""

import tempfile
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_dignn.data.edges import EDGE, WEIGHT_RULE, edge_array, invalid_weights
from dist_dignn.data.store import BLOCK_ELEMENTS
from dist_dignn.errors import InputError
from dist_dignn.storage import Location
from dist_dignn.tables import names
from dist_dignn.tables.column import TEXT, Column, as_mask
from dist_dignn.tables.edge_columns import choose_columns
from dist_dignn.tables.encode.numbers import NumberStrings
from dist_dignn.tables.encode.values import ValueReader
from dist_dignn.tables.ids import NodeIndex, read_ids
from dist_dignn.tables.options import ImportOptions
from dist_dignn.tables.read.layout import Hints
from dist_dignn.tables.read.table import open_table

MIN_BATCH_ROWS = 2**20


class EdgeTable:
    def __init__(self, options: ImportOptions, index: NodeIndex) -> None:
        """``index`` holds the ids of the node table, if there is one."""
        self._options, self._index = options, index
        given = tuple(filter(None, (options.source, options.target, options.weight)))
        hints = Hints(given, lambda cells: names.edge_ends(cells) is not None, self._is_edge, repeats_ids=True)
        self._table = open_table(Location.of(options.edges), options, hints)
        self.file, self.rows = self._table.name, 0
        self.typed_text = False
        self._places, self._spelling = choose_columns(self._table, options), options.spelling(self._table.separator)
        self._scratch = tempfile.TemporaryFile()  # noqa: SIM115  # `close` closes it.

    def close(self) -> None:
        self._scratch.close()

    def _is_edge(self, cells: list[str]) -> bool | None:
        if not len(self._index):
            return None
        return bool(pc.any(pc.is_in(self._index.ids.cast(TEXT), pa.array(cells[:2], TEXT))).as_py())

    def describe(self) -> str:
        header = self._table.names
        source, target, *weight = (header[place] for place in self._places)
        facts = [f"{self.file} ({self._table.describe()}): {self.rows:,} rows"]
        facts += [f"{source} {'→' if self._options.directed else '–'} {target}", *(f"weight {name}" for name in weight)]
        if unused := [name for place, name in enumerate(header) if place not in self._places and name]:
            hint = "" if weight else " (--weight would use one)"
            facts.append(f"left out: {', '.join(unused[:8])}{hint}")
        return ", ".join(facts)

    def read(self) -> None:
        waiting: list[tuple[pa.Array, pa.Array, np.ndarray | None]] = []
        for source, target, *weight in self._table.batches(self._places):
            waiting.append((read_ids(source), read_ids(target), self._weights(*weight) if weight else None))
            self.typed_text |= source.is_text and self._table.separator is None
            if sum(len(batch[0]) for batch in waiting) >= max(MIN_BATCH_ROWS, 2 * len(self._index)):
                self._keep(waiting)
        self._keep(waiting)

    def _keep(self, waiting: list[tuple[pa.Array, pa.Array, np.ndarray | None]]) -> None:
        numbers = self._index.number([ids for batch in waiting for ids in batch[:2]])
        for (*_, weights), sources, targets in zip(waiting, numbers[::2], numbers[1::2], strict=True):
            self._scratch.write(edge_array(sources, targets, weights).data)
            self.rows += len(sources)
        waiting.clear()

    def _weights(self, column: Column) -> np.ndarray:
        weights = ValueReader([], self._spelling).numbers(column, WEIGHT_RULE)
        if column.is_text and self._spelling.decimal is None:
            # The rest of the file must keep to the mark that has shown.
            self._spelling = self._spelling.model_copy(update={"decimal": NumberStrings.of(column).decimal})
        if (invalid := invalid_weights(weights)).any():
            row = int(invalid.argmax())
            ends = next(ends for ends in self._ends() if ends[0].where(0) == column.where(0))
            edge = " → ".join(repr(end.values[row].as_py()) for end in ends)
            raise column.refusal(invalid, f"cannot be the weight of the edge {edge}", WEIGHT_RULE)
        return weights

    def _ends(self) -> Iterator[list[Column]]:
        return (ends for ends in self._table.batches(self._places[:2]) if len(ends[0].values))

    def numbered(self) -> Iterator[np.ndarray]:
        """The edges, by the numbers of the index."""
        self._scratch.seek(0)
        while piece := self._scratch.read(BLOCK_ELEMENTS * EDGE.itemsize):
            yield np.frombuffer(piece, EDGE)

    def first_edge_with(self, marked: np.ndarray) -> tuple[str, object, int]:
        """Where the first edge with a ``marked`` node stands, that node, and how many such edges there are."""
        count = sum(int((marked[edges["source"]] | marked[edges["target"]]).sum()) for edges in self.numbered())
        wanted = self._index.ids.filter(marked).cast(TEXT)
        for ends in self._ends():
            hits = np.stack([as_mask(pc.is_in(read_ids(end).cast(TEXT), wanted)) for end in ends], axis=1)
            if hits.any():
                row, end = divmod(int(hits.argmax()), 2)
                return ends[end].where(row), ends[end].values[row].as_py(), count
        raise InputError(f"{self.file} changed while it was being read. Import it again.")
