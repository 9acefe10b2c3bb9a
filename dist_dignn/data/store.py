"""The graph store: a manifest, and an Arrow file with a row for each node, read and written a block at a time."""

import itertools
import re
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import xxhash
from pydantic import BaseModel

from dist_dignn.data.block import TEST, TRAIN, UNLABELLED, VAL, NodeBlock, checksum
from dist_dignn.errors import InputError, first_line
from dist_dignn.manifest import Manifest
from dist_dignn.storage import Location

PARTITIONS = "partitions"
"""The folder of a store, or of the cache, that holds partitions."""
MAX_NODES = 2**31 - 1
BLOCK_ELEMENTS = 2**22
"""Roughly how many neighbors and feature values a block holds."""


class Cleaning(BaseModel):
    """The rows of the source's edge list that did not become edges of their own."""

    duplicate_edges: int = 0
    zero_weight_edges: int = 0

    def __str__(self) -> str:
        return f"{self.duplicate_edges:,} duplicates merged, {self.zero_weight_edges:,} of zero weight dropped"


class SplitSizes(BaseModel):
    train: int
    val: int
    test: int
    untrained_classes: int
    """Classes that have nodes, but none for training."""


class GraphInfo(Manifest):
    KIND, VERSION, FILE = "graph store", 1, "graph.json"
    REMEDY = "Make it again from its source; if it lies in the cache, deleting it is enough."

    name: str
    nodes: int
    entries: int
    """Nonzeros of the adjacency matrix: an undirected edge is two."""
    self_loops: int
    symmetric: bool
    weighted: bool
    features: int
    sparse_features: bool
    classes: list[str]
    class_sizes: list[int]
    splits: list[SplitSizes]
    cleaning: Cleaning
    file: str
    checksums: list[str]
    """One for each block."""

    @property
    def edges(self) -> int:
        return (self.entries + self.self_loops) // 2 if self.symmetric else self.entries

    @property
    def fingerprint(self) -> str:
        """Equal for equal content, wherever it is stored and under whatever name."""
        return xxhash.xxh3_64_hexdigest(repr((self.checksums, self.features, self.classes, self.symmetric)).encode())


@dataclass(frozen=True)
class Graph:
    """A graph on its way into a store. ``blocks`` may be produced one at a time."""

    name: str
    blocks: Iterable[NodeBlock]
    classes: list[str]
    symmetric: bool
    cleaning: Cleaning


@dataclass(frozen=True)
class GraphStore:
    location: Location
    info: GraphInfo

    @classmethod
    def open(cls, location: Location) -> "GraphStore":
        return cls(location, GraphInfo.read(location))

    def blocks(self) -> Iterator[tuple[int, NodeBlock]]:
        """Each block, with the id of its first node."""
        first = 0
        for batch in read_batches(self.location, self.info.file, self.info.checksums, GraphInfo):
            yield first, NodeBlock.from_arrow(batch, self.info.features)
            first += len(batch)


def read_batches(
    folder: Location, file: str, checksums: list[str], kind: type[Manifest], *, mapped: bool = False
) -> Iterator[pa.RecordBatch]:
    """The record batches of an Arrow file, each checked against its checksum."""
    try:
        source = (folder / file).open(mapped=mapped)
    except FileNotFoundError as error:
        raise kind.damaged(folder, f"{file} is missing") from error
    try:
        reader = pa.ipc.open_file(source)
        for number, expected in enumerate(checksums):
            batch = reader.get_batch(number)
            if checksum(batch) != expected:
                raise ValueError("its checksum has changed")
            yield batch
    except (pa.ArrowException, ValueError, OSError) as error:
        # Arrow reports a garbled header as an OSError too. A failed read, which another try may mend, is no damage.
        if isinstance(error, OSError) and (error.errno or not folder.is_local):
            raise
        raise kind.damaged(folder, f"{file}: {first_line(error)}") from error


def write_batches(file: Location, batches: Iterable[pa.RecordBatch]) -> list[str]:
    """Write an Arrow file of one or more record batches, and return their checksums."""
    batches, checksums = iter(batches), []
    first = next(batches)
    with file.create() as sink, pa.ipc.new_file(sink, first.schema) as writer:
        for batch in itertools.chain([first], batches):
            writer.write_batch(batch)
            checksums.append(checksum(batch))
    return checksums


def write_store(graph: Graph, location: Location) -> GraphStore:
    """Write ``graph``. A store that is already there stays whole until the new manifest replaces its own."""
    tally = _Tally(len(graph.classes))
    file = f"nodes-{uuid.uuid4().hex[:12]}.arrow"
    checksums = write_batches(location / file, (tally.add(block).to_arrow() for block in graph.blocks))
    info = tally.describe(graph, file, checksums)
    info.write(location)
    return GraphStore(location, info)


def publish_store(graph: Graph, location: Location, *, overwrite: bool) -> GraphStore:
    """``write_store`` to a folder that the user named, which must not hold anything else."""
    if GraphInfo.is_in(location):
        if not overwrite:
            raise InputError(f"{location} already holds a graph. Choose another --out, or pass --overwrite.")
    elif location.is_file() or any(not child.name.startswith((".", "nodes-")) for child in location.children()):
        raise InputError(f"{location} exists and is not a graph store. Choose a new or empty folder.")
    store = write_store(graph, location)
    # What a replaced or an interrupted store has left.
    for child in location.children():
        if re.fullmatch(r"\.?nodes-[0-9a-f]{12}\.arrow.*", child.name) and child.name != store.info.file:
            child.remove()
    for partition in (location / PARTITIONS).children():
        if not partition.name.startswith(store.info.fingerprint):
            partition.remove()
    return store


class _Tally:
    """The counts in a manifest, taken as the blocks go by."""

    def __init__(self, classes: int) -> None:
        self.nodes = self.entries = self.self_loops = 0
        self.class_sizes = np.zeros(classes, np.int64)
        self.by_role = np.zeros((1, TEST + 1, classes), np.int64)

    def add(self, block: NodeBlock) -> NodeBlock:
        self.sample = block
        ids = np.arange(self.nodes, self.nodes + len(block), dtype=np.int32)
        self.nodes += len(block)
        self.entries += len(block.neighbors)
        self.self_loops += int((np.repeat(ids, block.degrees) == block.neighbors).sum())
        labelled, classes = block.labels != UNLABELLED, len(self.class_sizes)
        labels = block.labels[labelled]
        self.class_sizes += np.bincount(labels, minlength=classes)
        cells = block.roles[labelled].T.astype(np.int64) * classes + labels
        counts = [np.bincount(split, minlength=(TEST + 1) * classes).reshape(TEST + 1, classes) for split in cells]
        self.by_role = self.by_role + np.stack(counts)
        return block

    def describe(self, graph: Graph, file: str, checksums: list[str]) -> GraphInfo:
        return GraphInfo(
            name=graph.name,
            nodes=self.nodes,
            entries=self.entries,
            self_loops=self.self_loops,
            symmetric=graph.symmetric,
            weighted=self.sample.weights is not None,
            features=self.sample.features.shape[1],
            sparse_features=not isinstance(self.sample.features, np.ndarray),
            classes=graph.classes,
            class_sizes=self.class_sizes.tolist(),
            splits=[
                SplitSizes(
                    train=split[TRAIN].sum(),
                    val=split[VAL].sum(),
                    test=split[TEST].sum(),
                    untrained_classes=((split[TRAIN] == 0) & (self.class_sizes > 0)).sum(),
                )
                for split in self.by_role
            ],
            cleaning=graph.cleaning,
            file=file,
            checksums=checksums,
        )
