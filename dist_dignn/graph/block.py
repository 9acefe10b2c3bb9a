"""A range of nodes with all that belongs to them. Stores and shards are made of these, as Arrow record batches."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import scipy.sparse
import xxhash

from dist_dignn.errors import InputError
from dist_dignn.spill import Spill

Matrix: TypeAlias = np.ndarray | scipy.sparse.csr_array

BLOCK_ELEMENTS = 2**22
"""Roughly how many neighbors and feature values a block holds."""
SPARSE_BELOW = 0.25
"""Features with a smaller share of nonzeros than this are kept sparse."""
UNLABELLED = -1
MAX_FEATURES = 2**31 - 1
UNUSED, TRAIN, VAL, TEST = range(4)
"""The role of a node in a split."""
ROLE_NAMES = {TRAIN: "train", VAL: "val", TEST: "test"}


@dataclass(frozen=True, eq=False)
class NodeBlock:
    offsets: np.ndarray
    """int64, (nodes + 1,): node ``i`` aggregates over ``neighbors[offsets[i]:offsets[i + 1]]``."""
    neighbors: np.ndarray
    """int32."""
    weights: np.ndarray | None
    """float32, one a neighbor; ``None`` in an unweighted graph."""
    features: Matrix
    """float32, (nodes, features)."""
    labels: np.ndarray
    """int32 class indices, an int8 column for each class, or float64 regression targets. None is −1, or NaN."""
    roles: np.ndarray
    """int8, (nodes, splits)."""
    graphs: np.ndarray | None = None
    """int32: in a set of graphs, the one that each node belongs to."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def degrees(self) -> np.ndarray:
        return np.diff(self.offsets)

    def entries_of(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The offsets that ``rows`` would have by themselves, and the places of their entries."""
        degrees = self.offsets[rows + 1] - self.offsets[rows]
        offsets = offsets_of(degrees)
        return offsets, np.repeat(self.offsets[rows] - offsets[:-1], degrees) + np.arange(offsets[-1])

    def take(self, rows: np.ndarray) -> "NodeBlock":
        offsets, entries = self.entries_of(rows)
        graphs = None if self.graphs is None else self.graphs[rows]
        weights = None if self.weights is None else self.weights[entries]
        return NodeBlock(
            offsets, self.neighbors[entries], weights, self.features[rows], self.labels[rows], self.roles[rows], graphs
        )

    @classmethod
    def join(cls, blocks: Iterable["NodeBlock"]) -> "NodeBlock":
        """One block of them all. It goes through temporary files, so only one of ``blocks`` is in memory at a time."""
        columns: dict[str, Spill] = {}
        for block in blocks:
            arrays = {
                name: getattr(block, name) for name in ("degrees", "neighbors", "weights", "labels", "roles", "graphs")
            }
            if isinstance(features := block.features, np.ndarray):
                arrays["features"] = features
            else:
                arrays |= {"values": features.data, "columns": features.indices, "counts": np.diff(features.indptr)}
            for name, array in arrays.items():
                if array is not None:
                    columns.setdefault(name, Spill(array)).append(array)
        joined = {name: column.array() for name, column in columns.items()}
        if "features" not in joined:
            joined["features"] = _sparse(
                joined["values"], joined["columns"], offsets_of(joined["counts"]), features.shape[1]
            )
        others = (joined.get(name) for name in ("neighbors", "weights", "features", "labels", "roles", "graphs"))
        return cls(offsets_of(joined["degrees"]), *others)  # type: ignore[arg-type]

    def to_arrow(self) -> pa.RecordBatch:
        columns = {"neighbors": _lists(self.offsets, self.neighbors, np.int32)}
        if self.weights is not None:
            columns["weights"] = _lists(self.offsets, self.weights, np.float32)
        if isinstance(self.features, np.ndarray):
            columns["features"] = as_rows(self.features, np.float32)
        else:
            columns["feature_columns"] = _lists(self.features.indptr, self.features.indices, np.int32)
            columns["feature_values"] = _lists(self.features.indptr, self.features.data, np.float32)
        if self.labels.ndim == 2:
            columns["label"] = as_rows(self.labels, np.float64 if self.labels.dtype.kind == "f" else np.int8)
        else:
            kind = np.float64 if self.labels.dtype.kind == "f" else np.int32
            columns["label"] = pa.array(self.labels.astype(kind, copy=False))
        columns["roles"] = as_rows(self.roles, np.int8)
        if self.graphs is not None:
            columns["graph"] = pa.array(self.graphs.astype(np.int32, copy=False))
        return pa.record_batch(columns)

    @classmethod
    def from_arrow(cls, batch: pa.RecordBatch, width: int) -> "NodeBlock":
        """Views of the batch's memory. ``width`` is the number of features."""

        def values(name: str) -> np.ndarray:
            return batch[name].values.to_numpy()

        def offsets(name: str) -> np.ndarray:
            return batch[name].offsets.to_numpy() if len(batch) else np.zeros(1, np.int64)

        def array(name: str) -> np.ndarray:
            if not pa.types.is_nested(kind := batch[name].type):
                return batch[name].to_numpy()
            return values(name).reshape(len(batch), kind.list_size)

        if "features" in batch.schema.names:
            features = array("features")
        else:
            features = _sparse(values("feature_values"), values("feature_columns"), offsets("feature_values"), width)
        return cls(
            offsets("neighbors"),
            values("neighbors"),
            values("weights") if "weights" in batch.schema.names else None,
            features,
            array("label"),
            array("roles"),
            array("graph") if "graph" in batch.schema.names else None,
        )


def _sparse(values: np.ndarray, columns: np.ndarray, offsets: np.ndarray, width: int) -> scipy.sparse.csr_array:
    # SciPy would copy the columns to match 64-bit offsets.
    offsets = offsets.astype(np.int32) if offsets[-1] < 2**31 else offsets
    return scipy.sparse.csr_array((values, columns, offsets), shape=(len(offsets) - 1, width))


def check_width(features: int) -> None:
    if features > MAX_FEATURES:
        raise InputError(
            f"There are {features:,} features, over the limit of {MAX_FEATURES:,}. Hash them into fewer columns, "
            "or drop the empty ones."
        )


def is_labelled(labels: np.ndarray) -> np.ndarray:
    """A row of labels may have gaps."""
    known = ~np.isnan(labels) if labels.dtype.kind == "f" else labels != UNLABELLED
    return known.any(1) if labels.ndim == 2 else known


def class_sizes(labels: np.ndarray, classes: int) -> np.ndarray:
    """None of ``labels`` is missing. Of several regression targets, each counts where it is known."""
    if labels.ndim == 2:
        return (~np.isnan(labels) if labels.dtype.kind == "f" else labels > 0).sum(0)
    return np.bincount(labels, minlength=classes) if classes else np.zeros(0, np.int64)


def no_labels(like: np.ndarray, count: int) -> np.ndarray:
    return np.full((count, *like.shape[1:]), np.nan if like.dtype.kind == "f" else UNLABELLED, like.dtype)


def at_first_nodes(labels: np.ndarray, members: np.ndarray) -> np.ndarray:
    """From a label for each graph, one for each node: a graph's first node has it, and the others none."""
    spread = no_labels(labels, len(members))
    spread[np.unique(members, return_index=True)[1]] = labels
    return spread


def offsets_of(counts: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def index_among_equals(ascending: np.ndarray) -> np.ndarray:
    """For each value, how many equal ones come before it."""
    return np.arange(len(ascending)) - np.searchsorted(ascending, ascending)


def distinct(values: np.ndarray) -> np.ndarray:
    """Asked for counts, NumPy sorts. Otherwise it hashes, which for millions of values takes many times as long."""
    return np.unique(values, return_counts=True)[0]


def checksum(batch: pa.RecordBatch) -> str:
    """A hash of the values in ``batch``. The compiled kernels trust their indices, so these are checked on reading."""
    digest = xxhash.xxh3_64()
    for column in batch.columns if len(batch) else ():
        column.validate(full=pa.types.is_large_string(column.type))
        if pa.types.is_large_string(column.type):
            ends = np.frombuffer(column.buffers()[1], np.int64)[column.offset :][: len(column) + 1]
            digest.update(np.diff(ends).data)
            digest.update(column.buffers()[2][ends[0] : ends[-1]])
            continue
        if pa.types.is_large_list(column.type):
            digest.update(column.offsets.to_numpy())
        digest.update((column.values if pa.types.is_nested(column.type) else column).to_numpy())
    return digest.hexdigest()


def _lists(offsets: np.ndarray, values: np.ndarray, dtype: type) -> pa.Array:
    return pa.LargeListArray.from_arrays(offsets.astype(np.int64, copy=False), values.astype(dtype, copy=False))


def as_rows(matrix: np.ndarray, dtype: type) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(matrix.astype(dtype, copy=False).reshape(-1), matrix.shape[1])


def from_rows(column: pa.Array) -> np.ndarray:
    """The matrix that ``as_rows`` was given; or a vector, of a column that is not nested."""
    if not pa.types.is_nested(column.type):
        return column.to_numpy()
    return column.flatten().to_numpy().reshape(-1, column.type.list_size)
