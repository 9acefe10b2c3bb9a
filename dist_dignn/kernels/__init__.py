"""The passes over the edges that carry the cost, behind one interface. A backend is a module."""

import os
import warnings
from functools import cache
from importlib import import_module
from typing import Protocol, cast

import torch
from torch import Tensor

from dist_dignn.errors import InputError, SlowBackendWarning, first_line, suggest
from dist_dignn.kernels.csr import Csr

BACKENDS = ("auto", "numba", "triton", "torch", "torch_sparse")
RUNS_ON = {"numba": "cpu", "triton": "cuda"}
INSTALL = {
    "triton": "It needs `pip install triton`, a C compiler, Python.h (python3-dev) and a writable TRITON_CACHE_DIR.",
    "torch_sparse": "Run `pip install --no-build-isolation torch-sparse torch-scatter`, or use backend 'auto'.",
}


class Kernels(Protocol):
    """Entry ``e`` of a ``Csr`` joins row ``i`` to column ``j``. A ``weight`` of ``None`` means all ones.

    No kernel is differentiable, and none allocates a tensor of entries × channels.
    """

    def row_sums(self, csr: Csr, weight: Tensor) -> Tensor:
        """``Σ_j w_ij``."""

    def take(self, values: Tensor, places: Tensor, factor: Tensor | None = None) -> Tensor:
        """``values[places]``, times ``factor``. All three are vectors."""

    def aggregate(self, csr: Csr, weight: Tensor | None, x: Tensor) -> Tensor:
        """``Σ_j w_ij x_j``."""

    def relax(
        self, csr: Csr, weight: Tensor | None, z: Tensor, start: Tensor, scale: Tensor, omega: float, out: Tensor
    ) -> None:
        """``out_i ← (1 − ω) out_i + ω (start_i + scale_i Σ_j w_ij z_j)``."""

    def measure_edges(self, csr: Csr, p: Tensor, q: Tensor, measures: Tensor) -> None:
        """Add ``s = p_i·p_j`` to ``measures[0]``, and ``r² = ‖q_i − q_j‖²`` to ``measures[1]``."""

    def edge_scores(self, measures: Tensor) -> Tensor:
        """``tanh|s| · tanh(1 / (r + ε))``. The measures are replaced by the *slopes* ``∂/∂s`` and ``(∂/∂r) / r``."""

    def score_gradients(self, csr: Csr, a: Tensor, b: Tensor, p: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
        """What each score sends to its row: ``Σ_j a_ij p_j`` and ``Σ_j b_ij (q_i − q_j)``.

        ``a`` and ``b`` are the slopes, times the gradient of the score.
        """

    def weight_gradients(self, csr: Csr, u: Tensor, z: Tensor, tied: bool) -> Tensor:
        """``u_i·(z_j − z_i)``; if ``tied``, its mean over both directions, ``(u_i − u_j)·(z_j − z_i) / 2``."""

    def tanh_flows(self, csr: Csr, weight: Tensor | None, h: Tensor) -> tuple[Tensor, Tensor]:
        """``Σ_j w_ij t_ij`` and ``Σ_j w_ij t_ij²``, with ``t_ij = tanh(h_i − h_j)``."""

    def tanh_flow_gradients(
        self, csr: Csr, weight: Tensor | None, h: Tensor, g: Tensor, a: Tensor, b: Tensor
    ) -> Tensor:
        """``Σ_j w_ij (1 − t_ij²) (g_i − g_j + a_i t_ij + b_i)``. ``a`` and ``b`` may have one row for all."""

    def column_sums(self, a: Tensor, b: Tensor) -> Tensor:
        """``Σ_i a_i`` and ``Σ_i a_i b_i`` for each channel, of shape (2, channels).

        They are float64, so that how the rows are shared among workers does not show in float32.
        """

    def dropout(self, x: Tensor, row_keys: Tensor, rate: float, affine: Tensor | None = None) -> Tensor:
        """Zero element (i, c) where ``counter_rng.bits(row_keys[i], c)`` falls under ``rate``; scale up the rest.

        With ``affine``, the elements are those of ``affine[0] + affine[1] · x``.
        """

    def sparse_dropout(self, csr: Csr, values: Tensor, row_keys: Tensor, rate: float) -> Tensor:
        """``dropout`` on the stored entries of a sparse matrix."""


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
