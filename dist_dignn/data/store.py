"""The graph store: a manifest, and an Arrow file with a row for each node, read and written a block at a time."""

import itertools
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dist_dignn.data.block import TEST, TRAIN, VAL, NodeBlock, checksum, is_labelled
from dist_dignn.data.encoding import Encoding, LabelType
from dist_dignn.data.info import Cleaning, GraphInfo, SplitSizes
from dist_dignn.errors import InputError, first_line
from dist_dignn.manifest import Manifest
from dist_dignn.storage import Location

PARTITIONS = "partitions"
"""The folder of a store, or of the cache, that holds partitions."""
MAX_NODES = 2**31 - 1
BLOCK_ELEMENTS = 2**22
"""Roughly how many neighbors and feature values a block holds."""


@dataclass(frozen=True)
class Graph:
    """A graph on its way into a store. ``blocks`` may be produced one at a time."""

    name: str
    blocks: Iterable[NodeBlock]
    classes: list[str]
    symmetric: bool
    cleaning: Cleaning
    task: LabelType = "classification"
    featureless: bool = False
    encoding: Encoding | None = None
    ids: pa.Array | None = None
    columns: pa.Table | None = None
    graph_level: bool = False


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

    def ids(self) -> pa.Array:
        """The user's id of each node. In a graph that was not imported, that is its number."""
        if not self.info.id_checksums:
            return pa.array(np.arange(self.info.nodes))
        (batch,) = read_batches(self.location, _ids_file(self.info.file), self.info.id_checksums, GraphInfo)
        return batch["id"]

    def members(self) -> np.ndarray:
        """Each node's graph, in a set of graphs."""
        return np.concatenate([block.graphs for _, block in self.blocks() if block.graphs is not None])

    def row_ids(self, graph_level: bool) -> pa.Array:
        """For each node, what a prediction at that node is listed under: its own id, or its graph's."""
        if not graph_level:
            return self.ids()
        column = self.info.encoding and self.info.encoding.graph_id
        return self.columns()[column].combine_chunks() if column else pa.array(self.members().astype(np.int64))

    def columns(self) -> pa.Table:
        """An imported graph's columns as they stood in its files, for a model to encode in its own way."""
        import pyarrow.parquet

        file = _columns_file(self.info.file)
        with _damage_named(self.location, file, GraphInfo), (self.location / file).open() as source:
            return pyarrow.parquet.ParquetFile(source, page_checksum_verification=True).read()


def _ids_file(file: str) -> str:
    return file.removesuffix(".arrow") + ".ids.arrow"


def _columns_file(file: str) -> str:
    return file.removesuffix(".arrow") + ".columns.parquet"


def read_batches(
    folder: Location, file: str, checksums: list[str], kind: type[Manifest], *, mapped: bool = False
) -> Iterator[pa.RecordBatch]:
    """The record batches of an Arrow file, each checked against its checksum."""
    with _damage_named(folder, file, kind):
        reader = pa.ipc.open_file((folder / file).open(mapped=mapped))
        for number, expected in enumerate(checksums):
            batch = reader.get_batch(number)
            if checksum(batch) != expected:
                raise ValueError("its checksum has changed")
            yield batch


@contextmanager
def _damage_named(folder: Location, file: str, kind: type[Manifest]) -> Iterator[None]:
    try:
        with (folder / file).accessing():
            yield
    except FileNotFoundError as error:
        raise kind.damaged(folder, f"{file} is missing") from error
    except (pa.ArrowException, ValueError, OSError) as error:
        # Arrow reports a garbled header as an OSError too. A failed read, which another try may mend, is no damage.
        if isinstance(error, InputError) or (isinstance(error, OSError) and (error.errno or not folder.is_local)):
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
    counts = _Counts(len(graph.classes))
    file, id_checksums = f"nodes-{uuid.uuid4().hex[:12]}.arrow", []
    try:
        checksums = write_batches(location / file, (counts.add(block).to_arrow() for block in graph.blocks))
        if graph.ids is not None:
            id_checksums = write_batches(location / _ids_file(file), [pa.record_batch({"id": graph.ids})])
        if graph.columns is not None:
            import pyarrow.parquet

            with (location / _columns_file(file)).create() as sink:
                pyarrow.parquet.write_table(graph.columns, sink, write_statistics=False, write_page_checksum=True)
    except BaseException:
        with suppress(OSError):
            for written in (file, _ids_file(file)):
                (location / written).remove()
        raise
    info = counts.describe(graph, file, checksums, id_checksums)
    info.write(location)
    return GraphStore(location, info)


def cached_store(cache: Location, name: str, make: Callable[[], Graph]) -> GraphStore:
    """The store of that name in the cache, which is written first if it is not there."""
    location = cache / "graphs" / name
    return GraphStore.open(location) if GraphInfo.is_in(location) else write_store(make(), location)


def check_store_target(location: Location, overwrite: bool) -> None:
    """A folder that the user named must hold nothing but a store that may be replaced."""
    if GraphInfo.is_in(location):
        if not overwrite:
            raise InputError(f"{location} already holds a graph. Choose another --out, or pass --overwrite.")
    elif location.holds_other_than(".", "nodes-"):
        raise InputError(f"{location} exists and is not a graph store. Choose a new or empty folder.")
    location.check_writable()


def publish_store(graph: Graph, location: Location, *, overwrite: bool) -> GraphStore:
    """``write_store`` to a folder that the user named."""
    check_store_target(location, overwrite)
    store = write_store(graph, location)
    # What a replaced or an interrupted store has left.
    for child in location.children():
        found = re.fullmatch(r"\.?(nodes-[0-9a-f]{12})\.(arrow|ids|columns).*", child.name)
        if found and not store.info.file.startswith(found.group(1)):
            child.remove()
    for partition in (location / PARTITIONS).children():
        if not partition.name.startswith(store.info.fingerprint):
            partition.remove()
    return store


class _Counts:
    """The counts in a manifest, taken as the blocks go by."""

    def __init__(self, classes: int) -> None:
        self.nodes = self.entries = self.self_loops = self.labelled = self.graphs = 0
        self.class_sizes = np.zeros(classes, np.int64)
        self.trained = np.zeros((1, classes), np.int64)
        self.by_role = np.zeros((1, TEST + 1), np.int64)

    def _count_classes(self, labels: np.ndarray) -> np.ndarray:
        if labels.ndim == 2:
            return labels.sum(0)
        return np.bincount(labels, minlength=len(self.class_sizes)) if len(self.class_sizes) else self.class_sizes

    def add(self, block: NodeBlock) -> NodeBlock:
        self.sample = block
        ids = np.arange(self.nodes, self.nodes + len(block), dtype=np.int32)
        self.nodes += len(block)
        self.graphs = self.graphs if block.graphs is None else max(self.graphs, int(block.graphs.max()) + 1)
        self.entries += len(block.neighbors)
        self.self_loops += int((np.repeat(ids, block.degrees) == block.neighbors).sum())
        labelled = is_labelled(block.labels)
        labels, splits = block.labels[labelled], block.roles[labelled].T
        self.labelled += len(labels)
        self.class_sizes += self._count_classes(labels)
        self.trained = self.trained + np.stack([self._count_classes(labels[roles == TRAIN]) for roles in splits])
        self.by_role = self.by_role + np.stack([np.bincount(roles, minlength=TEST + 1) for roles in splits])
        return block

    def describe(self, graph: Graph, file: str, checksums: list[str], id_checksums: list[str]) -> GraphInfo:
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
                    train=split[TRAIN],
                    val=split[VAL],
                    test=split[TEST],
                    untrained_classes=((trained == 0) & (self.class_sizes > 0)).sum(),
                )
                for split, trained in zip(self.by_role, self.trained, strict=True)
            ],
            cleaning=graph.cleaning,
            file=file,
            checksums=checksums,
            task=graph.task,
            labelled_nodes=self.labelled,
            featureless=graph.featureless,
            encoding=graph.encoding,
            id_checksums=id_checksums,
            graphs=self.graphs,
            graph_level=graph.graph_level,
        )
