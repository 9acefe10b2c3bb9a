"""The interface of the passes over the edges, which take most of the time. Each backend is a module."""

import os
import warnings
from functools import cache
from importlib import import_module
from typing import Protocol, cast

import torch
from torch import Tensor

from dist_dignn.errors import InputError, SlowBackendWarning, first_line, suggest
from dist_dignn.kernels.counter_rng import Mask, RowKeys
from dist_dignn.kernels.csr import Csr

BACKENDS = ("auto", "numba", "triton", "torch", "torch_sparse")
RUNS_ON = {"numba": "cpu", "triton": "cuda"}
INSTALL = {
    "triton": "It needs `pip install triton`, a C compiler, Python.h (python3-dev) and a writable TRITON_CACHE_DIR.",
    "torch_sparse": "Run `pip install --no-build-isolation torch-sparse torch-scatter`, or use backend 'auto'.",
}


class Kernels(Protocol):
    """The operations that a backend provides.

    Entry ``e`` of a ``Csr`` joins row ``i`` to column ``j``. In the shapes below, *rows*, *width* and *entries* are
    those of the ``csr``. A ``weight`` has the shape (entries,), and ``None`` means all ones. No kernel is
    differentiable, and none allocates a tensor of entries × channels.
    """

    def row_sums(self, csr: Csr, weight: Tensor) -> Tensor:
        """Return ``Σ_j w_ij``, of shape (rows,)."""

    def take(self, values: Tensor, indices: Tensor, factor: Tensor | None = None) -> Tensor:
        """Gather ``values[indices] · factor``.

        Args:
            values: A vector.
            indices: (count,).
            factor: (count,), or ``None`` for all ones.

        Returns:
            (count,).
        """

    def aggregate(self, csr: Csr, weight: Tensor | None, x: Tensor) -> Tensor:
        """Compute the sparse product ``Σ_j w_ij x_j``.

        Args:
            x: (width, channels).

        Returns:
            (rows, channels).
        """

    def relax(
        self, csr: Csr, weight: Tensor | None, z: Tensor, start: Tensor, scale: Tensor, omega: float, out: Tensor
    ) -> None:
        """Run one sweep in place: ``out_i ← (1 − ω) out_i + ω (start_i + scale_i Σ_j w_ij z_j)``.

        Args:
            z: (width, channels), the current iterate.
            start: (rows, channels).
            scale: (rows,).
            omega: The relaxation factor ω.
            out: (rows, channels), which is read and overwritten.
        """

    def measure_edges(self, csr: Csr, p: Tensor, q: Tensor, measures: Tensor) -> None:
        """Accumulate ``s = p_i·p_j`` and ``r² = ‖q_i − q_j‖²`` for each entry.

        Args:
            p: (width, channels).
            q: (width, channels).
            measures: (2, entries). s is added to its first row, and r² to its second.
        """

    def edge_scores(self, measures: Tensor) -> Tensor:
        """Compute the scores ``tanh|s| · tanh(1 / (r + ε))``.

        Args:
            measures: (2, entries), from ``measure_edges``. They are overwritten with the *slopes* of the scores,
                ``∂/∂s`` and ``(∂/∂r) / r``.

        Returns:
            (entries,).
        """

    def score_gradients(self, csr: Csr, a: Tensor, b: Tensor, p: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
        """Compute the gradients that the scores send to their rows.

        Args:
            a: (entries,), the slope ``∂/∂s`` times the gradient of the score.
            b: (entries,), the slope ``(∂/∂r) / r`` times the gradient of the score.
            p: (width, channels).
            q: (width, channels).

        Returns:
            ``Σ_j a_ij p_j`` and ``Σ_j b_ij (q_i − q_j)``, each (rows, channels).
        """

    def weight_gradients(self, csr: Csr, u: Tensor, z: Tensor, tied: bool) -> Tensor:
        """Compute the gradient of each W_ij, which is ``u_i·(z_j − z_i)``.

        Args:
            u: The adjoint solution, (rows, channels), or (width, channels) if ``tied``.
            z: The solution, (width, channels).
            tied: Whether to take the mean over both directions instead, ``(u_i − u_j)·(z_j − z_i) / 2``.

        Returns:
            (entries,).
        """

    def tanh_flows(self, csr: Csr, weight: Tensor | None, h: Tensor) -> tuple[Tensor, Tensor]:
        """Sum GIND's flows ``t_ij = tanh(h_i − h_j)`` over each row.

        Args:
            h: (width, channels).

        Returns:
            ``Σ_j w_ij t_ij`` and ``Σ_j w_ij t_ij²``, each (rows, channels).
        """

    def tanh_flow_gradients(
        self, csr: Csr, weight: Tensor | None, h: Tensor, g: Tensor, a: Tensor, b: Tensor
    ) -> Tensor:
        """Compute ``Σ_j w_ij (1 − t_ij²) (g_i − g_j + a_i t_ij + b_i)``, the backward pass of ``tanh_flows``.

        Args:
            h: (width, channels).
            g: (width, channels).
            a: (rows, channels), or (1, channels) for all rows.
            b: The same shape as ``a``.

        Returns:
            (rows, channels).
        """

    def column_sums(self, a: Tensor, b: Tensor) -> Tensor:
        """Compute ``Σ_i a_i`` and ``Σ_i a_i b_i`` for each channel.

        Args:
            a: (rows, channels).
            b: (rows, channels).

        Returns:
            (2, channels). The sums are float64, so that the partition does not change their value in float32.
        """

    def dropout(self, x: Tensor, row_keys: RowKeys, rate: float, affine: Tensor | None = None) -> Tensor:
        """Zero element (i, c) where ``counter_rng.bits(key_i, c)`` falls under ``rate``, and scale up the rest.

        Args:
            x: (rows, channels).
            row_keys: The key of each row's random stream.
            rate: The probability that an element is zeroed.
            affine: (2, channels). If it is given, dropout is applied to ``affine[0] + affine[1] · x``.

        Returns:
            (rows, channels).
        """

    def sparse_dropout(self, csr: Csr, values: Tensor, row_keys: RowKeys, rate: float) -> Tensor:
        """Apply ``dropout`` to the ``values`` of a sparse matrix. They and the result have the shape (entries,)."""

    def choose_rows(self, row_keys: RowKeys, share: float) -> Tensor:
        """Tell for each row whether ``counter_rng.bits(key_i, 0)`` falls under ``share``, as booleans, (rows,)."""

    def moments(self, x: Tensor) -> Tensor:
        """Compute ``Σ_i x_i``, ``Σ_i x_i²`` and the number of rows of x, (rows, channels), as (3, channels) float64."""

    def normalize(self, x: Tensor, sums: Tensor, weight: Tensor, bias: Tensor, mask: Mask | None) -> Tensor:
        """Compute BatchNorm's ``weight ⊙ (x − mean) / √(variance + ε) + bias``, and apply the ``mask``, if any.

        Args:
            x: (rows, channels).
            sums: (3, channels), the ``moments`` of all workers.
            weight: (channels,).
            bias: (channels,).

        Returns:
            (rows, channels).
        """

    def norm_gradients(
        self,
        grad: Tensor,
        x: Tensor,
        sums: Tensor,
        weight: Tensor,
        own: Tensor,
        total: Tensor,
        counts: Tensor | None,
        out: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Run the backward pass of ``normalize`` without a mask.

        Args:
            grad: (rows, channels), the gradient of the result.
            own: (2, channels), this worker's ``column_sums(grad, x)``.
            total: (2, channels), the sum of those over all workers.
            counts: (rows,), the number of nodes that each row stands for, or ``None`` for all ones.
            out: (rows, channels) and contiguous, which receives the gradient of x. It may be ``grad``.

        Returns:
            This worker's shares of the gradients of the weight and the bias, each (channels,).
        """

    def mass_shares(self, mass: Tensor, outflow: Tensor) -> Tensor:
        """Compute ``mass / (mass + outflow)`` of two vectors, (rows,). It is 1 where both vanish, and −1 for NaN.

        Returns:
            (rows + 1,), in float64. The last is 1, so that a worker without rows has a minimum too.
        """

    def diagonals(self, mass: Tensor, outflow: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the mass, the diagonal ``mass + outflow`` and its inverse. All five have the shape (rows,).

        A row with neither mass nor edges has no equation. It gets unit mass, which makes it keep its input.
        """

    def factorize(self, csr: Csr, terms: Csr, factors: Tensor, values: Tensor, weight: Tensor, inverse: Tensor) -> None:
        """Compute rows of a sparse factorization that do not depend on each other, in place.

        Args:
            csr: The rows.
            terms: A row for each entry of ``csr``. Its entry t is the product of ``values`` at three indices: its
                column, and ``factors[:, t]``.
            factors: (2, terms.entries).
            values: A vector. The two results may be parts of it that no term reads.
            weight: (entries,), which receives the sum of each entry's terms.
            inverse: (rows,), which receives ``1 / Σ_j w_ij``.
        """


def check_backend(backend: str) -> None:
    if backend not in BACKENDS:
        raise InputError(f"Unknown backend {backend!r}. {suggest(backend, BACKENDS)}")


@cache
def _triton_fault(device: torch.device) -> str | None:
    """Only a launch shows whether Triton has all that it needs."""
    try:
        ones = torch.ones(1, 1, device=device)
        import_module("dist_dignn.kernels.triton_backend").column_sums(ones, ones)
    except Exception as error:
        return f"Triton's kernels cannot run here ({first_line(error)}). {INSTALL['triton']}"
    return None


def select_kernels(backend: str, device: torch.device) -> Kernels:
    """Return the backend of this name, or for ``"auto"`` the fastest one that runs on ``device``."""
    check_backend(backend)
    if backend in ("auto", "triton") and device.type == "cuda":
        if (fault := _triton_fault(device)) and backend == "triton":
            raise InputError(f"{fault} Or use backend 'torch'.")
        if fault:
            warnings.warn(f"{fault} Until then, the slower backend 'torch' is used.", SlowBackendWarning, stacklevel=2)
        backend = "torch" if fault else "triton"
    elif backend == "auto":
        backend = "numba" if device.type == "cpu" else "torch"
    interpreted = backend == "triton" and os.environ.get("TRITON_INTERPRET") == "1"
    if backend in RUNS_ON and device.type != RUNS_ON[backend] and not interpreted:
        raise InputError(
            f"The {backend} backend runs on {RUNS_ON[backend]}, but the graph is on {device}. Use backend 'auto'."
        )
    try:
        return cast(Kernels, import_module(f"dist_dignn.kernels.{backend}_backend"))
    except (ImportError, OSError) as error:
        if backend not in INSTALL:
            raise
        raise InputError(f"The {backend} backend cannot be loaded ({first_line(error)}). {INSTALL[backend]}") from error


__all__ = ["BACKENDS", "Csr", "Kernels", "check_backend", "select_kernels"]
