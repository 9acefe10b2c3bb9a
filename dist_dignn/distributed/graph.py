"""One worker's rows of the adjacency matrix A."""

import math
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import numpy as np
import torch
from torch import Tensor

from dist_dignn.distributed.halo import Halo
from dist_dignn.distributed.history import History, Visit
from dist_dignn.distributed.layout import ChannelLayout
from dist_dignn.distributed.relations import Relations
from dist_dignn.kernels import Csr, Kernels
from dist_dignn.kernels.transfer import ON_HOST, upload


@dataclass(frozen=True, eq=False)
class LocalGraph:
    """One worker's rows of the adjacency matrix A, in which A_ij is the weight of the edge from j to i.

    ``csr`` has a row for each owned node, and its columns index the extended matrices of ``halo``. A graph in one
    process has an empty halo. The graph of one layer of a sampled batch has only the first rows.
    """

    csr: Csr
    weight: Tensor | None
    """A_ij, (entries,). ``None`` means all ones."""
    degree: Tensor
    """``D_i = Σ_j A_ij``, (owned,)."""
    symmetric: bool
    """Whether A equals its transpose, weights included, over the whole graph."""
    halo: Halo
    kernels: Kernels
    mean_degree: float = field(default=math.inf, kw_only=True)
    """It is that of the whole graph, so that all workers choose the same solver."""
    single_use: bool = field(default=False, kw_only=True)
    """Whether it is built for one call of a layer, so that nothing derived from its pattern is used again."""
    layout: ChannelLayout | None = field(default=None, kw_only=True)
    """It is set if the workers may divide a solve by channels instead of by rows."""
    boundary: "Boundary | None" = field(default=None, kw_only=True)
    """The edges that enter a Cluster-GCN batch or a request's region from outside. ``degree`` counts them too."""
    core: "Core | None" = field(default=None, kw_only=True)
    """If it is set, a solve gives only the core's rows."""
    edge_attr: Tensor | None = field(default=None, kw_only=True)
    """(entries, features + 1): the mean features of an edge's repeats, and the logarithm of their number."""
    relations: Relations | None = field(default=None, kw_only=True)
    """It is set in a graph that has relations."""

    @property
    def tied(self) -> bool:
        """Whether W_ij and W_ji are one variable, so that only the mean of their gradients matters.

        Backward passes then gather where they would otherwise scatter, and need no transposed pattern.
        """
        return self.symmetric and not (self.weight is not None and self.weight.requires_grad)

    @property
    def edges(self) -> Csr:
        """The pattern on which symmetric edge values are computed. If ``tied``, it has each edge only once."""
        return self.csr.half[0] if self.tied else self.csr

    def for_each_entry(self, values: Tensor, factor: Tensor | None = None) -> Tensor:
        """Spread values from the entries of ``edges`` to those of ``csr``.

        Args:
            values: (edges.entries,).
            factor: (entries,), which multiplies the result.

        Returns:
            (entries,).
        """
        if self.tied:
            return self.kernels.take(values, self.csr.half[1], factor)
        return values if factor is None else values * factor

    def neighbor_counts(self) -> Tensor:
        """Return the number of each row's entries, those of the boundary included."""
        counts = self.csr.offsets.diff()
        return counts if self.boundary is None else counts + self.boundary.csr.offsets.diff()

    def in_float64(self) -> Self:
        weight = None if self.weight is None else self.weight.double()
        return replace(self, weight=weight, layout=None, boundary=self.boundary and self.boundary.in_float64())

    def edge_attr_of(self, entries: np.ndarray) -> Tensor | None:
        """Return the rows of ``edge_attr`` at these ``entries``, or ``None`` if the edges have no features."""
        return None if self.edge_attr is None else self.edge_attr[upload(torch.from_numpy(entries), self.degree.device)]

    def relations_of(self, entries: np.ndarray, pattern: Csr) -> Relations | None:
        """Return the ``relations`` of a graph of these ``entries``, whose ``pattern`` is on the host."""
        return self.relations and Relations.of(self.relations.terms.take(entries), pattern, self.degree)

    def multiply(self, x: Tensor) -> Tensor:
        """Compute this worker's rows of ``A x``, without a gradient.

        Args:
            x: (owned, channels).

        Returns:
            (owned, channels).
        """
        return self.kernels.aggregate(self.csr, self.weight, self.halo.extend(x))

    def multiply_transposed(self, x: Tensor) -> Tensor:
        """Compute this worker's rows of ``Aᵀ x``, with the shapes of ``multiply``."""
        if self.symmetric:
            return self.multiply(x)
        csr, order = self.csr.transpose
        return self.halo.reduce_to_owners(
            self.kernels.aggregate(csr, None if self.weight is None else self.weight[order], x)
        )


@dataclass(frozen=True, eq=False)
class Core:
    """The first rows of a sampled graph, which are all that have edges. In a solve, the others keep their input.

    Attributes:
        graph: The edges among them.
        entries: (graph.csr.entries,), the index of each of those edges in the sampled graph.
        from_outside: (entries of the sampled graph,), whether each starts at a node that is not in the core.
    """

    graph: LocalGraph
    entries: Tensor
    from_outside: Tensor


class Table(Protocol):
    """One mixing's values of all nodes, as a batch or a region reaches them."""

    def read(self) -> Tensor:
        """Its own rows, and then those outside."""

    def write(self, x: Tensor) -> None: ...


@dataclass(frozen=True, eq=False)
class Boundary(LocalGraph):
    """The edges that enter from nodes which keep earlier values. Columns index the own rows, and then those nodes."""

    def rewind(self) -> None:
        """Start again at the first layer. Call it before each forward pass."""

    def with_earlier(self, sums: Tensor) -> Tensor:
        """The sums that the pass's next BatchNorm takes its statistics from, given those of the own rows."""
        return sums

    def visit(self, like: Tensor) -> Table:
        """Open the earlier values of the pass's next message-passing layer."""
        raise NotImplementedError

    @torch.no_grad()
    def extend(self, x: Tensor) -> Tensor:
        """Store x, and return it with the earlier values of the nodes outside appended."""
        visit = self.visit(x)
        visit.write(x)
        return visit.read()


@dataclass(frozen=True, eq=False)
class ClusterBoundary(Boundary):
    """The edges that enter a Cluster-GCN batch."""

    history: History = field(metadata=ON_HOST)
    written: Tensor = field(metadata=ON_HOST)
    batch_halo: Halo
    outside: Tensor = field(metadata=ON_HOST)
    """``written``, ``batch_halo`` and ``outside`` are as in ``Visit``."""
    decay: float
    """The factor by which each step multiplies the BatchNorm sums of the earlier batches."""
    _visits: list[Visit] = field(default_factory=list)
    _sums: list[Tensor] = field(default_factory=list)

    def rewind(self) -> None:
        self._visits.clear()
        self._sums.clear()

    def with_earlier(self, sums: Tensor) -> Tensor:
        """Add the decayed sums of the earlier batches to the ``sums`` of the pass's next BatchNorm.

        A batch covers only a few clusters. Subtracting its own mean would remove what distinguishes them from the rest
        of the graph.
        """
        self._sums.append(self.history.add(len(self._sums), sums, self.decay))
        return self._sums[-1]

    def visit(self, like: Tensor) -> Visit:
        table = self.history.table(len(self._visits), like)
        self._visits.append(Visit(table, self.written, self.batch_halo, self.outside))
        return self._visits[-1]
