"""Which labels a model of nodes reads on another graph, and which nodes are then listed and scored."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import torch

from dist_dignn.errors import InputError
from dist_dignn.graph.block import TEST, TRAIN, UNUSED, as_rows, is_labelled, no_labels
from dist_dignn.graph.examples import Answers
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.node_types import NodeTypes, as_given, with_types
from dist_dignn.graph.splits import random_splits
from dist_dignn.graph.store import NO_TYPE
from dist_dignn.graph.training_graph import NodeLabels
from dist_dignn.ingest.converter import Converter
from dist_dignn.ingest.query_tables import as_file, nodes_table
from dist_dignn.ingest.schema.asked import read_examples
from dist_dignn.kernels.transfer import upload
from dist_dignn.loaders.batch import Batch, LabelInputs
from dist_dignn.storage import Location
from dist_dignn.tasks.objective import Objective
from dist_dignn.tasks.query import OpenedGraph, Query, split_masks, split_names

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class KnownLabels:
    """The labels that a model reads on another graph.

    Attributes:
        labels: As in a ``NodeBlock``, with none for a node that is not read.
        weight: What each counts as an input of the network. Where they lie denser than in training it is below 1, so
            that the probabilities keep their level.
    """

    labels: np.ndarray
    weight: float

    def inputs(self, labels: np.ndarray, keys: np.ndarray, objective: Objective, batch: Batch) -> LabelInputs:
        """For a batch whose nodes have these of the labels, and these ``keys``."""
        own = [upload(torch.from_numpy(values), batch.ids.device) for values in (labels, is_labelled(labels), keys)]
        inputs = objective.label_inputs(own[0], own[1], own[2], batch.dtype)
        return replace(inputs, weights=batch.neighbor_scale.new_full((len(labels),), self.weight))


def _earlier_roles(opened: OpenedGraph) -> np.ndarray:
    """Each node's in the training graph; ``UNUSED`` for one that was not there, or had no label."""
    assert opened.match is not None
    roles = opened.training.roles
    origins = opened.match.origins
    return np.full(len(origins), UNUSED) if roles is None else np.append(roles, UNUSED)[origins]


def _has_own_split(opened: OpenedGraph, nodes: NodeLabels) -> bool:
    if encoding := opened.given.info.encoding:
        return bool(encoding.splits)
    return not np.array_equal(nodes.roles, random_splits(nodes.labels)[:, 0])


def readable_labels(opened: OpenedGraph, outputs: int) -> KnownLabels:
    """On the training graph or on any other."""
    if opened.match is not None:
        return labels_to_read(opened, outputs)
    nodes = NodeLabels.of(opened.store)
    labels = no_labels(nodes.labels, len(nodes.labels))
    labels[nodes.roles == TRAIN] = nodes.labels[nodes.roles == TRAIN]
    return KnownLabels(labels, 1)


def labels_to_read(opened: OpenedGraph, outputs: int) -> KnownLabels:
    """The training labels, and those that the training graph's unlabelled nodes have gained since.

    What was held out in training stays hidden, so that the model sees what it saw when it was scored. A graph that has
    a split of its own, or that shares no node, says itself which of its labels are read: those of its training nodes.
    """
    assert opened.match is not None
    training = opened.training
    name = opened.given.info.name
    nodes = NodeLabels.of(opened.store)
    earlier = _earlier_roles(opened)
    if _has_own_split(opened, nodes) or not opened.match.shared.any():
        read = nodes.roles == TRAIN
    else:
        read = opened.match.shared & np.isin(earlier, (TRAIN, UNUSED))

    # A class that the model has not seen is no input.
    own = nodes.labels[:, :outputs] if nodes.labels.ndim == 2 else nodes.labels
    read &= own < outputs if own.ndim == 1 and own.dtype.kind == "i" else True
    labels = no_labels(own, len(own))
    labels[read] = own[read]
    if training.labels is not None:
        remembered = (earlier == TRAIN) & ~nodes.labelled
        labels[remembered] = training.labels[opened.match.origins[remembered]]

    read = is_labelled(labels)
    if read.any():
        log.info("The model reads the labels of %s nodes, and is not scored on those", f"{read.sum():,}")
    else:
        log.warning("The model reads known labels, but has none for the nodes of %s. Import it with --label.", name)
    share = nodes.share_of_entries(read)
    return KnownLabels(labels, training.label_share / share if share > training.label_share else 1)


def labelled_type(opened: OpenedGraph) -> int | None:
    """The type whose nodes the model has learned to label, if that is only one."""
    if not opened.given.info.side_checksums:
        return None
    training = opened.training
    if training.sides is None or training.roles is None:
        return None
    labelled = np.setdiff1d(training.sides[training.roles != UNUSED], [NO_TYPE])
    return int(labelled[0]) ^ opened.swapped if len(labelled) == 1 else None


def listed_nodes(query: Query, opened: OpenedGraph, trained: GraphInfo, scratch: Location) -> np.ndarray | None:
    """In a graph with a schema, the nodes that get a row; nothing if those are its own examples."""
    assert trained.examples is not None
    store = opened.given
    if query.examples is None and query.node_type is None and store.info.examples:
        return None
    lookup = opened.lookup
    (kind,) = trained.examples.types
    if query.node_type is not None and lookup.type_of(query.node_type) != kind and not query.embeddings:
        raise InputError(f"The model labels {lookup.types[kind]}. Leave --type out, or ask for --embeddings.")
    kind = kind if query.node_type is None else lookup.type_of(query.node_type)
    nodes = np.flatnonzero(lookup.node_types == kind)
    if query.examples is None:
        return nodes
    file = as_file(query.examples, scratch / "examples.parquet", nodes_table)
    ids = as_given(store.ids().take(nodes), store.info, kind)
    return nodes[read_examples(file, [ids], Converter(trained, scratch), 0).rows.nodes[:, 0]]


def _explain_unlabelled(graph: GraphInfo) -> None:
    if not graph.labelled:
        log.warning("%s has no labels, so --unlabelled keeps every row. Import it with --label.", graph.name)
    elif not graph.unlabelled:
        log.warning("All of %s is labelled, so --unlabelled keeps no row.", graph.name)
    else:
        log.info("--unlabelled drops %s labelled rows. Any scores are of those", f"{graph.labelled:,}")


@dataclass(frozen=True, eq=False)
class NodeListing:
    """A row for each node, or each graph of a set.

    Attributes:
        ids: The user's, for each node.
        shows_splits: Whether the graph's first split means anything to the user.
        listed: (nodes,), whether each gets a row, if not all do.
        unlabelled: Whether only the nodes without a label do.
        unseen: On another graph, (nodes,): whether the model has neither read a node's label nor learned from it.
        new: On another graph, (nodes,): whether the training graph lacked it.
        id_type: That of the listed nodes' ids, where other types have other ids.
    """

    ids: pa.Array
    types: NodeTypes | None
    shows_splits: bool = True
    listed: np.ndarray | None = None
    unlabelled: bool = False
    unseen: np.ndarray | None = None
    new: np.ndarray | None = None
    id_type: pa.DataType | None = None

    @classmethod
    def of(
        cls, query: Query, opened: OpenedGraph, ids: pa.Array, types: NodeTypes | None, known: KnownLabels | None
    ) -> "NodeListing":
        listed = None
        if query.node_type is not None:
            lookup = opened.lookup
            listed = lookup.node_types == lookup.type_of(query.node_type)
        elif (query.flags or query.unlabelled) and (kind := labelled_type(opened)) is not None:
            # A model of users' labels says nothing of an item.
            listed = np.isin(opened.lookup.node_types, (kind, NO_TYPE))
        if query.unlabelled:
            _explain_unlabelled(opened.given.info)
        info = opened.given.info
        id_type = None
        if info.node_types:
            kind = labelled_type(opened) if query.node_type is None else lookup.type_of(query.node_type)
            id_type = as_given(ids[:0], info, kind).type
        if opened.match is None:
            return cls(ids, types, True, listed, query.unlabelled, id_type=id_type)
        unseen = np.isin(_earlier_roles(opened), (TEST, UNUSED))
        if known:
            unseen &= ~is_labelled(known.labels)
        encoding = opened.given.info.encoding
        shows_splits = encoding is None or bool(encoding.splits)
        return cls(ids, types, shows_splits, listed, query.unlabelled, unseen, ~opened.match.shared, id_type)

    def _roles(self, answers: Answers) -> np.ndarray:
        assert answers.roles is not None
        return answers.roles if self.shows_splits else np.full_like(answers.roles, UNUSED)

    def rows(self, answers: Answers, objective: Objective) -> pa.RecordBatch:
        assert answers.labels is not None
        nodes = answers.nodes[:, 0]
        columns = {"id": self.ids.take(nodes).cast(self.id_type or self.ids.type), **objective.columns(answers.values)}
        columns["split"] = split_names(self._roles(answers))
        if answers.embeddings is not None:
            columns["embedding"] = as_rows(answers.embeddings, np.float32)
        kept = ~is_labelled(answers.labels) if self.unlabelled else np.ones(len(nodes), bool)
        if self.listed is not None:
            kept &= self.listed[nodes]
        return with_types(pa.record_batch(columns), self.types, nodes).filter(kept)

    def scored_sets(self, answers: Answers) -> dict[str, np.ndarray]:
        sets = split_masks(self._roles(answers))
        if self.unseen is None or self.new is None:
            return sets
        nodes = answers.nodes[:, 0]
        sets |= {"all": np.ones(len(nodes), bool), "new": self.new[nodes]}
        return {name: chosen & self.unseen[nodes] for name, chosen in sets.items()}
