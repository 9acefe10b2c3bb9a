"""What a model keeps of its training graph, so that it finds those nodes in another graph by their ids."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from dist_dignn.graph.block import TEST, TRAIN, UNUSED, VAL, NodeBlock, as_rows, from_rows, is_labelled, no_labels
from dist_dignn.graph.store import NO_SIDE, SOURCE_SIDE, TARGET_SIDE, GraphStore, read_batches, write_batches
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
        sides: (nodes,) int8, in a bipartite graph.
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
            ids=ids.cast(pa.large_string()) if imported else None,
            witnesses=None if imported else _witnesses(store),
            sides=store.sides(),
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

    def match(self, store: GraphStore, ids: pa.Array, sides: np.ndarray | None) -> Match:
        """Find this graph's nodes in ``store``.

        Args:
            ids: As for ``of``.
            sides: Those of ``store``, numbered as this graph's are.
        """
        numbers = np.arange(store.info.nodes)
        if store.info.encoding is None:
            origins = np.where((numbers < self.nodes) & self._is_extended_by(store), numbers, NEW)
            hashes = numbers
        else:
            ids = ids.cast(pa.large_string())
            origins = self._origins(ids, sides)
            hashes = np.zeros_like(numbers)
            new = np.flatnonzero(origins == NEW)
            types = np.zeros(len(new), bool) if sides is None else sides[new] == TARGET_SIDE
            named = zip(ids.take(new).to_pylist(), types.tolist(), strict=True)
            hashes[new] = [xxhash.xxh3_64_intdigest(name.encode(), side) >> 2 for name, side in named]
        keys = np.where(origins == NEW, self.nodes + hashes, origins)
        return Match(
            origins, keys, self.nodes, self.feature_sums, self.trained_pairs, self.labelled_pairs, self.pair_labels
        )

    def _origins(self, ids: pa.Array, sides: np.ndarray | None) -> np.ndarray:
        """User 5 is not item 5. A node without an edge has no side, and may be either."""
        origins = np.full(len(ids), NEW)
        if self.ids is None:
            return origins
        sides = np.full(len(ids), NO_SIDE) if sides is None else sides
        trained_sides = np.full(self.nodes, NO_SIDE) if self.sides is None else self.sides
        for side in (NO_SIDE, SOURCE_SIDE, TARGET_SIDE):
            rows = np.flatnonzero(sides == side)
            candidates = np.flatnonzero(trained_sides != 1 - side)
            found = pc.index_in(ids.take(rows), self.ids.take(candidates)).fill_null(-1).to_numpy()
            origins[rows] = np.append(candidates, NEW)[found]
        return origins

    def _is_extended_by(self, store: GraphStore) -> bool:
        """Whether a node's number means the same in both graphs, as when next month's ``Data`` has rows appended."""
        if self.witnesses is None or not len(self.witnesses):
            return False
        agreeing = 0
        for first, block in store.blocks():
            for node, neighbor, features in self.witnesses:
                if first <= node < first + len(block):
                    row = node - first
                    joined = neighbor in block.neighbors[block.offsets[row] : block.offsets[row + 1]]
                    agreeing += joined and features == _feature_hash(block, row, store.info.featureless)
        return agreeing >= len(self.witnesses) * (1 if store.info.graphs else MIN_AGREEING)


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
