"""The edge of a region that is solved for within a request, while all other nodes keep their stored values.

One pass over the whole graph records a table for each mixing. A pass over a region makes the same calls in the same
order, and so finds each table again.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from dist_dignn.distributed.graph import Boundary, LocalGraph, Table
from dist_dignn.spill import spilled


@dataclass(eq=False)
class Recording:
    """A pass over the whole graph. Its ``tables`` are mapped from temporary files."""

    tables: list[np.ndarray] = field(default_factory=list)

    def total(self, x: Tensor) -> Tensor:
        """The sum of all nodes' rows."""
        total = x.sum(0)
        self.keep(x)
        self.keep(total)
        return total

    def keep(self, x: Tensor) -> None:
        self.tables.append(spilled(x.detach().clone().numpy()))


@dataclass(frozen=True, eq=False)
class Stored:
    """One table, as a region reads it. A new node has zeros."""

    table: np.ndarray
    replay: "Replay"

    def of_nodes(self, nodes: np.ndarray) -> Tensor:
        rows = self.table.take(nodes, 0, mode="clip")
        rows[nodes >= len(self.table)] = 0
        return torch.from_numpy(rows)

    def inside(self) -> Tensor:
        return self.of_nodes(self.replay.nodes)

    def read(self) -> Tensor:
        """The region's own rows, and then those outside."""
        return self.of_nodes(self.replay.columns)

    def write(self, x: Tensor) -> None:
        self.replay.written.append((self, x.clone()))


@dataclass(eq=False)
class Replay:
    """A pass over a region.

    Attributes:
        nodes: The region's.
        columns: Those, and then the nodes outside that send to them.
        added: (nodes, columns), what the request has added to the region's rows of A.
        written: Each table of the network, with the region's new values.
    """

    tables: Iterator[np.ndarray]
    nodes: np.ndarray
    columns: np.ndarray
    added: scipy.sparse.csr_array
    written: list[tuple[Stored, Tensor]] = field(default_factory=list)

    def total(self, x: Tensor) -> Tensor:
        """The stored sum, with the region's rows replaced."""
        moved = (x - self.stored().inside()).sum(0)
        return moved + torch.from_numpy(np.array(next(self.tables)))

    def stored(self) -> Stored:
        return Stored(next(self.tables), self)


@dataclass(frozen=True, eq=False)
class _Recorded:
    """A visit to a table that is being recorded. No node lies outside."""

    recording: Recording
    like: Tensor

    def read(self) -> Tensor:
        return self.like

    def write(self, x: Tensor) -> None:
        self.recording.keep(x)


@dataclass(frozen=True, eq=False)
class Frontier(Boundary):
    """The edges that enter a region. While the whole graph is recorded, there are none."""

    tape: Recording | Replay

    def visit(self, like: Tensor) -> Table:
        return self.tape.stored() if isinstance(self.tape, Replay) else _Recorded(self.tape, like)

    def extend(self, x: Tensor) -> Tensor:
        visit = self.visit(x)
        visit.write(x)
        if isinstance(visit, _Recorded):
            return x
        rows = visit.read()
        rows[: len(x)] = x
        return rows


def tape_of(graph: LocalGraph) -> Recording | Replay | None:
    return graph.boundary.tape if isinstance(graph.boundary, Frontier) else None


def rows_of_adjacency(graph: LocalGraph) -> scipy.sparse.csr_array:
    """(nodes, columns) in float64: a region's rows of A, with the edges that enter it."""
    cut = graph.boundary
    assert cut is not None

    def matrix(side: LocalGraph) -> scipy.sparse.csr_array:
        values = np.ones(side.csr.entries) if side.weight is None else side.weight.double().numpy()
        parts = values, side.csr.columns.numpy(), side.csr.offsets.numpy()
        return scipy.sparse.csr_array(parts, (side.csr.rows, cut.csr.width))

    return matrix(graph) + matrix(cut)
