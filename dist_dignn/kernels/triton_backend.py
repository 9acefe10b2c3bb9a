"""The GPU kernels: tensors in and out, around ``triton_programs``. None reads anything back from the GPU."""

from typing import Any
from weakref import WeakKeyDictionary

import torch
import triton
from torch import Tensor

from dist_dignn.kernels import counter_rng
from dist_dignn.kernels import triton_programs as programs
from dist_dignn.kernels.csr import Csr
from dist_dignn.kernels.torch_backend import edge_scores, take  # noqa: F401

WINDOW = programs.WINDOW.value
BLOCK = programs.BLOCK.value
MAX_LANES = 64
_WINDOW_ROWS: WeakKeyDictionary[Csr, Tensor] = WeakKeyDictionary()


def _launch(program: Any, grid: tuple[int, ...], first: Tensor, *arguments: Any) -> None:
    """Launch a program. The tensors that it writes to must be contiguous already."""
    if all(grid):
        with torch.cuda.device_of(first):  # Triton launches on the current device, wherever the tensors are.
            program[grid](*(a.detach().contiguous() if isinstance(a, Tensor) else a for a in (first, *arguments)))


def _over_entries(program: Any, csr: Csr, tiles: int, *arguments: Any) -> None:
    """Launch the programs of the windows, and then those of the rows."""
    if csr not in _WINDOW_ROWS:
        starts = torch.arange(0, csr.entries // WINDOW * WINDOW, WINDOW, device=csr.offsets.device)
        _WINDOW_ROWS[csr] = torch.searchsorted(csr.offsets, starts, right=True) - 1
    _launch(program, (csr.entries // WINDOW, tiles), csr.offsets, _WINDOW_ROWS[csr], csr.columns, *arguments)
    _launch(program, (csr.rows, tiles), csr.offsets, None, csr.columns, *arguments)


def _column_tiles(x: Tensor) -> tuple[int, int]:
    """How many programs share the channels, and how many each takes."""
    lanes = min(triton.next_power_of_2(x.shape[1]), MAX_LANES)
    return triton.cdiv(x.shape[1], lanes), lanes


def _sum(
    csr: Csr,
    weight: Tensor | None,
    x: Tensor,
    term: str = "neighbor",
    out: Tensor | None = None,
    update: tuple[Tensor | None, Tensor | None, float] = (None, None, 0.0),
    gradient: tuple[Tensor | None, Tensor | None, Tensor | None, int] = (None, None, None, 0),
) -> Tensor:
    tiles, lanes = _column_tiles(x)
    channels = x.shape[1]
    out = x.new_empty(csr.rows, channels) if out is None else out
    window_sums = x.new_empty(csr.entries // WINDOW, channels)
    arguments = weight, x.contiguous(), channels, window_sums, out, term, lanes, *update, *gradient
    _over_entries(programs.sum_entries, csr, tiles, *arguments)
    return out


def row_sums(csr: Csr, weight: Tensor) -> Tensor:
    return _sum(csr, weight, weight.new_ones(csr.width, 1))[:, 0]


def aggregate(csr: Csr, weight: Tensor | None, x: Tensor) -> Tensor:
    return _sum(csr, weight, x)


def relax(csr: Csr, weight: Tensor | None, z: Tensor, start: Tensor, scale: Tensor, omega: float, out: Tensor) -> None:
    result = _sum(csr, weight, z, out=out.contiguous(), update=(start, scale, 1.0 - omega))
    if result is not out:
        out.copy_(result)


def measure_edges(csr: Csr, p: Tensor, q: Tensor, measures: Tensor) -> None:
    _over_entries(programs.compare_ends, csr, 1, p, q, p.shape[1], *measures, False, _column_tiles(p)[1])


def score_gradients(csr: Csr, a: Tensor, b: Tensor, p: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
    return _sum(csr, a, p), _sum(csr, b, q, "difference")


def weight_gradients(csr: Csr, u: Tensor, z: Tensor, tied: bool) -> Tensor:
    out = z.new_empty(csr.entries)
    _over_entries(programs.compare_ends, csr, 1, u, z, z.shape[1], out, None, tied, _column_tiles(z)[1])
    return out


def tanh_flows(csr: Csr, weight: Tensor | None, h: Tensor) -> tuple[Tensor, Tensor]:
    return _sum(csr, weight, h, "tanh"), _sum(csr, weight, h, "tanh squared")


def tanh_flow_gradients(csr: Csr, weight: Tensor | None, h: Tensor, g: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return _sum(csr, weight, h, "tanh gradient", gradient=(g, a, b, h.shape[1] * (len(a) > 1)))


def column_sums(a: Tensor, b: Tensor) -> Tensor:
    tiles, lanes = _column_tiles(a)
    sums = a.new_empty(triton.cdiv(len(a), WINDOW), 2, a.shape[1], dtype=torch.float64)
    _launch(programs.column_sums, (len(sums), tiles), a, b, *a.shape, sums, lanes)
    return sums.sum(0)


def dropout(x: Tensor, row_keys: Tensor, rate: float, affine: Tensor | None = None) -> Tensor:
    tiles, lanes = _column_tiles(x)
    out = x.new_empty(x.shape)
    mask = (counter_rng.threshold(rate), 1 / (1 - rate))
    _launch(programs.dropout, (triton.cdiv(len(x), BLOCK), tiles), x, row_keys, affine, *x.shape, *mask, out, lanes)
    return out


def sparse_dropout(csr: Csr, values: Tensor, row_keys: Tensor, rate: float) -> Tensor:
    out = values.new_empty(values.shape)
    _over_entries(programs.sparse_dropout, csr, 1, values, row_keys, counter_rng.threshold(rate), 1 / (1 - rate), out)
    return out
