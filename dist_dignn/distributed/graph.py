"""One worker's rows of the adjacency matrix A."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from dist_dignn.distributed.halo import Halo
from dist_dignn.distributed.history import History, Visit
from dist_dignn.distributed.layout import ChannelLayout
from dist_dignn.kernels import Csr, Kernels
from dist_dignn.kernels.transfer import upload


@dataclass(frozen=True, eq=False)
class LocalGraph:
    """Columns index the extended matrices of ``halo``. A graph in one process is the case of an empty halo."""

    csr: Csr
    weight: Tensor | None
    """A_ij for each entry; ``None`` means all ones."""
    degree: Tensor
    """D_i = Σ_j A_ij."""
    symmetric: bool
    """Whether A equals its transpose, weights included, over the whole graph."""
    halo: Halo
    kernels: Kernels
    mean_degree: float = field(default=math.inf, kw_only=True)
    """Over the whole graph, so that all workers choose the same solver by it."""
    layout: ChannelLayout | None = field(default=None, kw_only=True)
    """If a solve may be shared by channels."""
    boundary: "Boundary | None" = field(default=None, kw_only=True)
    """Of a batch of parts. ``degree`` counts its edges too."""
    edge_attr: Tensor | None = field(default=None, kw_only=True)
    """For each entry, the mean features of its rows of the edge table, and the logarithm of their number."""

    @property
    def tied(self) -> bool:
        """Whether W_ij and W_ji are one variable, so that only the mean of their gradients matters.

        Backward passes then gather where they would otherwise scatter, and need no transposed pattern.
        """
        return self.symmetric and not (self.weight is not None and self.weight.requires_grad)

    @property
    def edges(self) -> Csr:
        """Where to compute what is the same in both directions of an edge: if ``tied``, in one direction only."""
        return self.csr.half[0] if self.tied else self.csr

    def for_each_entry(self, values: Tensor, factor: Tensor | None = None) -> Tensor:
        """From a value for each of ``edges``; times a ``factor`` for each entry."""
        if self.tied:
            return self.kernels.take(values, self.csr.half[1], factor)
        return values if factor is None else values * factor

    def edge_attr_of(self, entries: np.ndarray) -> Tensor | None:
        return None if self.edge_attr is None else self.edge_attr[upload(torch.from_numpy(entries), self.degree.device)]

    def multiply(self, x: Tensor) -> Tensor:
        """This worker's rows of ``A x``."""
        return self.kernels.aggregate(self.csr, self.weight, self.halo.extend(x))

    def multiply_transposed(self, x: Tensor) -> Tensor:
        """This worker's rows of ``Aᵀ x``."""
        if self.symmetric:
            return self.multiply(x)
        csr, order = self.csr.transpose
        return self.halo.reduce_to_owners(
            self.kernels.aggregate(csr, None if self.weight is None else self.weight[order], x)
        )


@dataclass(frozen=True, eq=False)
class Boundary(LocalGraph):
    """The entries that lead out of a batch of parts. Columns index the batch's rows, and then the nodes outside."""

    history: History
    written: Tensor
    batch_halo: Halo
    outside: Tensor
    """The three are as in ``Visit``."""
    decay: float
    """What a step leaves of the earlier batches' sums."""
    _visits: list[Visit] = field(default_factory=list)
    _sums: list[Tensor] = field(default_factory=list)

    def rewind(self) -> None:
        """Call it before each pass."""
        self._visits.clear()
        self._sums.clear()

    def with_earlier(self, sums: Tensor) -> Tensor:
        """The sums of the pass's next BatchNorm, with those of the latest batches.

        A batch lies in a few places. Its own mean would take away what sets those apart from the rest of the graph.
        """
        self._sums.append(self.history.add(len(self._sums), sums, self.decay))
        return self._sums[-1]

    def visit(self, like: Tensor) -> Visit:
        """To the table of the pass's next mixing."""
        table = self.history.table(len(self._visits), like)
        self._visits.append(Visit(table, self.written, self.batch_halo, self.outside))
        return self._visits[-1]

    @torch.no_grad()
    def extend(self, x: Tensor) -> Tensor:
        """Store x, and return it with the stored rows of the nodes outside."""
        visit = self.visit(x)
        visit.write(x)
        return visit.read()
