"""The edge table, streamed once into a scratch file of node numbers. Memory follows the nodes, not the edges."""

import tempfile
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_dignn.errors import InputError
from dist_dignn.graph.block import BLOCK_ELEMENTS
from dist_dignn.graph.edges import EDGE, WEIGHT_RULE, edge_array, invalid_weights
from dist_dignn.ingest import names
from dist_dignn.ingest.column import TEXT, Column, as_mask
from dist_dignn.ingest.edge_columns import choose_columns
from dist_dignn.ingest.encode.numbers import NumberStrings
from dist_dignn.ingest.encode.values import ValueReader
from dist_dignn.ingest.ids import NodeIndex, read_ids
from dist_dignn.ingest.options import ImportOptions
from dist_dignn.ingest.read.layout import Hints
from dist_dignn.ingest.read.table import open_table, read_whole
from dist_dignn.storage import Location

MIN_BATCH_ROWS = 2**20
ENDS = "source", "target"


def named_columns(options: ImportOptions) -> dict[str, str]:
    """The columns that go into the store's edge table, as the user has typed them, and the option of each."""
    single = {"--edge-label": options.edge_label, "--edge-split": options.edge_split, "--time": options.time}
    return dict.fromkeys(options.edge_features, "--edge-features") | {v: key for key, v in single.items() if v}


class EdgeTable:
    def __init__(self, options: ImportOptions, index: NodeIndex) -> None:
        """``index`` holds the ids of the node table, if there is one."""
        self._options = options
        self._index = index
        given = tuple(filter(None, (options.source, options.target, options.weight, *named_columns(options))))
        hints = Hints(given, lambda cells: names.edge_ends(cells) is not None, self._is_edge, repeats_ids=True)
        self._table = open_table(Location.of(options.edges), options, hints)
        self.file = self._table.name
        self.rows = 0
        self.header = self._table.names
        self.typed_text = False
        self._named = {
            name: names.find(self.header, name, self.file, option) for name, option in named_columns(options).items()
        }
        self._column_indices = choose_columns(self._table, options, self._named.values())
        self.spelling = options.spelling(self._table.separator)
        self._spelling = self.spelling
        self.end_names = [self.header[column] for column in self._column_indices[:2]]
        self.indexes = [NodeIndex(), NodeIndex()] if options.bipartite else [index, index]
        """The node indexes that number the sources and the targets."""
        self._renumbered: dict[str, np.ndarray] = {}
        self._scratch = tempfile.TemporaryFile()  # noqa: SIM115  # `close` closes it.

    @property
    def has_header(self) -> bool:
        return self.header != names.positions(len(self.header))

    def close(self) -> None:
        self._scratch.close()

    def _is_edge(self, cells: list[str]) -> bool | None:
        if not len(self._index):
            return None
        return bool(pc.any(pc.is_in(self._index.ids.cast(TEXT), pa.array(cells[:2], TEXT))).as_py())

    def describe(self) -> str:
        header = self.header
        used = (*self._column_indices, *self._named.values())
        source, target, *weight = (header[column] for column in self._column_indices)
        facts = [f"{self.file} ({self._table.describe()}): {self.rows:,} rows"]
        facts += [f"{source} {'→' if self._options.directed else '–'} {target}", *(f"weight {name}" for name in weight)]
        if unused := [name for column, name in enumerate(header) if column not in used and name]:
            hint = " (--edge-features would use one)" if weight else " (--weight or --edge-features would use one)"
            facts.append(f"left out: {', '.join(unused[:8])}{hint}")
        return ", ".join(facts)

    def read(self) -> None:
        waiting: list[tuple[pa.Array, pa.Array, np.ndarray | None]] = []
        for source, target, *weight in self._table.batches(self._column_indices):
            waiting.append((read_ids(source), read_ids(target), self._weights(*weight) if weight else None))
            self.typed_text |= source.is_text and self._table.separator is None
            if sum(len(batch[0]) for batch in waiting) >= max(MIN_BATCH_ROWS, 2 * max(map(len, self.indexes))):
                self._keep(waiting)
        self._keep(waiting)

    def _keep(self, waiting: list[tuple[pa.Array, pa.Array, np.ndarray | None]]) -> None:
        if self._options.bipartite:
            ends = [index.number([batch[end] for batch in waiting]) for end, index in enumerate(self.indexes)]
        else:
            numbers = self._index.number([ids for batch in waiting for ids in batch[:2]])
            ends = [numbers[::2], numbers[1::2]]
        for (*_, weights), sources, targets in zip(waiting, *ends, strict=True):
            self._scratch.write(edge_array(sources, targets, weights).data)
            self.rows += len(sources)
        waiting.clear()

    def merge_sides(self, sides: list[int]) -> None:
        """Move these sides of a bipartite graph into the node table's index. Call it after ``read``."""
        for side in sides:
            (self._renumbered[ENDS[side]],) = self._index.number([self.indexes[side].ids])
            self.indexes[side] = self._index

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
        return (ends for ends in self._table.batches(self._column_indices[:2]) if len(ends[0].values))

    def columns(self) -> dict[str, Column]:
        """Read the ``named_columns`` into memory."""
        indices = sorted(set(self._named.values()))
        whole = dict(zip(indices, read_whole(self._table, indices), strict=True))
        return {name: whole[column] for name, column in self._named.items()}

    def _pieces(self) -> Iterator[np.ndarray]:
        self._scratch.seek(0)
        while piece := self._scratch.read(BLOCK_ELEMENTS * EDGE.itemsize):
            edges = np.frombuffer(piece, EDGE).copy()
            for end, numbers in self._renumbered.items():
                edges[end] = numbers[edges[end]]
            yield edges

    def numbered(self) -> Iterator[np.ndarray]:
        """The edges, by the numbers of the index. Those of a side with an index of its own come after them."""
        for edges in self._pieces():
            for end, index in zip(ENDS, self.indexes, strict=True):
                edges[end] += 0 if index is self._index else len(self._index)
            yield edges

    def first_edge_with(self, index: NodeIndex, marked: np.ndarray) -> tuple[str, object, int]:
        """Return the file and line of the first edge with a ``marked`` node, that node, and the count of such edges."""
        sides = [end for end in (0, 1) if self.indexes[end] is index]
        count = sum(int(np.any([marked[edges[ENDS[end]]] for end in sides], 0).sum()) for edges in self._pieces())
        wanted = index.ids.filter(marked).cast(TEXT)
        for ends in ([both[end] for end in sides] for both in self._ends()):
            hits = np.stack([as_mask(pc.is_in(read_ids(end).cast(TEXT), wanted)) for end in ends], axis=1)
            if hits.any():
                row, end = divmod(int(hits.argmax()), len(ends))
                return ends[end].where(row), ends[end].values[row].as_py(), count
        raise InputError(f"{self.file} changed while it was being read. Import it again.")
