"""Another graph as a trained model must see it: with the model's own features and classes."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import xxhash

from dist_dignn.data.block import UNUSED, NodeBlock, at_first_nodes, is_labelled
from dist_dignn.data.encoding import Encoding
from dist_dignn.data.info import GraphInfo
from dist_dignn.data.store import Graph, GraphStore, cached_store
from dist_dignn.errors import InputError
from dist_dignn.storage import Location
from dist_dignn.tables import names
from dist_dignn.tables.column import Column, shown
from dist_dignn.tables.encode.features import Feature, FeatureMatrix
from dist_dignn.tables.encode.labels import Labels, read_labels
from dist_dignn.tables.encode.values import ValueReader
from dist_dignn.tables.graph_sets import graph_labels

log = logging.getLogger(__name__)


def recode(store: GraphStore, trained: GraphInfo, cache: Location) -> GraphStore:
    """The store itself if it fits ``trained``, and otherwise a copy in the cache that does."""
    info = store.info
    if info.symmetric != trained.symmetric and info.entries > info.self_loops:
        kinds = ["directed", "undirected"]
        log.warning(
            "%s is %s, but the model's graph was %s.", info.name, kinds[info.symmetric], kinds[trained.symmetric]
        )
    if info.weighted != trained.weighted:
        log.warning("Only one of %s and the model's graph has edge weights. Import both alike (--weight).", info.name)
    if info.graph_level and info.labelled and not trained.graph_level and info.encoding is None:
        raise InputError(f"The model labels nodes, but {info.name} has a label for each graph. Leave those out.")
    if trained.graph_level and not info.graphs:
        raise InputError(f"The model classifies whole graphs, but {info.name} is one graph. Give a set of graphs.")
    if all(
        getattr(info, key) == getattr(trained, key)
        for key in ("encoding", "features", "task", "classes", "graph_level")
    ):
        return store
    if trained.encoding is None:
        if info.encoding is not None or info.features != trained.features:
            found = "was imported from tables" if info.encoding else f"has {info.features:,}"
            raise InputError(
                f"The model takes {trained.features:,} features as they are, but {info.name} {found}. "
                "Give it in the same form as the graph that the model was trained on."
            )
        features, labels = None, _stored_labels(store, trained)
    elif info.encoding is None:
        raise InputError(f"The model was trained on imported tables, but {info.name} is none. Import its tables too.")
    else:
        features, labels = _encode(store, info.encoding, trained, trained.encoding)
    if trained.graph_level:
        if (shared := graph_labels(labels.values, members := store.members())) is None:
            raise InputError(
                f"The model classifies whole graphs, but the nodes of a graph of {info.name} differ in label."
            )
        labels = replace(labels, values=at_first_nodes(shared, members))
    match_case = trained.encoding is None or trained.encoding.spelling.match_case
    if labels.task != trained.task:
        labels = Labels.none(info.nodes, trained.task, trained.classes)
    else:
        labels = labels.with_classes_of(trained.classes, match_case)
    if unseen := labels.classes[len(trained.classes) :]:
        log.warning(
            "The model has never seen the class %s, so it cannot predict it.", ", ".join(map(shown, unseen[:5]))
        )

    key = xxhash.xxh3_64_hexdigest(f"{info.fingerprint} {info.file} {trained.model_dump_json()}".encode())
    blocks = _blocks(store, features, labels)
    graph = Graph(info.name, blocks, labels.classes, info.symmetric, info.cleaning, trained.task)
    return cached_store(cache, f"{info.name}-recoded-{key}", lambda: replace(graph, graph_level=trained.graph_level))


def _stored_labels(store: GraphStore, trained: GraphInfo) -> Labels:
    info = store.info
    values = np.concatenate([block.labels for _, block in store.blocks()])
    if trained.label_format.is_amount and not (info.label_format.is_amount or info.label_format.is_matrix):
        return Labels(trained.task, np.array([*map(float, info.classes), np.nan])[values], [])
    if info.task != trained.task and is_labelled(values).any():
        raise InputError(f"The model is for {trained.task}, but the labels of {info.name} are for {info.task}.")
    return Labels(info.task, values, info.classes)


def _encode(store: GraphStore, own: Encoding, trained: GraphInfo, wanted: Encoding) -> tuple[FeatureMatrix, Labels]:
    """The values are read as this graph's files write them, and encoded as the model's were."""
    table, ids, name = store.columns(), store.ids(), store.info.name

    lacks_last_label = (
        wanted.labels == [str(wanted.unnamed_columns)] and own.unnamed_columns == wanted.unnamed_columns - 1
    )
    if own.unnamed_columns != wanted.unnamed_columns and not lacks_last_label:
        raise InputError(
            f"Without headers, columns are matched by number, but {name} does not have those that the model was "
            "trained on. Give both tables headers, or the same columns."
        )

    def where(row: int) -> str:
        return f"{name}, node {shown(ids[row].as_py())}"

    columns = [Column(title, table[title].combine_chunks(), where) for title in table.column_names]
    spelling = own.spelling.model_copy(
        update={"match_case": wanted.spelling.match_case, "missing": own.spelling.missing + wanted.spelling.missing}
    )
    reader, features = ValueReader(columns, spelling, wanted.spelling.decimal), []
    for encoding in wanted.columns:
        if not (found := names.lookup(table.column_names, encoding.name)):
            raise InputError(f"The model needs the column {encoding.name!r}, which {name} lacks. Import it with that.")
        values = reader.read(columns[found[0]], encoding.kind, width=encoding.width, literally=True)
        features.append(Feature.of(encoding, values, spelling.match_case))
        _warn_of_drift(features[-1])
        if features[-1].unseen:
            log.info(
                "%r has %d values that the model has not seen; they count as missing",
                encoding.name,
                features[-1].unseen,
            )

    # A graph that was imported without --label may still have the model's label column.
    places = [names.lookup(table.column_names, title) for title in wanted.labels]
    if any(places) and not all(places):
        raise InputError(
            f"{name} lacks the label column {wanted.labels[places.index([])]!r}. Give all of them, or none."
        )
    places = places if all(places) else [names.lookup(table.column_names, title) for title in own.labels]
    if not places:
        return FeatureMatrix(features), Labels.none(store.info.nodes)
    literally = any(name.lower() in ("na", "n/a", "null", "nan") for name in trained.classes)
    return FeatureMatrix(features), read_labels(
        [columns[found[0]] for found in places], reader, trained.task, literally
    )


def _warn_of_drift(feature: Feature) -> None:
    """Another unit, say, would otherwise show only as poor predictions."""
    encoding, matrix = feature.encoding, feature.values.matrix
    if not isinstance(matrix, np.ndarray) or len(matrix) < 20:
        return
    some = slice(None, None, 1 + matrix.size // 10**6)
    known = ~np.isnan(matrix[some]).any(1)
    if not known.any():
        log.warning("The column %r is empty, but the model was trained with it.", encoding.name)
    elif any(encoding.center) and encoding.kind != "date":
        values = np.asarray(feature.rows(some))[known, : encoding.width]
        if abs(values.mean()) > 3 or not 0.1 < values.std() < 10:
            log.warning(
                "The values of %r are far from those that the model was trained on. Check their unit.", encoding.name
            )


def _blocks(store: GraphStore, features: FeatureMatrix | None, labels: Labels) -> Iterator[NodeBlock]:
    for first, block in store.blocks():
        span = slice(first, first + len(block))
        roles = np.where(is_labelled(labels.values[span])[:, None], block.roles, UNUSED).astype(np.int8)
        rows = features.rows(span) if features else block.features
        yield replace(block, features=rows, labels=labels.values[span], roles=roles)
