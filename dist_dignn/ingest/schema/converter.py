"""Another graph with types, as a trained model must see it: with the model's types, relations, features and classes."""

import logging
from dataclasses import replace

import numpy as np
import pyarrow as pa
import scipy.sparse

from dist_dignn.errors import InputError
from dist_dignn.graph.block import Matrix
from dist_dignn.graph.edge_rows import EdgeRows
from dist_dignn.graph.identities import identity_features, is_identity
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.schema import NodeType, Relation, TableInfo
from dist_dignn.graph.store import GraphStore, write_store
from dist_dignn.graph.typed import EdgeSet, ExampleSet, NodeSet, TypedGraph
from dist_dignn.ingest import names
from dist_dignn.ingest.column import Column, listed
from dist_dignn.ingest.converter import Converter
from dist_dignn.ingest.encode.labels import Labels
from dist_dignn.ingest.encode.stored import encode_as, model_reader
from dist_dignn.ingest.schema.columns import feature_matrix
from dist_dignn.ingest.units import check_units

log = logging.getLogger(__name__)


def with_trained_schema(store: GraphStore, converter: Converter) -> GraphStore:
    """The store itself, unless the model has a schema that it differs from."""
    info = store.info
    trained = converter.trained
    if not trained.node_types:
        if info.node_types:
            raise InputError(f"{info.name} has a schema, but the model's graph had none. Import both alike.")
        return store
    if _has_same_schema(info, trained):
        return store
    if not info.node_types and (info.encoding is None or trained.encoding is None):
        raise InputError(f"The model's graph has node types, but {info.name} has none. Give it in the same form.")
    place = converter.cache / "converted"
    if GraphInfo.is_in(place):
        return GraphStore.open(place)
    graph = TypedGraph.read(store)
    graph = replace(graph, dated=graph.dated if info.node_types else trained.dated)
    with converted(graph, converter).as_graph() as written:
        return write_store(written, place)


def _has_same_schema(info: GraphInfo, trained: GraphInfo) -> bool:
    """Whether a graph needs no converting."""

    def described(graph: GraphInfo) -> tuple[object, ...]:
        tables = [table.model_dump(exclude={"rows", "integer_ids"}) for table in graph.tables_of_schema]
        labels = graph.edge_table if graph.examples and graph.examples.relation is not None else graph
        asked = graph.examples and graph.examples.model_dump(exclude={"rows", "checksums"})
        return tables, asked, graph.dated, labels and (labels.task, labels.classes)

    return bool(info.node_types) and described(info) == described(trained)


def converted(graph: TypedGraph, converter: Converter) -> TypedGraph:
    trained = converter.trained
    if (graph.encoding is None) != (trained.encoding is None):
        forms = ("imported tables", "a PyG object")[:: 1 if trained.encoding else -1]
        raise InputError(f"The model was trained on {forms[0]}, but {graph.name} is {forms[1]}. Give it in that form.")
    given = [_find(kind, graph.nodes) for kind in trained.node_types]
    if None in given:
        lacking = trained.node_types[given.index(None)].name
        raise InputError(f"The model needs the node type {lacking!r}, which {graph.name} lacks. Use the same schema.")
    order = [index for index in given if index is not None]
    relations = [_find(relation, graph.edges) for relation in trained.relations]
    unknown = [own.info.name for index, own in enumerate(graph.nodes) if index not in order]
    unknown += [own.info.name for index, own in enumerate(graph.edges) if index not in relations]
    if unknown:
        log.warning("The model does not know %s of %s, and goes without that.", listed(unknown), graph.name)
    has_times = any(own.info.time for own in graph.nodes) or any(own.info.time for own in graph.edges)
    if has_times and graph.dated != trained.dated:
        raise InputError(f"Only one of {graph.name} and the model's graph has dates as times. Write both alike.")
    nodes = [_nodes(graph.nodes[index], kind, converter) for index, kind in zip(order, trained.node_types, strict=True)]
    edges = [
        _edges(None if index is None else graph.edges[index], relation, order, converter)
        for index, relation in zip(relations, trained.relations, strict=True)
    ]
    examples = _examples(graph, order, relations, converter)
    encoding = graph.encoding and graph.encoding.model_copy(update={"columns": [], "cut_times": []})
    return replace(graph, nodes=nodes, edges=edges, examples=examples, encoding=encoding)


def _find(wanted: TableInfo, sets: list[NodeSet] | list[EdgeSet]) -> int | None:
    return next(iter(names.lookup([own.info.name for own in sets], wanted.name)), None)


def _check_time(own: TableInfo, wanted: TableInfo, converter: Converter) -> None:
    if wanted.time and not own.time and converter.trained.is_forecast:
        raise InputError(f"The model needs the time of each row of {own.name}. Import it with {wanted.time!r} as that.")


def encoded_table(own: TableInfo, table: pa.Table, rows: int, wanted: TableInfo, converter: Converter) -> Matrix:
    def where(row: int) -> str:
        return f"{own.name}, row {row + 1}"

    columns = [Column(title, table[title].combine_chunks(), where) for title in table.column_names]
    reader = model_reader(columns, own.spelling, wanted.spelling)
    features = encode_as(wanted.columns, columns, reader, f"which the table {own.name} lacks. Import it with that.")
    if not converter.allow_drift:
        check_units(features, own.name)
    return feature_matrix(features, rows)


def _nodes(nodes: NodeSet, wanted: NodeType, converter: Converter) -> NodeSet:
    own = nodes.info
    _check_time(own, wanted, converter)
    features: Matrix
    if is_identity(wanted.columns):
        features = identity_features(wanted.columns[0], nodes.ids)
    elif converter.trained.encoding is not None:
        features = encoded_table(own, nodes.columns, len(nodes), wanted, converter)
    elif own.features == wanted.features:
        features = nodes.features
    else:
        raise InputError(f"The model takes {wanted.features:,} features of {own.name}, but x has {own.features:,}.")
    return NodeSet(wanted, nodes.ids, features, nodes.times if wanted.time else None)


def _edges(edges: EdgeSet | None, wanted: Relation, order: list[int], converter: Converter) -> EdgeSet:
    if edges is None or not len(edges.rows):
        log.warning("The model was trained with the relation %s, which has no edge here.", wanted.name)
        none = np.empty(0, np.int32)
        return EdgeSet(wanted, EdgeRows(none, none, np.empty((0, wanted.features), np.float32)))
    own = edges.info
    rows = edges.rows
    _check_time(own, wanted, converter)
    ends = order[wanted.source], order[wanted.target]
    reversed_keys = [names.key(key) for key in own.keys] == [names.key(key) for key in wanted.keys[::-1]]
    if (own.target, own.source) == ends and (own.source != own.target or reversed_keys):
        rows = replace(rows, sources=rows.targets, targets=rows.sources)
    elif (own.source, own.target) != ends:
        raise InputError(f"The relation {own.name} joins other node types than the model's. Use the same schema.")
    features = encoded_table(own, edges.columns, len(rows), wanted, converter)
    features = features.toarray() if scipy.sparse.issparse(features) else features  # type: ignore[union-attr]
    return EdgeSet(wanted, replace(rows, features=features, times=rows.times if wanted.time else None))


def _examples(
    graph: TypedGraph, order: list[int], relations: list[int | None], converter: Converter
) -> ExampleSet | None:
    """Those of the graph, if they are of the model's kind."""
    trained = converter.trained
    own = graph.examples
    wanted = trained.examples
    if own is None or wanted is None or trained.relation not in (None, wanted.relation):
        return None
    relation = None if wanted.relation is None else relations[wanted.relation]
    same_kind = own.info.types == [order[kind] for kind in wanted.types] and own.info.relation == relation
    if not same_kind or bool(own.info.time) != bool(wanted.time):
        raise InputError(
            f"The examples of {graph.name} are not of the model's kind, which have the columns "
            f"{listed([*wanted.keys, *filter(None, [wanted.time])])}. Import it with the same schema, or without any."
        )
    assert own.rows.labels is not None
    if wanted.relation is not None and trained.edge_table:
        trained = trained.model_copy(update=trained.edge_table.model_dump(include={"task", "classes"}))
    labels = replace(converter, trained=trained).in_trained_classes(Labels(own.task, own.rows.labels, own.classes))
    return ExampleSet(wanted, replace(own.rows, labels=labels.values), labels.task, labels.classes)
