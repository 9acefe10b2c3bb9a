"""The edge table: the rows of an edge list with their own columns. Unlike the adjacency, it keeps repeats apart."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dist_dignn.graph.block import BLOCK_ELEMENTS, as_rows, from_rows
from dist_dignn.graph.info import EdgeInfo

MAX_CATEGORIES = 64
"""Edge features are dense, so of a column's categories only so many, the commonest, get one."""


@dataclass(frozen=True, eq=False)
class EdgeRows:
    sources: np.ndarray
    targets: np.ndarray
    """Both int32, as they were given, also in an undirected graph."""
    features: np.ndarray
    """float32, (rows, features)."""
    weights: np.ndarray | None = None
    labels: np.ndarray | None = None
    """As in a ``NodeBlock``."""
    times: np.ndarray | None = None
    """float64."""
    roles: np.ndarray | None = None
    """int8, if the user has split them."""
    relations: np.ndarray | None = None
    """int16, in a graph that has several."""

    @classmethod
    def plain(cls, sources: np.ndarray, targets: np.ndarray, weights: np.ndarray | None = None) -> "EdgeRows":
        ends = (np.ascontiguousarray(end, np.int32) for end in (sources, targets))
        return cls(*ends, np.empty((len(sources), 0), np.float32), weights)  # type: ignore[call-arg]

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, rows: slice | np.ndarray) -> "EdgeRows":
        return EdgeRows(**{name: values[rows] for name, values in self.columns()})

    def columns(self) -> Iterator[tuple[str, np.ndarray]]:
        return ((name, values) for name, values in vars(self).items() if values is not None)

    @classmethod
    def join(cls, pieces: Iterable["EdgeRows"]) -> "EdgeRows":
        pieces = list(pieces)
        return cls(**{name: np.concatenate([getattr(p, name) for p in pieces]) for name, _ in pieces[0].columns()})

    def to_arrow(self) -> Iterator[pa.RecordBatch]:
        step = max(1, BLOCK_ELEMENTS // (2 + self.features.shape[1]))
        for first in range(0, max(len(self), 1), step):
            yield pa.record_batch(
                {
                    name: as_rows(values, values.dtype.type) if values.ndim == 2 else pa.array(values)
                    for name, values in self[first : first + step].columns()
                    if values.shape[1:] != (0,)
                }
            )

    @classmethod
    def from_arrow(cls, batch: pa.RecordBatch) -> "EdgeRows":
        columns = {name: from_rows(batch[name]) for name in batch.schema.names}
        return cls(**{"features": np.empty((len(batch), 0), np.float32)} | columns)


@dataclass(frozen=True, eq=False)
class EdgeData:
    """An edge table on its way into a store."""

    info: EdgeInfo
    rows: EdgeRows
    columns: pa.Table
    """The features as they were given, for a model to encode in its own way."""


def commonest(sizes: np.ndarray) -> np.ndarray:
    """The categories that get a feature, in their order."""
    return np.sort(np.argsort(-sizes, kind="stable")[:MAX_CATEGORIES])
