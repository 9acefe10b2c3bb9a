"""Examples, which are kept apart from the graph, and a model's answers for them. Every task has these two."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from dist_dignn.graph.block import as_rows, from_rows


@dataclass(frozen=True, eq=False)
class Examples:
    """What a model is asked about: nodes, pairs of nodes, or whole graphs.

    Attributes:
        nodes: (examples, 1) or (examples, 2), by their numbers in the store. A whole graph is named by its first node.
        labels: (examples,) or (examples, outputs), as in a ``NodeBlock``.
        roles: (examples,) int8, the set of the split that each is in: ``TRAIN``, ``VAL``, ``TEST`` or ``UNUSED``.
            A store has a column for each split.
        times: (examples,) float64. A forecast may see only the rows up to its time.
    """

    nodes: np.ndarray
    labels: np.ndarray | None = None
    roles: np.ndarray | None = None
    times: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(**{name: values[rows] for name, values in self.columns()})

    def columns(self) -> Iterator[tuple[str, np.ndarray]]:
        """Those that there are, with their names."""
        return ((name, values) for name, values in vars(self).items() if values is not None)

    def to_arrow(self) -> pa.RecordBatch:
        columns = {name: as_rows(v, v.dtype.type) if v.ndim == 2 else v for name, v in self.columns()}
        return pa.record_batch(columns)

    @classmethod
    def from_arrow(cls, table: pa.Table) -> Self:
        return cls(**{name: from_rows(table[name].combine_chunks()) for name in table.column_names})


@dataclass(frozen=True, eq=False, kw_only=True)
class Answers(Examples):
    """Examples with what a model says of them.

    Attributes:
        order: (examples,) int64. The answers of all workers are listed in its order.
        values: (examples, outputs) float64, probabilities or regression targets.
        scored_values: The same on the graph that the example's own set may see, if that lacks some edges.
        embeddings: (examples, width) float32.
        ranks: (examples,), from 1, in a list of the best targets of a source.
        popular: (examples,) int8, 1 where that is the popular list.
    """

    order: np.ndarray
    values: np.ndarray
    scored_values: np.ndarray | None = None
    embeddings: np.ndarray | None = None
    ranks: np.ndarray | None = None
    popular: np.ndarray | None = None

    @property
    def scored(self) -> np.ndarray:
        """What scores and curves are made from."""
        return self.values if self.scored_values is None else self.scored_values
