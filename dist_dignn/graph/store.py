"""The graph store: a manifest, and an Arrow file with a row for each node, read and written a block at a time."""

import itertools
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from dist_dignn.errors import InputError, first_line
from dist_dignn.graph.block import BLOCK_ELEMENTS, TEST, TRAIN, VAL, NodeBlock, checksum, class_sizes, is_labelled
from dist_dignn.graph.edge_rows import EdgeData, EdgeRows
from dist_dignn.graph.encoding import Encoding, LabelType
from dist_dignn.graph.examples import Examples
from dist_dignn.graph.info import Cleaning, EdgeInfo, GraphInfo, SplitSizes
from dist_dignn.graph.schema import ExampleInfo
from dist_dignn.manifest import Manifest
from dist_dignn.storage import Location

PARTITIONS = "partitions"
"""The folder of a store, or of the cache, that holds partitions."""
MAX_NODES = 2**31 - 1
IDS = "ids.arrow"
TYPES = "sides.arrow"
EXAMPLES = "examples.arrow"
EDGES = "edges.arrow"
COLUMNS = "columns.parquet"
EDGE_COLUMNS = "edges.parquet"
"""The endings of the files beside that of the nodes."""
SOURCE_SIDE = 0
TARGET_SIDE = 1
NO_SIDE = NO_TYPE = -1
"""The two node types of a bipartite edge table are its sides."""


def node_columns_file(node_type: int) -> str:
    return f"columns-{node_type}.parquet"


def relation_columns_file(relation: int) -> str:
    return f"edges-{relation}.parquet"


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
    edges: EdgeData | None = None
    end_names: tuple[str, ...] = ()
    types: np.ndarray | None = None
    times: np.ndarray | None = None
    """Both have a value for each node."""
    examples: tuple[ExampleInfo, Examples] | None = None
    tables: Mapping[str, pa.Table] = field(default_factory=dict)
    """The columns of each node type and each relation, by their files."""
    described: Mapping[str, object] = field(default_factory=dict)
    """More fields of the manifest."""

    def with_edges_of(self, store: "GraphStore") -> "Graph":
        """With what another store of the same nodes knows of its edges beyond the adjacency."""
        table = store.info.edge_table
        edges = EdgeData(table, store.edges(), store.columns(EDGE_COLUMNS)) if table else None
        return replace(self, edges=edges, end_names=tuple(store.info.end_names), types=store.types())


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

    def block(self, number: int) -> NodeBlock:
        (batch,) = read_batches(self.location, self.info.file, self.info.checksums, GraphInfo, only=[number])
        return NodeBlock.from_arrow(batch, self.info.features)

    def block_bounds(self) -> np.ndarray:
        """The first node of each block, and then the number of nodes. It reads the whole store."""
        return np.array([*(first for first, _ in self.blocks()), self.info.nodes])

    def ids(self) -> pa.Array:
        """The user's id of each node. In a graph that was not imported, that is its number."""
        if not self.info.id_checksums:
            return pa.array(np.arange(self.info.nodes))
        (batch,) = read_batches(self.location, _beside(self.info.file, IDS), self.info.id_checksums, GraphInfo)
        return batch["id"]

    def types(self) -> np.ndarray | None:
        """Each node's, in a graph that has a schema or was imported as bipartite."""
        return self._of_nodes("side")

    def times(self) -> np.ndarray | None:
        """From when on each node is known, if the schema says that of any."""
        return self._of_nodes("time")

    def _of_nodes(self, name: str) -> np.ndarray | None:
        if not self.info.side_checksums:
            return None
        (batch,) = read_batches(self.location, _beside(self.info.file, TYPES), self.info.side_checksums, GraphInfo)
        return batch[name].to_numpy() if name in batch.schema.names else None

    def examples(self) -> Examples:
        """Those of a schema, in the order of their table."""
        assert self.info.examples is not None
        file = _beside(self.info.file, EXAMPLES)
        batches = read_batches(self.location, file, self.info.examples.checksums, GraphInfo)
        return Examples.from_arrow(pa.Table.from_batches(batches))

    def of_relation(self, number: int) -> "GraphStore":
        return replace(self, info=self.info.of_relation(number))

    def edge_pieces(self) -> Iterator[EdgeRows]:
        """The edge table; or without one, each edge of the adjacency once."""
        if table := self.info.edge_table:
            yield from map(self.edge_piece, range(len(table.checksums)))
            return
        for first, block in self.blocks():
            rows = EdgeRows.plain(
                block.neighbors, first + np.repeat(np.arange(len(block)), block.degrees), block.weights
            )
            yield rows[rows.sources <= rows.targets] if self.info.symmetric else rows

    def edge_piece(self, number: int) -> EdgeRows:
        """One record batch of the edge table."""
        assert self.info.edge_table is not None
        file = _beside(self.info.file, EDGES)
        (batch,) = read_batches(self.location, file, self.info.edge_table.checksums, GraphInfo, only=[number])
        return EdgeRows.from_arrow(batch)

    def edges(self) -> EdgeRows:
        return EdgeRows.join(self.edge_pieces())

    def edges_at(self, numbers: np.ndarray) -> EdgeRows:
        """``edges()[numbers]``, without holding the other rows."""
        wanted, indices = np.unique(numbers, return_inverse=True)
        first = 0
        found = []
        for piece in self.edge_pieces():
            found.append(piece[wanted[slice(*np.searchsorted(wanted, [first, first + len(piece)]))] - first])
            first += len(piece)
        return EdgeRows.join(found)[indices]

    def members(self) -> np.ndarray:
        """Each node's graph, in a set of graphs."""
        return np.concatenate([block.graphs for _, block in self.blocks() if block.graphs is not None])

    def graph_ids(self) -> pa.Array:
        """For each node, the user's id of its graph. In a set that was not imported, that is the graph's number."""
        column = self.info.encoding and self.info.encoding.graph_id
        return self.columns()[column].combine_chunks() if column else pa.array(self.members().astype(np.int64))

    def columns(self, ending: str = COLUMNS) -> pa.Table:
        """An imported graph's columns as they stood in its files, for a model to encode in its own way."""
        import pyarrow.parquet

        file = _beside(self.info.file, ending)
        with _damage_named(self.location, file, GraphInfo), (self.location / file).open() as source:
            return pyarrow.parquet.ParquetFile(source, page_checksum_verification=True).read()

    def table(self, ending: str) -> pa.Table:
        """The ``columns`` of one node type or relation, which may have none."""
        return self.columns(ending) if ending in self.info.tables else pa.table({})


def _beside(file: str, ending: str) -> str:
    return file.removesuffix("arrow") + ending


def read_batches(
    folder: Location,
    file: str,
    checksums: list[str],
    kind: type[Manifest],
    *,
    mapped: bool = False,
    only: Iterable[int] | None = None,
) -> Iterator[pa.RecordBatch]:
    """The record batches of an Arrow file, each checked against its checksum."""
    with _damage_named(folder, file, kind):
        reader = pa.ipc.open_file((folder / file).open(mapped=mapped))
        for number in range(len(checksums)) if only is None else only:
            batch = reader.get_batch(number)
            if checksum(batch) != checksums[number]:
                raise ValueError("its checksum has changed")
            yield batch


@contextmanager
def _damage_named(folder: Location, file: str, kind: type[Manifest]) -> Iterator[None]:
    try:
        with (folder / file).accessing():
            yield
    except FileNotFoundError as error:
        _check_not_replaced(folder, file)
        raise kind.damaged(folder, f"{file} is missing") from error
    except (pa.ArrowException, ValueError, OSError) as error:
        # Arrow reports a garbled header as an OSError too. A failed read, which another try may mend, is no damage.
        if isinstance(error, InputError) or (isinstance(error, OSError) and (error.errno or not folder.is_local)):
            raise
        raise kind.damaged(folder, f"{file}: {first_line(error)}") from error


def _check_not_replaced(folder: Location, file: str) -> None:
    """``--overwrite`` deletes a store's files and partitions, also under a command that is still reading them."""
    is_partition = folder.parent.name == PARTITIONS
    store = folder.parent.parent if is_partition else folder
    if not GraphInfo.is_in(store):
        return
    info = GraphInfo.read(store)
    is_current = folder.name.startswith(info.fingerprint) if is_partition else file.startswith(_beside(info.file, ""))
    if not is_current:
        raise InputError(
            f"The graph store {store} was replaced while this command was reading it. Give the command again. "
            "A run goes on with --resume if the graph is the same, and otherwise needs another --out."
        )


def write_batches(file: Location, batches: Iterable[pa.RecordBatch]) -> list[str]:
    """Write an Arrow file of one or more record batches, and return their checksums."""
    batches = iter(batches)
    checksums = []
    first = next(batches)
    with file.create() as sink, pa.ipc.new_file(sink, first.schema) as writer:
        for batch in itertools.chain([first], batches):
            writer.write_batch(batch)
            checksums.append(checksum(batch))
    return checksums


def write_store(graph: Graph, location: Location) -> GraphStore:
    """Write ``graph``. A store that is already there stays whole until the new manifest replaces its own."""
    counts = _Counts(len(graph.classes))
    file = f"nodes-{uuid.uuid4().hex[:12]}.arrow"
    more = dict(graph.described, end_names=list(graph.end_names), tables=list(graph.tables))
    try:
        checksums = write_batches(location / file, (counts.add(block).to_arrow() for block in graph.blocks))
        for ending, columns in ((IDS, {"id": graph.ids}), (TYPES, {"side": graph.types, "time": graph.times})):
            if present := {name: values for name, values in columns.items() if values is not None}:
                written = write_batches(location / _beside(file, ending), [pa.record_batch(present)])
                more[f"{next(iter(present))}_checksums"] = written
        if graph.examples:
            about, examples = graph.examples
            written = write_batches(location / _beside(file, EXAMPLES), [examples.to_arrow()])
            more["examples"] = about.model_copy(update={"rows": len(examples), "checksums": written})
            if about.time:
                assert examples.labels is not None and examples.roles is not None
                counts.add_labels(examples.labels, examples.roles)
        for ending, table in graph.tables.items():
            _write_columns(location / _beside(file, ending), table)
        if graph.columns is not None:
            _write_columns(location / _beside(file, COLUMNS), graph.columns)
        if graph.edges:
            _write_columns(location / _beside(file, EDGE_COLUMNS), graph.edges.columns)
            written = write_batches(location / _beside(file, EDGES), graph.edges.rows.to_arrow())
            more["edge_table"] = _counted(graph.edges, written)
    except BaseException:
        with suppress(OSError):
            for ending in ("arrow", IDS, TYPES, EXAMPLES, COLUMNS, EDGE_COLUMNS, EDGES, *graph.tables):
                (location / _beside(file, ending)).remove()
        raise
    info = counts.describe(graph, file, checksums).model_copy(update=more)
    info.write(location)
    return GraphStore(location, info)


def _write_columns(file: Location, columns: pa.Table) -> None:
    import pyarrow.parquet

    widest = max((column.nbytes // max(len(column), 1) for column in columns.columns), default=0)
    # Fractions neither repeat nor compress, and trying takes most of the time.
    others = [field.name for field in columns.schema if not pa.types.is_floating(field.type)]
    with file.create() as sink:
        pyarrow.parquet.write_table(
            columns,
            sink,
            row_group_size=1 + 4 * BLOCK_ELEMENTS // (widest + 16),
            use_dictionary=others,
            compression=dict.fromkeys(others, "snappy"),
            write_statistics=False,
            write_page_checksum=True,
        )


def _counted(edges: EdgeData, checksums: list[str]) -> EdgeInfo:
    labels = np.empty(0, np.int32) if edges.rows.labels is None else edges.rows.labels[is_labelled(edges.rows.labels)]
    sizes = class_sizes(labels, len(edges.info.classes)).tolist()
    counts = {"rows": len(edges.rows), "labelled": len(labels), "class_sizes": sizes, "checksums": checksums}
    return edges.info.model_copy(update=counts)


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
        found = re.fullmatch(r"\.?(nodes-[0-9a-f]{12})\.(arrow|ids|sides|edges|columns|examples).*", child.name)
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

    def add(self, block: NodeBlock) -> NodeBlock:
        self.sample = block
        ids = np.arange(self.nodes, self.nodes + len(block), dtype=np.int32)
        self.nodes += len(block)
        self.graphs = self.graphs if block.graphs is None else max(self.graphs, int(block.graphs.max()) + 1)
        self.entries += len(block.neighbors)
        self.self_loops += int((np.repeat(ids, block.degrees) == block.neighbors).sum())
        self.add_labels(block.labels, block.roles)
        return block

    def add_labels(self, labels: np.ndarray, roles: np.ndarray) -> None:
        labelled = is_labelled(labels)
        labels = labels[labelled]
        splits = roles[labelled].T
        self.labelled += len(labels)
        classes = len(self.class_sizes)
        self.class_sizes += class_sizes(labels, classes)
        self.trained = self.trained + np.stack([class_sizes(labels[roles == TRAIN], classes) for roles in splits])
        self.by_role = self.by_role + np.stack([np.bincount(roles, minlength=TEST + 1) for roles in splits])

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
            graphs=self.graphs,
            graph_level=graph.graph_level,
        )
