"""One worker's rows of the adjacency matrix A."""

import math
from dataclasses import dataclass, field

from torch import Tensor

from dist_dignn.kernels import Csr, Kernels
from dist_dignn.parallel.halo import Halo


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
