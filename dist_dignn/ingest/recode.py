"""Another graph as a trained model must see it: with the model's own features and classes."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import xxhash

from dist_dignn.errors import InputError
from dist_dignn.graph.block import UNUSED, NodeBlock, at_first_nodes, is_labelled
from dist_dignn.graph.encoding import Encoding
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.store import Graph, GraphStore, cached_store
from dist_dignn.ingest import names
from dist_dignn.ingest.column import Column, shown
from dist_dignn.ingest.encode.features import FeatureMatrix
from dist_dignn.ingest.encode.labels import Labels, read_labels
from dist_dignn.ingest.encode.stored import encode_as, model_reader
from dist_dignn.ingest.graph_sets import graph_labels
from dist_dignn.ingest.recode_edges import differs_in_edges, recoded_edges
from dist_dignn.ingest.units import check_units
from dist_dignn.storage import Location

log = logging.getLogger(__name__)


def recode(
    store: GraphStore, trained: GraphInfo, cache: Location, edge_features: bool = False, *, allow_drift: bool = False
) -> GraphStore:
    """The store itself if it fits ``trained``, and otherwise a copy in the cache that does."""
    info = store.info
    with_edge_table = edge_features or trained.pair_task is not None
    if info.symmetric != trained.symmetric and info.entries > info.self_loops:
        kinds = ["directed", "undirected"]
        log.warning(
            "%s is %s, but the model's graph was %s.", info.name, kinds[info.symmetric], kinds[trained.symmetric]
        )
    if trained.pair_task and trained.side_checksums and not info.side_checksums:
        log.warning("The model's graph was bipartite, but %s is not. Import both alike (--bipartite).", info.name)
    if with_edge_table and info.end_names and info.end_names == trained.end_names[::-1] != trained.end_names:
        raise InputError(
            f"The edges of {info.name} lead from {info.end_names[0]!r} to {info.end_names[1]!r}, but the model's the "
            "other way. Import it with --source and --target swapped."
        )
    if info.weighted != trained.weighted:
        log.warning("Only one of %s and the model's graph has edge weights. Import both alike (--weight).", info.name)
    if info.graph_level and info.labelled and not trained.graph_level and info.encoding is None:
        raise InputError(f"The model labels nodes, but {info.name} has a label for each graph. Leave those out.")
    if trained.graph_level and not info.graphs:
        raise InputError(f"The model classifies whole graphs, but {info.name} is one graph. Give a set of graphs.")
    compared = ("encoding", "features", *(() if trained.pair_task else ("task", "classes", "graph_level")))
    if all(getattr(info, key) == getattr(trained, key) for key in compared) and not (
        with_edge_table and differs_in_edges(info, trained)
    ):
        return store
    if trained.encoding is None:
        if info.encoding is not None or info.features != trained.features:
            found = "was imported from tables" if info.encoding else f"has {info.features:,}"
            raise InputError(
                f"The model takes {trained.features:,} features as they are, but {info.name} {found}. "
                "Give it in the same form as the graph that the model was trained on."
            )
        features = None
        labels = Labels.none(info.nodes) if trained.pair_task else _stored_labels(store, trained)
    elif info.encoding is None:
        raise InputError(f"The model was trained on imported tables, but {info.name} is none. Import its tables too.")
    else:
        features, labels = _encode(store, info.encoding, trained, trained.encoding, allow_drift)
    if trained.graph_level:
        if (shared := graph_labels(labels.values, members := store.members())) is None:
            raise InputError(
                f"The model classifies whole graphs, but the nodes of a graph of {info.name} differ in label."
            )
        labels = replace(labels, values=at_first_nodes(shared, members))
    match_case = trained.encoding is None or trained.encoding.spelling.match_case
    if labels.task != trained.task or trained.pair_task:
        labels = Labels.none(info.nodes, trained.task, trained.classes)
    else:
        labels = labels.with_classes_of(trained.classes, match_case)
    if unseen := labels.classes[len(trained.classes) :]:
        log.warning(
            "The model has never seen the class %s, so it cannot predict it.", ", ".join(map(shown, unseen[:5]))
        )

    content = f"{info.fingerprint} {info.file} {trained.model_dump_json()} {edge_features} {info.end_names}"
    graph = Graph(info.name, _blocks(store, features, labels), labels.classes, info.symmetric, info.cleaning)
    graph = replace(graph, task=trained.task, graph_level=trained.graph_level)
    graph = replace(graph, sides=store.sides(), end_names=tuple(info.end_names))
    if with_edge_table:
        graph = replace(graph, edges=recoded_edges(store, trained, features=edge_features, allow_drift=allow_drift))
    return cached_store(cache, f"{info.name}-recoded-{xxhash.xxh3_64_hexdigest(content.encode())}", lambda: graph)


def _stored_labels(store: GraphStore, trained: GraphInfo) -> Labels:
    info = store.info
    values = np.concatenate([block.labels for _, block in store.blocks()])
    if (
        trained.label_format.is_amount
        and trained.outputs == 1
        and not (info.label_format.is_amount or info.label_format.is_matrix)
    ):
        return Labels(trained.task, np.array([*map(float, info.classes), np.nan])[values], [])
    if info.task != trained.task and is_labelled(values).any():
        raise InputError(f"The model is for {trained.task}, but the labels of {info.name} are for {info.task}.")
    return Labels(info.task, values, info.classes)


def _encode(
    store: GraphStore, own: Encoding, trained: GraphInfo, wanted: Encoding, allow_drift: bool
) -> tuple[FeatureMatrix, Labels]:
    """The values are read as this graph's files write them, and encoded as the model's were."""
    table = store.columns()
    ids = store.ids()
    name = store.info.name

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
    reader = model_reader(columns, own.spelling, wanted.spelling)
    features = encode_as(wanted.columns, columns, reader, f"which {name} lacks. Import it with that.")
    if not allow_drift:
        check_units(features, name)

    # A graph that was imported without --label may still have the model's label column.
    places = [names.lookup(table.column_names, title) for title in wanted.labels]
    if any(places) and not all(places) and not trained.pair_task:
        raise InputError(
            f"{name} lacks the label column {wanted.labels[places.index([])]!r}. Give all of them, or none."
        )
    places = places if all(places) else [names.lookup(table.column_names, title) for title in own.labels]
    if not places or trained.pair_task:
        return FeatureMatrix(features), Labels.none(store.info.nodes)
    literally = any(name.lower() in ("na", "n/a", "null", "nan") for name in trained.classes)
    return FeatureMatrix(features), read_labels(
        [columns[found[0]] for found in places], reader, trained.task, literally
    )


def _blocks(store: GraphStore, features: FeatureMatrix | None, labels: Labels) -> Iterator[NodeBlock]:
    for first, block in store.blocks():
        span = slice(first, first + len(block))
        roles = np.where(is_labelled(labels.values[span])[:, None], block.roles, UNUSED).astype(np.int8)
        rows = features.rows(span) if features else block.features
        yield replace(block, features=rows, labels=labels.values[span], roles=roles)
