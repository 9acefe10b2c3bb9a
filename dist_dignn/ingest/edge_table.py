"""The edge table, read once into files of node indices. Memory follows the nodes, not the edges."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dist_dignn.errors import InputError
from dist_dignn.executor import Executor
from dist_dignn.ingest import names
from dist_dignn.ingest.column import TEXT, Column, as_mask
from dist_dignn.ingest.edge_columns import choose_columns
from dist_dignn.ingest.edge_pieces import ENDS, PartReader, Piece, PieceReader, indices_file
from dist_dignn.ingest.ids import read_ids
from dist_dignn.ingest.node_index import NodeIndex
from dist_dignn.ingest.options import ImportOptions
from dist_dignn.ingest.read.layout import Hints
from dist_dignn.ingest.read.table import open_table, read_whole
from dist_dignn.long_steps import Finished, with_progress
from dist_dignn.storage import Location


def named_columns(options: ImportOptions) -> dict[str, str]:
    """The columns that go into the store's edge table, as the user has typed them, and the option of each."""
    single = {"--edge-label": options.edge_label, "--edge-split": options.edge_split, "--time": options.time}
    return dict.fromkeys(options.edge_features, "--edge-features") | {v: key for key, v in single.items() if v}


def _names_ends(cells: list[str]) -> bool:
    return names.edge_ends(cells) is not None


def _is_edge(index: NodeIndex, cells: list[str]) -> bool | None:
    if not len(index):
        return None
    return bool(pc.any(pc.is_in(index.ids.cast(TEXT), pa.array(cells[:2], TEXT))).as_py())


class EdgeTable:
    def __init__(self, options: ImportOptions, index: NodeIndex, folder: Location) -> None:
        """``index`` holds the ids of the node table, if there is one. The ``pieces`` are written to ``folder``."""
        self._folder = folder
        self._options = options
        self._index = index
        given = tuple(filter(None, (options.source, options.target, options.weight, *named_columns(options))))
        hints = Hints(given, _names_ends, partial(_is_edge, index), repeats_ids=True)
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
        self.end_names = [self.header[column] for column in self._column_indices[:2]]
        self.indexes = [NodeIndex(), NodeIndex()] if options.bipartite else [index, index]
        """The node indexes that number the sources and the targets."""
        self.pieces: list[Piece] = []
        self._indices = PieceReader(folder)
        self._description = self._table.describe()

    @property
    def has_header(self) -> bool:
        return self.header != names.positions(len(self.header))

    def describe(self) -> str:
        header = self.header
        used = (*self._column_indices, *self._named.values())
        source, target, *weight = (header[column] for column in self._column_indices)
        facts = [f"{self.file} ({self._description}): {self.rows:,} rows"]
        facts += [f"{source} {'→' if self._options.directed else '–'} {target}", *(f"weight {name}" for name in weight)]
        if unused := [name for column, name in enumerate(header) if column not in used and name]:
            hint = " (--edge-features would use one)" if weight else " (--weight or --edge-features would use one)"
            facts.append(f"left out: {', '.join(unused[:8])}{hint}")
        return ", ".join(facts)

    def read(self, executor: Executor) -> None:
        for column in self._table.head(self._column_indices[:2])[:1]:
            self.typed_text = column.is_text and self._table.separator is None
            for index in self.indexes:
                index.accept(TEXT if column.is_text else pa.int64())
        for part in with_progress("Reading the edges", self._read_parts(executor), self._table.parts):
            self.rows += part.notes["rows"]
            self.pieces += [Piece(part.notes["name"], number) for number in range(part.notes["pieces"])]
            self._description = part.notes["description"]

    def _read_parts(self, executor: Executor) -> Iterator[Finished]:
        """In rounds that double in size, since a reader on another machine knows only the ids of earlier rounds."""
        spelling = self.spelling
        done = 0
        while done < self._table.parts:
            reader = PartReader(self._table, self._column_indices, self.indexes, spelling, self._folder)
            for part in executor.map(reader, range(done, min(2 * done + 1, self._table.parts))):
                self._number_new_ids(part)
                done += 1
                yield part
                if part.notes["decimal"] != spelling.decimal:
                    spelling = spelling.model_copy(update={"decimal": part.notes["decimal"]})
                    break

    def _number_new_ids(self, part: Finished) -> None:
        indices = {end: self.indexes[ENDS.index(end)].number(ids) for end, ids in part.arrays.items()}
        if any(map(len, indices.values())):
            Finished.of(indices).write(indices_file(self._folder, part.notes["name"]))

    def merge_sides(self, sides: list[int]) -> None:
        """Move these sides of a bipartite graph into the node table's index. Call it after ``read``."""
        for side in sides:
            self._indices = self._indices.then(side, self._index.number(self.indexes[side].ids))
            self.indexes[side] = self._index

    def _ends(self) -> Iterator[list[Column]]:
        return (ends for ends in self._table.batches(self._column_indices[:2]) if len(ends[0].values))

    def columns(self) -> dict[str, Column]:
        """Read the ``named_columns`` into memory."""
        indices = sorted(set(self._named.values()))
        whole = dict(zip(indices, read_whole(self._table, indices), strict=True))
        return {name: whole[column] for name, column in self._named.items()}

    def reader(self, numbers: np.ndarray) -> PieceReader:
        """``numbers`` has a node for each id of the index, and then for those of a side with an index of its own."""
        reader = self._indices
        for end, index in enumerate(self.indexes):
            reader = reader.then(end, numbers if index is self._index else numbers[len(self._index) :])
        return reader

    def first_edge_with(self, index: NodeIndex, marked: np.ndarray) -> tuple[str, object, int]:
        """Return the file and line of the first edge with a ``marked`` node, that node, and the count of such edges."""
        sides = [end for end in (0, 1) if self.indexes[end] is index]
        pieces = map(self._indices, self.pieces)
        count = sum(int(np.any([marked[edges[end]] for end in sides], 0).sum()) for edges in pieces)
        wanted = index.ids.filter(marked).cast(TEXT)
        for ends in ([both[end] for end in sides] for both in self._ends()):
            hits = np.stack([as_mask(pc.is_in(read_ids(end).cast(TEXT), wanted)) for end in ends], axis=1)
            if hits.any():
                row, end = divmod(int(hits.argmax()), len(ends))
                return ends[end].where(row), ends[end].values[row].as_py(), count
        raise InputError(f"{self.file} changed while it was being read. Import it again.")
