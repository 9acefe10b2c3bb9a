"""The linear system behind the implicit layer, as solvers see it. All that is distributed stays in here."""

import copy
import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from dist_dignn.distributed import Group, Halo, LocalGraph
from dist_dignn.distributed.deltas import DeltaStream
from dist_dignn.kernels.indexing import add_rows

SMALL_GAP = 0.05
"""Above it, a tolerance that float32 misses is too tight for a result in float32 anyway."""


def _outflow(graph: LocalGraph, weight: Tensor | None, dtype: torch.dtype) -> Tensor:
    return graph.csr.offsets.diff().to(dtype) if weight is None else graph.kernels.row_sums(graph.csr, weight)


@torch.no_grad()
def spectral_gaps(graph: LocalGraph, weight: Tensor | None, chi: Tensor, mus: Tensor) -> list[float]:
    """Return ``min_i μχ_i / (μχ_i + d_i)`` over all workers, for each μ, in one read. It is NaN if any term is."""
    group = graph.halo.group
    shares = graph.kernels.mass_shares(chi, _outflow(graph, weight, chi.dtype))
    read_mus = group.readback.later(mus)
    (least,) = group.readback.now(group.min(shares.min()))
    # A minimum across workers does not carry NaN reliably, so NaN travels as −1.
    least = math.nan if least < 0 else least
    return [mu * least / (mu * least + (1 - least)) for mu in read_mus()]


class DiffusionSystem:
    """The matrix ``M = diag(mass + d) − W``, with ``mass = μχ`` and ``d_i = Σ_j W_ij``.

    The methods take and return this worker's rows, (owned, channels), unless they say otherwise.

    Args:
        graph: The pattern of W, and its halo.
        weight: W, (entries,). ``None`` means all ones.
        mass: μχ, (owned,).
        gap: The result of ``spectral_gaps``, if it is known already.

    Attributes:
        diagonal: ``mass + d``, (owned,).
        rate: ``ρ = 1 − gap``, a bound on the factor by which a Jacobi sweep shrinks the error.
    """

    def __init__(self, graph: LocalGraph, weight: Tensor | None, mass: Tensor, gap: float | None = None) -> None:
        self.graph = graph
        self.weight = weight
        outflow = _outflow(graph, weight, mass.dtype)
        self.mass, self.diagonal, self._inverse_diagonal = graph.kernels.diagonals(mass, outflow)
        self.gap = spectral_gaps(graph, weight, mass, mass.new_ones(1))[0] if gap is None else gap
        self.rate = 1 - self.gap
        self.factors: Any = None
        """The factorization, which a direct solver keeps for the adjoint solve."""
        self.whole: DiffusionSystem | None = None
        """The result of ``gather``, which is kept for the adjoint solve."""
        self.sharing = Group()
        """The workers that solve this same system for other channels."""
        self._deltas: DeltaStream | None = None
        self._outbox: Tensor | None = None

    @property
    def symmetric(self) -> bool:
        return self.graph.symmetric

    def precise_to(self, tol: float) -> "DiffusionSystem":
        """Return this system, in float64 if float32 could not reach ``tol``. The rounding error is about ε / gap."""
        if self.mass.dtype == torch.float64 or not self.gap < min(SMALL_GAP, 2 * torch.finfo(torch.float32).eps / tol):
            return self
        weight = None if self.weight is None else self.weight.double()
        return DiffusionSystem(self.graph, weight, self.mass.double(), self.gap)

    def tighten(self, steps: int) -> None:
        """Lower ``rate`` towards the spectral radius of ``P = W / diagonal``, which is at most ``max (P v / v)``.

        That holds for any positive v (Collatz and Wielandt). With v = 1, one row of little mass decides the bound, so v
        is first improved by power iteration with ``I + P``.

        Args:
            steps: The number of power iterations.
        """
        v = self.mass.new_ones(len(self.mass), 1, dtype=torch.float64)
        weight = None if self.weight is None else self.weight.double()
        inverse = 1 / self.diagonal.double()[:, None]
        for _ in range(steps):
            image = inverse * self.graph.kernels.aggregate(self.graph.csr, weight, self.graph.halo.extend(v))
            gaps = 1 - image / v
            v = v + image
        least = self.graph.halo.group.min(torch.cat([gaps, gaps.new_ones(1, 1)]).min())
        self.gap = max(self.gap, float(least))
        self.rate = 1 - self.gap

    def adjoint(self) -> "DiffusionSystem":
        """Return the system of ``Mᵀ``, which the backward pass solves."""
        adjoint = copy.copy(self) if self.symmetric else _TransposedSystem(self)
        adjoint._deltas = None
        adjoint.whole = self.whole and self.whole.adjoint()
        return adjoint

    def gather(self) -> "DiffusionSystem":
        """Return the system of all workers' rows, for a solve that is divided by channels."""
        if self.whole is None:
            layout = self.graph.layout
            assert layout is not None
            csr = layout.whole_csr
            weight = layout.of_all_entries(self.weight)
            mass = layout.of_all_nodes(self.mass)
            graph = replace(self.graph, csr=csr, weight=weight, halo=Halo.empty(csr.rows), layout=None)
            self.whole = DiffusionSystem(graph, weight, mass, self.gap)
            self.whole.sharing = self.graph.halo.group
        return self.whole

    def slowed(self, rate: float) -> float:
        """Return the convergence rate that a solver's ``rate`` becomes when the halo exchange is compressed."""
        codec = self.graph.halo.codec
        return rate + codec.loss * (1 - rate) if codec else rate

    def precondition(self, x: Tensor) -> Tensor:
        """Return ``x / diagonal``. For the right-hand side, this is the first iterate, with an error of at most ρ."""
        return x * self._inverse_diagonal[:, None]

    def apply(self, z: Tensor) -> Tensor:
        """Return ``M z``."""
        return self._neighbors(z).neg_().addcmul_(self.diagonal[:, None], z)

    def dots(self, a: Tensor, b: Tensor) -> Tensor:
        """Return ``Σ_i a_i b_i`` over the whole graph, of shape (channels,), in float64."""
        return self.graph.halo.group.sum(self.graph.kernels.column_sums(a, b)[1])

    def iterate(self, z: Tensor) -> Tensor:
        """Return a copy of ``z`` for ``relax`` to work on, with room for the halo. ``finish`` converts it back."""
        return self.graph.halo.with_room(z)

    def finish(self, iterate: Tensor) -> Tensor:
        """Return the owned rows of the last iterate, and free the buffers of the sweeps."""
        self._outbox = None
        vars(self).pop("_remote_weight", None)
        return iterate[: self.graph.csr.rows]

    def relax(self, z: Tensor, start: Tensor, out: Tensor, omega: float = 1.0) -> None:
        """Run one sweep in place: ``out ← (1 − ω) out + ω (start + W z / diagonal)``.

        Args:
            z: The current iterate, made by ``iterate``. Its halo is updated.
            start: ``precondition(rhs)``, (owned, channels).
            out: Another buffer made by ``iterate``, which receives the next iterate.
            omega: The relaxation factor ω. At 1, this is a Jacobi sweep.
        """
        graph = self.graph
        halo = self.graph.halo
        out = out[: self.graph.csr.rows]
        if self._outbox is None:
            self._outbox = z.new_empty(len(halo.send_rows), z.shape[1])
        if halo.codec is None:
            halo.fill(z, self._outbox)
            graph.kernels.relax(graph.csr, self.weight, z, start, self._inverse_diagonal, omega, out)
            return
        # Sweep with the halo as it was while its change is on the way, and then add what the change brings.
        self._deltas = self._deltas or halo.deltas(z)
        self._deltas.send(torch.index_select(z, 0, halo.send_rows, out=self._outbox))
        z[halo.owned :] = self._deltas.known
        graph.kernels.relax(graph.csr, self.weight, z, start, self._inverse_diagonal, omega, out)
        change = self._deltas.receive()
        scale = omega * self._inverse_diagonal
        graph.kernels.relax(graph.csr.remote[0], self._remote_weight, change, out, scale, 1.0, out)

    def extend(self, z: Tensor) -> Tensor:
        """Return the solution ``z`` with its halo appended, (owned + halo, channels)."""
        halo = self.graph.halo
        deltas = self._deltas
        self._deltas = None
        if deltas is None:
            return halo.extend(z)
        deltas.send(z.index_select(0, halo.send_rows))
        deltas.receive()
        return torch.cat([z, deltas.known])

    @cached_property
    def _remote_weight(self) -> Tensor | None:
        return None if self.weight is None else self.graph.kernels.take(self.weight, self.graph.csr.remote[1])

    def _neighbors(self, z: Tensor) -> Tensor:
        return self.graph.kernels.aggregate(self.graph.csr, self.weight, self.graph.halo.extend(z))


class _TransposedSystem(DiffusionSystem):
    """``Mᵀ`` of a directed graph: sums are formed beside the edges and sent to the owners, so iterates need no halo."""

    def __init__(self, original: DiffusionSystem) -> None:
        vars(self).update(vars(original))

    def iterate(self, z: Tensor) -> Tensor:
        return z.clone()

    def relax(self, z: Tensor, start: Tensor, out: Tensor, omega: float = 1.0) -> None:
        halo = self.graph.halo
        sums = self._sums(z)
        if halo.codec is None:
            own = halo.reduce_to_owners(sums)
        else:
            self._deltas = self._deltas or halo.deltas(z, to_owners=True)
            self._deltas.send(sums[halo.owned :])
            self._deltas.receive()
            own = add_rows(sums[: halo.owned], halo.send_rows, self._deltas.known)
        out.lerp_(own.mul_(self._inverse_diagonal[:, None]).add_(start), omega)

    @cached_property
    def _transposed_weight(self) -> Tensor | None:
        return None if self.weight is None else self.graph.kernels.take(self.weight, self.graph.csr.transpose[1])

    def _neighbors(self, z: Tensor) -> Tensor:
        return self.graph.halo.reduce_to_owners(self._sums(z))

    def _sums(self, z: Tensor) -> Tensor:
        return self.graph.kernels.aggregate(self.graph.csr.transpose[0], self._transposed_weight, z)
