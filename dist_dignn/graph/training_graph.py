"""What a model keeps of its training graph, so that it finds those nodes in another graph by their ids."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from dist_dignn.graph.block import TEST, TRAIN, UNUSED, VAL, NodeBlock, as_rows, from_rows, is_labelled, no_labels
from dist_dignn.graph.store import NO_TYPE, GraphStore, read_batches, write_batches
from dist_dignn.manifest import Manifest
from dist_dignn.storage import Location

NEW = -1
"""The origin of a node that the training graph did not have."""
WITNESSES = 256
"""A graph without ids is recognized by so many of its nodes."""
MIN_AGREEING = 0.5
"""The share of those that must have kept their features and their first neighbor. In a set of graphs, all must."""
FOLDER = "training_graph"


@dataclass(frozen=True, eq=False)
class Match:
    """The nodes of another graph beside those of the training graph.

    Attributes:
        origins: (nodes,) int64, each node's number in the training graph, or ``NEW``.
        keys: (nodes,) int64, which depend on the node's type and id alone: its origin, or a larger hash of the two.
        trained_nodes: How many nodes the training graph had.
        feature_sums: As in ``TrainingGraph``.
        trained_pairs: Likewise, as are ``labelled_pairs`` and ``pair_labels``.
    """

    origins: np.ndarray
    keys: np.ndarray
    trained_nodes: int
    feature_sums: np.ndarray | None = None
    trained_pairs: np.ndarray | None = None
    labelled_pairs: np.ndarray | None = None
    pair_labels: np.ndarray | None = None

    @property
    def shared(self) -> np.ndarray:
        """(nodes,), whether each was in the training graph."""
        return self.origins != NEW


class TrainingGraphInfo(Manifest):
    KIND = "model's training graph"
    VERSION = 1
    FILE = "training_graph.json"
    REMEDY = "Restore the model from the run's MLflow artifacts, or train again."

    nodes: int
    label_share: float
    checksums: dict[str, list[str]]
    """By the name of an array."""


@dataclass(frozen=True, eq=False)
class TrainingGraph:
    """Of the first split. An array that the model has no use for is ``None``.

    Attributes:
        nodes: Their number.
        label_share: The share of the adjacency's entries that bring a training label.
        ids: (nodes,), the user's. Where examples are whole graphs, each node has that of its graph.
        witnesses: (witnesses, 3) int64, in a graph without ids: a node, its first neighbor, and a hash of its features.
        sides: (nodes,), the type of each, in a graph that has types.
        roles: (nodes,) int8. A label that neither trained nor validated is ``TEST``, and ``UNUSED`` means no label.
        labels: (nodes,) or (nodes, outputs), those of the training nodes alone.
        feature_sums: (features, 3) float64, the sum, the sum of squares and the nonzeros of each feature.
        trained_pairs: (pairs,) int64, ascending hashes of the pairs that trained or validated.
        labelled_pairs: (pairs,) int64, ascending hashes of the edges whose ``pair_labels`` the model reads.
    """

    nodes: int
    label_share: float = 0
    ids: pa.Array | None = None
    witnesses: np.ndarray | None = None
    sides: np.ndarray | None = None
    roles: np.ndarray | None = None
    labels: np.ndarray | None = None
    feature_sums: np.ndarray | None = None
    trained_pairs: np.ndarray | None = None
    labelled_pairs: np.ndarray | None = None
    pair_labels: np.ndarray | None = None

    @classmethod
    def of(cls, store: GraphStore, ids: pa.Array, *, keeps_labels: bool) -> "TrainingGraph":
        """``ids`` are what the task lists each node's prediction under."""
        nodes = NodeLabels.of(store)
        training = nodes.labelled & (nodes.roles == TRAIN)
        roles = np.select([training, nodes.roles == VAL, nodes.labelled], [TRAIN, VAL, TEST], UNUSED).astype(np.int8)
        labels = no_labels(nodes.labels, len(roles))
        labels[training] = nodes.labels[training]
        imported = store.info.encoding is not None
        return cls(
            nodes=store.info.nodes,
            label_share=nodes.share_of_entries(training),
            ids=ids.cast(pa.large_string()) if imported or store.info.node_types else None,
            witnesses=None if imported else _witnesses(store),
            sides=store.types(),
            roles=roles,
            labels=labels if keeps_labels else None,
        )

    def write(self, model: Location) -> None:
        checksums = {}
        for name, values in vars(self).items():
            if isinstance(values, np.ndarray | pa.Array):
                column = as_rows(values, values.dtype.type) if getattr(values, "ndim", 1) == 2 else values
                checksums[name] = write_batches(model / FOLDER / f"{name}.arrow", [pa.record_batch({name: column})])
        TrainingGraphInfo(nodes=self.nodes, label_share=self.label_share, checksums=checksums).write(model / FOLDER)

    @classmethod
    def read(cls, model: Location) -> "TrainingGraph":
        info = TrainingGraphInfo.read(model / FOLDER)
        arrays: dict[str, Any] = {}
        for name, checksums in info.checksums.items():
            (batch,) = read_batches(model / FOLDER, f"{name}.arrow", checksums, TrainingGraphInfo, mapped=True)
            arrays[name] = batch[name] if name == "ids" else from_rows(batch[name])
        return cls(info.nodes, info.label_share, **arrays)

    def match(self, store: GraphStore, ids: pa.Array, types: np.ndarray | None) -> Match:
        """Find this graph's nodes in ``store``.

        Args:
            ids: As for ``of``.
            types: Those of ``store``, numbered as this graph's are.
        """
        numbers = np.arange(store.info.nodes)
        imported = store.info.encoding is not None
        ids = ids.cast(pa.large_string()) if imported or store.info.node_types else None
        origins = np.where(numbers < self.nodes, numbers, NEW) if ids is None else self._origins(ids, types)
        if not imported and not self._is_extended_by(store, origins):
            origins[:] = NEW
        hashes = numbers.copy()
        if imported:
            new = np.flatnonzero(origins == NEW)
            hashes[new] = new_node_hashes(ids.take(new), None if types is None else types[new])
        keys = np.where(origins == NEW, self.nodes + hashes, origins)
        return Match(
            origins, keys, self.nodes, self.feature_sums, self.trained_pairs, self.labelled_pairs, self.pair_labels
        )

    def _origins(self, ids: pa.Array, types: np.ndarray | None) -> np.ndarray:
        """User 5 is not item 5. Without a schema, a node that has no edge has no type, and may be either."""
        origins = np.full(len(ids), NEW)
        if self.ids is None:
            return origins
        types = np.full(len(ids), NO_TYPE) if types is None else types
        trained = np.full(self.nodes, NO_TYPE) if self.sides is None else self.sides
        for kind in np.unique(types):
            rows = np.flatnonzero(types == kind)
            candidates = np.flatnonzero((trained == kind) | (trained == NO_TYPE) | (kind == NO_TYPE))
            found = pc.index_in(ids.take(rows), self.ids.take(candidates)).fill_null(-1).to_numpy()
            origins[rows] = np.append(candidates, NEW)[found]
        return origins

    def _is_extended_by(self, store: GraphStore, origins: np.ndarray) -> bool:
        """Whether a node's number means the same in both graphs, as when next month's ``Data`` has rows appended."""
        if self.witnesses is None or not len(self.witnesses):
            return False
        here = np.full(self.nodes, NEW)
        here[origins[origins != NEW]] = np.flatnonzero(origins != NEW)
        agreeing = 0
        for first, block in store.blocks():
            for (node, neighbor), features in zip(here[self.witnesses[:, :2]], self.witnesses[:, 2], strict=True):
                if first <= node < first + len(block):
                    row = node - first
                    joined = neighbor in block.neighbors[block.offsets[row] : block.offsets[row + 1]]
                    agreeing += joined and features == _feature_hash(block, row, store.info.featureless)
        return agreeing >= len(self.witnesses) * (1 if store.info.graphs else MIN_AGREEING)


def new_node_hashes(ids: pa.Array, types: np.ndarray | None) -> list[int]:
    """Of the type and the id, which is text. With the number of trained nodes added, each is a new node's key."""
    seeds = [0] * len(ids) if types is None else types.clip(min=0).tolist()
    return [
        xxhash.xxh3_64_intdigest(name.encode(), seed) >> 2 for name, seed in zip(ids.to_pylist(), seeds, strict=True)
    ]


@dataclass(frozen=True, eq=False)
class NodeLabels:
    """The labels, the first split and the degrees of all of a store's nodes."""

    labels: np.ndarray
    roles: np.ndarray
    degrees: np.ndarray

    @classmethod
    def of(cls, store: GraphStore) -> "NodeLabels":
        pieces = [(block.labels.copy(), block.roles[:, 0].copy(), block.degrees) for _, block in store.blocks()]
        return cls(*map(np.concatenate, zip(*pieces, strict=True)))

    @property
    def labelled(self) -> np.ndarray:
        return is_labelled(self.labels)

    def share_of_entries(self, nodes: np.ndarray) -> float:
        """Of the masked ``nodes``. Unlike their share of the nodes, it does not change with isolated ones."""
        return float(self.degrees[nodes].sum() / max(self.degrees.sum(), 1))


def _witnesses(store: GraphStore) -> np.ndarray:
    wanted = np.unique(np.linspace(0, store.info.nodes - 1, WITNESSES).astype(np.int64))
    found = []
    for first, block in store.blocks():
        rows = wanted[(first <= wanted) & (wanted < first + len(block))] - first
        for row in rows[block.degrees[rows] > 0]:
            neighbor = block.neighbors[block.offsets[row]]
            found.append((first + row, neighbor, _feature_hash(block, row, store.info.featureless)))
    return np.array(found, np.int64).reshape(-1, 3)


def _feature_hash(block: NodeBlock, row: int, featureless: bool) -> int:
    """It is the same for a dense and a sparse row. Features that only stand in for missing ones follow the degree."""
    if featureless:
        return 0
    if isinstance(block.features, np.ndarray):
        columns = np.flatnonzero(block.features[row])
        values = block.features[row, columns]
    else:
        entries = slice(*block.features.indptr[row : row + 2])
        columns = block.features.indices[entries]
        values = block.features.data[entries]
    return xxhash.xxh3_64_intdigest(columns.astype(np.int64).tobytes() + values.tobytes()) >> 1
