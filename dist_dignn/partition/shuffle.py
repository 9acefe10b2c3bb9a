"""Writing the shards in two steps, whose work does not grow with their number. Both keep the parts that are finished.

First, each run of the store's blocks is read once, and split by owner. Then each shard joins its pieces of all runs.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from dist_dignn.graph.block import BLOCK_ELEMENTS, NodeBlock, offsets_of
from dist_dignn.graph.store import GraphStore, write_batches
from dist_dignn.long_steps import Finished, with_progress
from dist_dignn.partition.shards import ShardInfo, halo_file, shard_file
from dist_dignn.spill import Spill
from dist_dignn.storage import Location

WORK = ".work"
RUN_BLOCKS = 8
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
"""Like the built-in ``map``. On a cluster, each call runs as a task."""


@dataclass(frozen=True)
class Shuffle:
    """A node's *position* is its place in all the shards, one after the other."""

    store: GraphStore
    parts: int
    folder: Location

    @property
    def _plan(self) -> Location:
        return self.folder / WORK / "positions.arrow"

    @property
    def is_planned(self) -> bool:
        return self._plan.is_file()

    def plan(self, owners: np.ndarray, clusters: np.ndarray | None) -> None:
        """The nodes of each of the ``clusters`` get consecutive rows."""
        ids = np.lexsort([owners] if clusters is None else [clusters, owners])
        positions = np.empty(len(ids), np.int32)
        positions[ids] = np.arange(len(ids), dtype=np.int32)
        starts = offsets_of(np.bincount(owners, minlength=self.parts))
        Finished.of({"positions": positions, "starts": starts, "blocks": self.store.block_bounds()}).write(self._plan)

    def write_shards(self, run: Map = map) -> list[ShardInfo]:
        """Call ``plan`` first."""
        runs = self._runs()
        list(with_progress("Dealing out the nodes", run(self._split, runs), len(runs)))
        return list(with_progress("Writing the shards", run(self._join, range(self.parts)), self.parts))

    def _runs(self) -> list[range]:
        blocks = range(len(self.store.info.checksums))
        return [blocks[first : first + RUN_BLOCKS] for first in blocks[::RUN_BLOCKS]]

    def _file(self, blocks: range) -> Location:
        return self.folder / WORK / f"blocks-{blocks.start}-{blocks.stop}.arrow"

    def _split(self, blocks: range) -> None:
        """The file has a record batch for each block and part. Its neighbors are positions."""
        if not self._file(blocks).is_file():
            write_batches(self._file(blocks), self._split_blocks(blocks))

    def _split_blocks(self, blocks: range) -> Iterator[pa.RecordBatch]:
        plan = Finished.read(self._plan)
        positions = plan["positions"]
        for number in blocks:
            block = self.store.block(number)
            block = replace(block, neighbors=positions.take(block.neighbors))
            first = plan["blocks"][number]
            own = positions[first : first + len(block)]
            order = own.argsort()
            for rows in np.split(order, np.searchsorted(own[order], plan["starts"][1:-1])):
                yield block.take(rows).to_arrow().append_column("id", pa.array(first + rows))

    def _pieces(self, part: int) -> Iterator[pa.RecordBatch]:
        for blocks in self._runs():
            with self._file(blocks).accessing(), self._file(blocks).open() as source:
                reader = pa.ipc.open_file(source)
                yield from map(reader.get_batch, range(part, reader.num_record_batches, self.parts))

    def _join(self, part: int) -> ShardInfo:
        receipt = self.folder / WORK / f"shard-{part}.json"
        if not receipt.is_file():
            receipt.write_bytes(self._write_shard(part).model_dump_json().encode())
        return ShardInfo.model_validate_json(receipt.read_bytes())

    def _write_shard(self, part: int) -> ShardInfo:
        """It holds a block, and a few numbers a node."""
        plan = Finished.read(self._plan)
        starts = plan["starts"]
        owned = slice(*starts[part : part + 2])
        listed = Spill(np.empty(0, np.int64))
        in_halo = np.zeros(self.store.info.nodes, bool)

        def pieces() -> Iterator[NodeBlock]:
            for batch in self._pieces(part):
                piece = NodeBlock.from_arrow(batch, self.store.info.features)
                listed.append(batch["id"].to_numpy())
                in_halo[piece.neighbors] = True
                yield piece

        block = NodeBlock.join(pieces())
        ids = listed.array()
        order = plan["positions"][ids].argsort()
        in_halo[owned] = False
        halo = np.flatnonzero(in_halo)
        rows = np.empty(len(in_halo), np.int32)
        rows[owned] = np.arange(len(ids))
        rows[halo] = len(ids) + np.arange(len(halo))
        chunks = np.array_split(order, 1 + (len(block.neighbors) + block.features.size) // BLOCK_ELEMENTS)
        cut_entries = 0

        def renumbered() -> Iterator[NodeBlock]:
            nonlocal cut_entries
            for chunk in map(block.take, chunks):
                neighbors = rows.take(chunk.neighbors)
                cut_entries += int(np.count_nonzero(neighbors >= len(ids)))
                yield replace(chunk, neighbors=neighbors)

        block = NodeBlock.join(renumbered())
        owners = np.searchsorted(starts, halo, "right").astype(np.int32) - 1
        halo_batch = pa.record_batch({"owner": owners, "row": (halo - starts[owners]).astype(np.int32)})
        batch = block.to_arrow().append_column("id", pa.array(ids[order]))
        return ShardInfo(
            nodes=len(ids),
            entries=len(block.neighbors),
            cut_entries=cut_entries,
            halo=len(halo),
            checksums=write_batches(self.folder / shard_file(part), [batch]),
            halo_checksums=write_batches(self.folder / halo_file(part), [halo_batch]),
        )
