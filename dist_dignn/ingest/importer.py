"""``import``, step by step."""

import logging
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from dist_dignn.errors import InputError
from dist_dignn.executor import Executor
from dist_dignn.graph.block import UNUSED, NodeBlock, at_first_nodes, is_labelled
from dist_dignn.graph.edges import cuts
from dist_dignn.graph.encoding import ColumnEncoding, Encoding, Spelling
from dist_dignn.graph.labels import without_unused_classes
from dist_dignn.graph.sorted_edges import SortedEdges
from dist_dignn.graph.splits import fold_splits, stratified_splits
from dist_dignn.graph.store import Graph, GraphStore, check_store_target, publish_store, write_store
from dist_dignn.ingest import names, summary
from dist_dignn.ingest.column import Column
from dist_dignn.ingest.edge_table import EdgeTable, named_columns
from dist_dignn.ingest.edge_values import read_edge_data
from dist_dignn.ingest.encode.features import Feature, FeatureMatrix
from dist_dignn.ingest.encode.labels import Labels, mostly_single, read_labels, without_minus_one
from dist_dignn.ingest.encode.leaks import without_leaks
from dist_dignn.ingest.encode.selection import select_features
from dist_dignn.ingest.encode.splits import read_splits
from dist_dignn.ingest.encode.values import ValueReader
from dist_dignn.ingest.feature_files import read_features
from dist_dignn.ingest.graph_sets import check_edges, graph_labels, graph_splits
from dist_dignn.ingest.ids import as_integers, read_ids
from dist_dignn.ingest.label_dates import as_forecast
from dist_dignn.ingest.node_index import NodeIndex
from dist_dignn.ingest.node_table import NodeTable, id_values, read_node_table
from dist_dignn.ingest.nodes import Nodes, check_id_column, matrix_rows, resolve_nodes
from dist_dignn.ingest.options import ImportOptions
from dist_dignn.ingest.read.formats import declares_ends, declares_two_sides
from dist_dignn.ingest.read.table import first_text
from dist_dignn.ingest.sides import described_sides, with_sides
from dist_dignn.ingest.times import NodeTimes
from dist_dignn.ingest.work_folder import work_folder
from dist_dignn.long_steps import check_memory, check_space, with_progress
from dist_dignn.spill import spilled
from dist_dignn.storage import Location

log = logging.getLogger(__name__)
DEGREE = "(degree)"
"""A column that every import has. It is a feature if no other is."""
BYTES_A_NODE = 40
BYTES_AN_EDGE_ROW = 32
"""The least that an import holds. It holds the rows of the edge table only if they have columns of their own."""


def import_graph(
    options: ImportOptions, out: Location, *, overwrite: bool, executor: Executor | None = None
) -> tuple[GraphStore, dict[str, str]]:
    """Returns the store, and what was understood of the files. The edges are read and sorted by ``executor``."""
    check_store_target(out, overwrite)
    options = _with_declared_layout(options)
    if options.node_side and not options.bipartite:
        raise InputError("--node-side names a side of a bipartite graph. Pass --bipartite too, or leave it out.")
    executor = executor or Executor()
    executor.check_shared(Location.of(options.edges), "The edge table (--edges)")
    executor.check_shared(out, "The graph store (--out)")
    with work_folder(options, (options.edges, options.nodes, options.features), out) as folder:
        return _import(options, out, overwrite, executor, folder)


def _import(
    options: ImportOptions, out: Location, overwrite: bool, executor: Executor, folder: Location
) -> tuple[GraphStore, dict[str, str]]:
    table = read_node_table(Location.of(options.nodes), options) if options.nodes else None
    features = read_features(Location.of(options.features), options, table) if options.features else None
    given = options
    options = _with_column_names(options, [source for source in (table, features) if source])
    if table is None and features and features.ids:
        table = features
        features = None

    index = NodeIndex()
    listed, featured = (index.number(id_values(source)) for source in (table, features))
    if table is None and features:  # Row i is node i, also one that no edge names.
        index.number(pa.array(np.arange(len(features.columns[0].values))))
    edges = EdgeTable(options, index, folder)
    edges.read(executor)
    if options.bipartite:
        edges.merge_sides(described_sides(index, table, features, edges, options))
    nodes = resolve_nodes(index, table, features, edges, options)
    nodes, sides = with_sides(nodes, index, edges, options)
    if table and table.rivals:
        check_id_column(table, nodes, edges)
    columns = nodes.align(table.columns, listed) if table else []
    if features:
        columns = [*columns, *_feature_columns(features, featured, nodes, table, options)]
    _check_memory(len(nodes.ids), edges.rows, given)
    _check_space(edges.rows, columns, options, out, executor)
    adjacency = SortedEdges(
        edges.reader(nodes.numbers),
        edges.pieces,
        len(nodes.ids),
        folder,
        executor,
        weighted=bool(options.weight),
        directed=options.directed,
    )
    facts = summary.of_files(edges, index, table, features, nodes, adjacency.dropped)
    graph, node_times = _assemble(out.name, columns, nodes, adjacency, options, table or features, facts)
    # --task is about the nodes' label, if there is one.
    edge_table = read_edge_data(edges, nodes, given, None if options.label else options.task, node_times, facts)
    end_names = tuple(edges.end_names) if edges.has_header else ()
    graph = replace(graph, edges=edge_table, end_names=end_names, types=sides)
    if node_times and edge_table and edge_table.info.time and node_times.are_label_dates(edge_table.rows):
        facts["forecast"] = f"nodes have edges before their {node_times.name}, so each sees only those up to that time"
        with as_forecast(write_store(graph, folder / "nodes"), node_times).as_graph(
            executor, folder / "typed"
        ) as typed:
            return publish_store(typed, out, overwrite=overwrite), facts
    store = publish_store(graph, out, overwrite=overwrite)
    summary.warn_of_lost_structure(store, adjacency.degrees, edges.file)
    return store, facts


def _check_memory(nodes: int, rows: int, options: ImportOptions) -> None:
    held_rows = rows if named_columns(options) or options.node_time else 0
    remedy = "Use a larger machine" + (", or import without the edges' own columns and times." if held_rows else ".")
    check_memory("The import", BYTES_A_NODE * nodes + BYTES_AN_EDGE_ROW * held_rows, remedy)


def _check_space(rows: int, columns: list[Column], options: ImportOptions, out: Location, executor: Executor) -> None:
    """The sort's temporary files are gone before the store is written. On a cluster they lie on the nodes."""
    ends = 2 * rows * (2 if options.weight else 1)
    adjacency = 4 * ends // (2 if options.directed else 1)
    temporary = {} if executor.on_cluster else {Location.of(tempfile.gettempdir()): 8 * ends}
    check_space("Sorting the edges", temporary)
    check_space("Writing the store", {out: 2 * adjacency + sum(column.values.nbytes for column in columns)})


def _with_declared_layout(options: ImportOptions) -> ImportOptions:
    file = Location.of(options.edges)
    start = first_text(file)
    if declares_ends(start) and options.source is None and options.target is None:
        options = options.model_copy(update={"source": "1", "target": "2"})
    if options.bipartite is not None or not declares_two_sides(start):
        return options
    log.warning("%s says that it is bipartite, so sources and targets each have ids of their own.", file.name)
    return options.model_copy(update={"bipartite": True})


def _with_column_names(options: ImportOptions, sources: list[NodeTable]) -> ImportOptions:
    """Replace each column that the options give by number or in another spelling with its name in the files."""
    header = [name for source in sources for name in source.header]
    ids = [source.ids.name for source in sources if source.ids and source.header]
    header = [name for position, name in enumerate(header) if name not in ids or name not in header[:position]]
    if repeated := [name for name, count in Counter(header).items() if count > 1]:
        raise InputError(f"Two of the columns are named {repeated[0]!r}. Rename or remove one.")

    def resolve(option: str) -> list[str]:
        given = getattr(options, option.replace("-", "_")) or ()
        given = (given,) if isinstance(given, str) else given
        if given and not header:
            other = f" For one of the edges, there is --edge-{option}." if option in ("label", "split") else ""
            raise InputError(f"--{option} names a column of the node table. Pass the table as --nodes.{other}")
        file = " with ".join(source.file for source in sources if source.header)
        found = list(dict.fromkeys(header[names.find(header, name, file, f"--{option}")] for name in given))
        if clash := set(found) & set(ids):
            raise InputError(f"The column {min(clash)!r} holds the ids, so it cannot be --{option}. Check --id.")
        return found

    if not header:
        resolve("id")
    of_edges = [name for name in options.categorical if names.lookup([*named_columns(options)], name)]
    of_nodes = [name for name in options.categorical if name not in of_edges or names.lookup(header, name)]
    options = options.model_copy(update={"categorical": of_nodes})
    named = {option: resolve(option) for option in ("exclude", "label", "split", "categorical", "include")}
    usual = names.matching(header, names.LABELS)
    if not named["label"] and usual is not None and header[usual] not in (*named["exclude"], *ids):
        (column,) = (column for source in sources for column in source.columns if column.name == header[usual])
        if _holds_names(column):
            log.warning("The column %r mostly differs from node to node, so it is taken for their names.", column.name)
            named["exclude"].append(column.name)
        else:
            named["label"] = [column.name]
    single = {option.replace("-", "_"): next(iter(resolve(option)), None) for option in ("graph-id", "node-time")}
    if options.node_time and (options.split or options.graph_id):
        raise InputError("--node-time splits the nodes of one graph. Leave it out, or --split and --graph-id.")
    return options.model_copy(update=named | single)


def _holds_names(column: Column) -> bool:
    """Tell whether a column holds the nodes' names and not their classes, as Gephi's ``Label`` does."""
    if not column.is_text or ValueReader([column], Spelling()).kind(column) != "category":
        return False
    return mostly_single(column.values.dictionary_encode().indices.fill_null(-1).to_numpy())


def _feature_columns(
    features: NodeTable, numbers: np.ndarray, nodes: Nodes, table: NodeTable | None, options: ImportOptions
) -> list[Column]:
    if features.ids is None:
        rows = matrix_rows(features, nodes, table, options.feature_rows)
        whole = np.array_equal(rows, np.arange(len(features.columns[0].values)))
        return features.columns if whole else [column.take(rows) for column in features.columns]
    if lacking := len(nodes.ids) - int((nodes.numbers[numbers] >= 0).sum()):
        log.warning("%s has no entry for %s nodes. Their features count as missing.", features.file, f"{lacking:,}")
    return nodes.align(features.columns, numbers)


def _assemble(
    name: str,
    columns: list[Column],
    nodes: Nodes,
    adjacency: SortedEdges,
    options: ImportOptions,
    table: NodeTable | None,
    facts: dict[str, str],
) -> tuple[Graph, NodeTimes | None]:
    by_name = {column.name: column for column in columns}
    dropped = set(options.exclude) - {*options.label, options.graph_id, options.node_time}
    kept = [column for column in columns if column.name not in dropped]
    spelling = options.spelling(table.separator if table else None)
    reader = ValueReader(kept, spelling, text_model=options.text_model)

    labels = Labels.none(len(nodes.ids))
    if options.label:
        categorical = options.label[0] in options.categorical
        labels = read_labels([by_name[label] for label in options.label], reader, options.task, categorical)
        labels = labels if categorical else without_minus_one(labels)
    members = None
    shared = None
    if options.graph_id is not None:
        graph_ids = by_name[options.graph_id]
        members = NodeIndex().number(read_ids(graph_ids))
        kept = [column.with_values(as_integers(read_ids(column))) if column is graph_ids else column for column in kept]
        if (shared := graph_labels(labels.values, members)) is not None:
            labels = replace(labels, values=at_first_nodes(shared, members))
    times = NodeTimes.of(by_name[options.node_time], reader, is_labelled(labels.values)) if options.node_time else None
    if times:
        splits = times.splits[:, None]
    elif options.split:
        splits = np.stack([read_splits(by_name[split]) for split in options.split], axis=1)
        splits = splits if members is None or shared is None else graph_splits(splits, members)
        values, classes = without_unused_classes(labels.values, labels.classes, (splits != UNUSED).any(1))
        labels = replace(labels, values=values, classes=classes)
        splits[~is_labelled(labels.values)] = UNUSED
    elif members is not None:
        splits = fold_splits(labels.values, members, shared is not None, options.seed)
    else:
        splits = stratified_splits(labels.values, options.seed)
    splits = spilled(splits)

    purposes = {*options.label, *options.split, options.graph_id, options.node_time}
    candidates = [column for column in kept if column.name not in purposes]
    features, left_out = select_features(candidates, reader, options.categorical, options.include)
    features, leaks = without_leaks(features, labels, options.include)
    facts |= summary.of_columns(features, left_out | leaks | dict.fromkeys(options.exclude, "excluded"), options)
    facts |= {"split by": str(times)} if times else {}
    featureless = not features and members is None
    degree = Column(DEGREE, pa.array(spilled(np.log1p(adjacency.degrees))), str)
    if times and not features:  # It is counted anew on each date's graph, so it is not standardized.
        features = [Feature(ColumnEncoding(name=DEGREE, kind="number", width=1), reader.read(degree, "number"))]
    features = features or [Feature.fitted(DEGREE, reader.read(degree, "number"))]

    encoding = Encoding(
        spelling=spelling,
        columns=[f.encoding for f in features],
        labels=list(options.label),
        splits=list(options.split),
        graph_id=options.graph_id,
        label_type=labels.written_as,
        id_column=table.ids.name if table and table.ids else None,
        node_time=options.node_time,
        cut_times=list(times.cuts) if times else [],
        unnamed_columns=len(table.header) if table and table.header == names.positions(len(table.header)) else 0,
    )
    graph = Graph(
        name,
        _blocks(adjacency, FeatureMatrix(features), labels, splits, members, nodes.ids),
        labels.classes,
        adjacency.symmetric,
        adjacency.cleaning,
        task=labels.task,
        featureless=featureless,
        graph_level=shared is not None,
        encoding=encoding,
        ids=nodes.ids,
        columns=pa.table({column.name: column.values for column in [*kept, degree]}),
    )
    return graph, times


def _blocks(
    adjacency: SortedEdges,
    features: FeatureMatrix,
    labels: Labels,
    splits: np.ndarray,
    members: np.ndarray | None,
    ids: pa.Array,
) -> Iterator[NodeBlock]:
    ends = cuts(adjacency.degrees + np.int64(features.elements_per_node))
    for span, offsets, neighbors, weights in with_progress("Writing the store", adjacency.blocks(ends), len(ends) - 1):
        if members is not None:
            check_edges(span.start, offsets, neighbors, members, ids)
        graphs = None if members is None else members[span]
        yield NodeBlock(offsets, neighbors, weights, features.rows(span), labels.values[span], splits[span], graphs)
