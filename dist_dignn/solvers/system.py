"""The linear system behind the implicit layer, as solvers see it. All that is distributed stays in here."""

from functools import cached_property

import torch
from torch import Tensor

from dist_dignn.parallel import LocalGraph


class DiffusionSystem:
    """``M = diag(mass + d) − W``, with ``mass = μχ`` and ``d_i = Σ_j W_ij``.

    ``rate`` is ``ρ = max_i d_i / (mass_i + d_i)`` over all workers, and ``gap`` is ``1 − ρ``; NaN if an entry is.
    """

    def __init__(self, graph: LocalGraph, weight: Tensor | None, mass: Tensor) -> None:
        self.graph, self.weight = graph, weight
        counts = graph.csr.offsets.diff
        outflow = counts().to(mass.dtype) if weight is None else graph.kernels.row_sums(graph.csr, weight)
        # A row with neither mass nor edges has no equation. Unit mass makes it keep its input.
        self.mass = torch.where(mass + outflow < torch.finfo(mass.dtype).tiny, 1, mass)
        self.diagonal = self.mass + outflow
        self._inverse_diagonal = 1 / self.diagonal

        gaps = self.mass.double() / (self.mass.double() + outflow.double())
        # A minimum across workers does not carry NaN reliably, so NaN travels as −1.
        gap = float(graph.halo.group.min(torch.cat([gaps.nan_to_num(-1), gaps.new_ones(1)]).min()))
        self.gap = gap if gap >= 0 else float("nan")
        self.rate = 1 - self.gap

    @property
    def symmetric(self) -> bool:
        return self.graph.symmetric

    def adjoint(self) -> "DiffusionSystem":
        return self if self.symmetric else _TransposedSystem(self)

    def precondition(self, x: Tensor) -> Tensor:
        """``x / diagonal``. Of the right-hand side, this is the first iterate: its relative error is at most ρ."""
        return x * self._inverse_diagonal[:, None]

    def apply(self, z: Tensor) -> Tensor:
        """``M z``."""
        return self._neighbors(z).neg_().addcmul_(self.diagonal[:, None], z)

    def dots(self, a: Tensor, b: Tensor) -> Tensor:
        """For each channel, ``Σ_i a_i b_i`` over the whole graph, in float64."""
        return self.graph.halo.group.sum(self.graph.kernels.column_sums(a, b)[1])

    def iterate(self, z: Tensor) -> Tensor:
        """A copy of ``z`` for ``sweep`` to work on; ``value`` reads it."""
        return self.graph.halo.with_room(z)

    def value(self, iterate: Tensor) -> Tensor:
        return iterate[: self.graph.csr.rows]

    def sweep(self, z: Tensor, start: Tensor, out: Tensor, omega: float = 1.0) -> None:
        """Move the iterate ``out`` by the fraction ``omega`` to ``start + W z / diagonal``."""
        graph = self.graph
        graph.halo.fill(z)
        graph.kernels.sweep(graph.csr, self.weight, z, start, self._inverse_diagonal, omega, self.value(out))

    def _neighbors(self, z: Tensor) -> Tensor:
        return self.graph.kernels.aggregate(self.graph.csr, self.weight, self.graph.halo.extend(z))


class _TransposedSystem(DiffusionSystem):
    """``Mᵀ`` of a directed graph: sums are formed beside the edges and sent home, so iterates need no halo."""

    def __init__(self, original: DiffusionSystem) -> None:
        vars(self).update(vars(original))

    def iterate(self, z: Tensor) -> Tensor:
        return z.clone()

    def sweep(self, z: Tensor, start: Tensor, out: Tensor, omega: float = 1.0) -> None:
        out.lerp_(self.precondition(self._neighbors(z)).add_(start), omega)

    @cached_property
    def _transposed_weight(self) -> Tensor | None:
        return None if self.weight is None else self.weight.index_select(0, self.graph.csr.transpose[1])

    def _neighbors(self, z: Tensor) -> Tensor:
        graph = self.graph
        return graph.halo.send_home(graph.kernels.aggregate(graph.csr.transpose[0], self._transposed_weight, z))
