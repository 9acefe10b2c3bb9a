"""From PyG's ``HeteroData`` to a ``TypedGraph``."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from dist_dignn.errors import InputError
from dist_dignn.graph.arrays import check_ends, checked_features
from dist_dignn.graph.block import UNUSED, is_labelled
from dist_dignn.graph.edge_attributes import checked_times, edge_data
from dist_dignn.graph.edge_rows import EdgeData, EdgeRows
from dist_dignn.graph.encoding import ColumnEncoding, LabelType
from dist_dignn.graph.examples import Examples
from dist_dignn.graph.identities import with_identities
from dist_dignn.graph.info import EdgeInfo
from dist_dignn.graph.labels import labels_from_array
from dist_dignn.graph.pyg import array_of, edges_of
from dist_dignn.graph.schema import ExampleInfo, NodeType, Relation
from dist_dignn.graph.splits import random_splits, splits_by_time, splits_of, with_validation
from dist_dignn.graph.typed import EdgeSet, ExampleSet, NodeSet, TypedGraph

log = logging.getLogger(__name__)
TIMES = ("edge_time", "time", "t")
READ = {"x", "y", "num_nodes", "node_id", "edge_index", "edge_attr", "edge_weight", "edge_label", *TIMES}


def typed_from_hetero(data: Any, task: LabelType | None) -> TypedGraph:
    """The labels are the ``y`` of one node type, or else the ``edge_label`` of one relation."""
    if not data.node_types:
        raise InputError("The HeteroData object has no node type. Give each type its x or its num_nodes.")
    _warn_of_unused(data)
    types = list(dict.fromkeys([*data.node_types, *(end for key in data.edge_types for end in key[::2])]))
    nodes = [_within(name, _node_set, name, data) for name in types]
    relations = list(_without_reverses(data))
    read = [_within(".".join(key), _edge_data, data[key], key, types, nodes) for key in relations]
    edges = []
    for key, table in zip(relations, read, strict=True):
        own = table.info.model_dump(include={"columns", "time"})
        info = Relation(name=".".join(key), source=types.index(key[0]), target=types.index(key[2]), **own)
        edges.append(EdgeSet(info, table.rows, table.columns))
    examples = _node_examples(data, types, nodes, task) or _edge_examples(edges, read)
    return with_identities(TypedGraph("data", nodes, edges, examples))


def _within(name: str, read: Any, *arguments: Any) -> Any:
    try:
        return read(*arguments)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


def _warn_of_unused(data: Any) -> None:
    unused = {key for store in data.stores for key in store if key not in READ and not key.endswith("_mask")}
    if unused:
        log.warning(
            "These parts of the graph are left out: %s. Features belong in x or edge_attr, and times in time.",
            ", ".join(sorted(unused)),
        )


def _count(name: str, data: Any) -> int:
    """A type with nothing that tells its size has as many nodes as its edges name."""
    store = data[name] if name in data.node_types else {}
    if "num_nodes" in store:
        return int(store["num_nodes"])
    if sized := [key for key in ("x", "y", "time", "node_id") if key in store]:
        return int(store[sized[0]].shape[0])
    ends = [edges_of(data[key])[end] for key in data.edge_types for end in (0, 1) if key[2 * end] == name]
    return 1 + int(max((some.max(initial=-1) for some in ends), default=-1))


def _node_set(name: str, data: Any) -> NodeSet:
    count = _count(name, data)
    store = data[name] if name in data.node_types else None
    x = array_of(store, "x")
    has_features = x is not None and 0 not in x.shape
    features = checked_features(count, x) if has_features else np.empty((count, 0), np.float32)
    columns = [ColumnEncoding(name="x", kind="sparse", width=features.shape[1])] * has_features
    times = checked_times(array_of(store, "time"), count, "time", "node")
    info = NodeType(name=name, columns=columns, time=None if times is None else "time")
    return NodeSet(info, pa.array(np.arange(count)), features, times)


def _without_reverses(data: Any) -> Iterator[tuple[str, str, str]]:
    """Every relation is read in both directions, and a copy in the other would give held-out links away."""

    def sorted_ends(ends: np.ndarray) -> np.ndarray:
        return ends[:, np.lexsort(ends)]

    def is_reverse(key: tuple[str, str, str], other: tuple[str, str, str]) -> bool:
        if key[::2] != other[::-2] or data[key].num_edges != data[other].num_edges:
            return False
        return np.array_equal(sorted_ends(edges_of(data[key])), sorted_ends(edges_of(data[other])[::-1]))

    kept: list[tuple[str, str, str]] = []
    for key in sorted(data.edge_types, key=lambda key: (key[1].startswith("rev_"), "edge_label" not in data[key])):
        if not any(key[1] == f"rev_{other[1]}" or is_reverse(key, other) for other in kept):
            kept.append(key)
    return (key for key in data.edge_types if key in kept)


def _edge_data(store: Any, key: tuple[str, str, str], types: list[str], nodes: list[NodeSet]) -> EdgeData:
    """A weight is one more feature, since the relations' weights have no common unit."""
    sources, targets = edges_of(store)
    check_ends(sources, targets, *(len(nodes[types.index(end)]) for end in key[::2]))

    def attribute(name: str) -> Any:
        if name == "edge_attr":
            numbers = [array_of(store, own) for own in ("edge_attr", "edge_weight") if own in store]
            alike = numbers and all(len(own) == len(sources) for own in numbers)
            return np.column_stack(numbers) if alike else array_of(store, name)
        if name == "edge_weight":
            return np.ones(len(sources))
        others = {"edge_time": TIMES, "edge_label": (name, "y")}.get(name, (name, name.removeprefix("edge_")))
        return next((array_of(store, own) for own in others if own in store), None)

    plain = EdgeData(EdgeInfo(), EdgeRows.plain(sources, targets), pa.table({}))
    return edge_data(attribute, sources, targets) or plain


def _only(candidates: list[str], what: str) -> None:
    if len(candidates) > 1:
        raise InputError(
            f"Both {candidates[0]!r} and {candidates[1]!r} have {what}. Remove all but the one to predict."
        )


def _node_examples(data: Any, types: list[str], nodes: list[NodeSet], task: LabelType | None) -> ExampleSet | None:
    labelled = [name for name in data.node_types if "y" in data[name]]
    labelled = [name for name in labelled if "train_mask" in data[name]] or labelled
    _only(labelled, "a y")
    if not labelled:
        return None
    (name,) = labelled
    own = nodes[types.index(name)]
    task, labels, classes = _within(name, labels_from_array, np.atleast_1d(array_of(data[name], "y")), task)
    if len(labels) != len(own):
        raise InputError(f"{name} has {len(own):,} nodes, but its y has {len(labels):,} rows. Give each node one.")
    roles = _within(name, splits_of, partial(array_of, data[name]), len(own))
    if roles is None:
        roles = random_splits(labels) if own.times is None else splits_by_time(own.times, is_labelled(labels), "time")
    roles = np.where(is_labelled(labels)[:, None], roles, UNUSED).astype(np.int8)
    roles = with_validation(roles, labels, own.times)
    info = ExampleInfo(types=[types.index(name)], keys=["id"], time=own.info.time)
    return ExampleSet(info, Examples(np.arange(len(own))[:, None], labels, roles, own.times), task, classes)


def _edge_examples(edges: list[EdgeSet], read: list[EdgeData]) -> ExampleSet | None:
    labelled = [number for number, table in enumerate(read) if table.info.label]
    _only([edges[number].info.name for number in labelled], "an edge_label")
    if not labelled:
        return None
    (number,) = labelled
    relation = edges[number].info
    table = read[number]
    rows = table.rows
    roles = np.zeros(len(rows), np.int8) if rows.roles is None else rows.roles
    examples = Examples(np.stack([rows.sources, rows.targets], 1), rows.labels)
    info = ExampleInfo(types=[relation.source, relation.target], keys=list(relation.keys), relation=number)
    return ExampleSet(info, replace(examples, roles=roles[:, None]), table.info.task, table.info.classes)
