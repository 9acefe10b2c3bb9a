"""The GPU kernels: tensors in and out, around ``triton_programs``. None reads anything back from the GPU."""

from typing import Any
from weakref import WeakKeyDictionary

import torch
import triton
from torch import Tensor

from dist_dignn.kernels import counter_rng
from dist_dignn.kernels import triton_programs as programs
from dist_dignn.kernels.counter_rng import Mask, RowKeys
from dist_dignn.kernels.csr import Csr

WINDOW = programs.WINDOW.value
BLOCK = programs.BLOCK.value
SPAN = programs.SPAN.value
MAX_LANES = 64
_WINDOW_ROWS: WeakKeyDictionary[Csr, Tensor] = WeakKeyDictionary()


def _launch(program: Any, grid: tuple[int, ...], first: Tensor, *arguments: Any) -> None:
    """Launch a program. The tensors that it writes to must be contiguous already."""
    if all(grid):
        with torch.cuda.device_of(first):  # Triton launches on the current device, wherever the tensors are.
            program[grid](*(a.detach().contiguous() if isinstance(a, Tensor) else a for a in (first, *arguments)))


def _window_rows(csr: Csr) -> Tensor:
    """The row in which each window starts, (windows,). None is listed if no row is long enough to hold one."""
    if csr not in _WINDOW_ROWS:
        windows = 0 if csr.longest is not None and csr.longest < WINDOW else csr.entries // WINDOW
        starts = torch.arange(0, windows * WINDOW, WINDOW, device=csr.offsets.device)
        _WINDOW_ROWS[csr] = torch.searchsorted(csr.offsets, starts, right=True) - 1
    return _WINDOW_ROWS[csr]


def _over_entries(program: Any, csr: Csr, *arguments: Any) -> None:
    """Launch the programs of the windows and those of the rows together."""
    window_rows = _window_rows(csr)
    windows = len(window_rows)
    _launch(program, (windows + csr.rows,), csr.offsets, window_rows, windows, csr.columns, *arguments)


def _spans(length: int) -> tuple[int]:
    """The grid for a vector."""
    return (triton.cdiv(length, SPAN),)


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
    # A row's program adds up the sums of its windows, so those need a launch before it.
    window_rows = _window_rows(csr)
    _launch(programs.sum_entries, (len(window_rows), tiles), csr.offsets, window_rows, csr.columns, *arguments)
    _launch(programs.sum_entries, (csr.rows, tiles), csr.offsets, None, csr.columns, *arguments)
    return out


def row_sums(csr: Csr, weight: Tensor) -> Tensor:
    return _sum(csr, weight, weight[:, None], "one")[:, 0]


def take(values: Tensor, indices: Tensor, factor: Tensor | None = None) -> Tensor:
    out = values.new_empty(len(indices))
    _launch(programs.take, _spans(len(out)), values, indices, factor, len(out), out)
    return out


def aggregate(csr: Csr, weight: Tensor | None, x: Tensor) -> Tensor:
    return _sum(csr, weight, x)


def relax(csr: Csr, weight: Tensor | None, z: Tensor, start: Tensor, scale: Tensor, omega: float, out: Tensor) -> None:
    result = _sum(csr, weight, z, out=out.contiguous(), update=(start, scale, 1.0 - omega))
    if result is not out:
        out.copy_(result)


def measure_edges(csr: Csr, p: Tensor, q: Tensor, measures: Tensor) -> None:
    _over_entries(programs.compare_ends, csr, p, q, p.shape[1], *measures, False, _column_tiles(p)[1])


def edge_scores(measures: Tensor) -> Tensor:
    out = measures.new_empty(measures.shape[1])
    _launch(programs.edge_scores, _spans(len(out)), *measures, len(out), out)
    return out


def score_gradients(csr: Csr, a: Tensor, b: Tensor, p: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
    return _sum(csr, a, p), _sum(csr, b, q, "difference")


def weight_gradients(csr: Csr, u: Tensor, z: Tensor, tied: bool) -> Tensor:
    out = z.new_empty(csr.entries)
    _over_entries(programs.compare_ends, csr, u, z, z.shape[1], out, None, tied, _column_tiles(z)[1])
    return out


def tanh_flows(csr: Csr, weight: Tensor | None, h: Tensor) -> tuple[Tensor, Tensor]:
    return _sum(csr, weight, h, "tanh"), _sum(csr, weight, h, "tanh squared")


def tanh_flow_gradients(csr: Csr, weight: Tensor | None, h: Tensor, g: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return _sum(csr, weight, h, "tanh gradient", gradient=(g, a, b, h.shape[1] * (len(a) > 1)))


def _column_sums(a: Tensor, b: Tensor, count: int) -> Tensor:
    tiles, lanes = _column_tiles(a)
    sums = a.new_empty(triton.cdiv(len(a), WINDOW), count, a.shape[1], dtype=torch.float64)
    _launch(programs.column_sums, (len(sums), tiles), a, b, *a.shape, sums, count, lanes)
    return sums.sum(0)


def column_sums(a: Tensor, b: Tensor) -> Tensor:
    return _column_sums(a, b, 2)


def moments(x: Tensor) -> Tensor:
    return _column_sums(x, x, 3)


def _draws(row_keys: RowKeys, rate: float) -> tuple[Tensor, int, int, int]:
    """The ids, the two words of the stream's name, and the threshold."""
    return row_keys.ids, row_keys.name & counter_rng.WORD, row_keys.name >> 32, counter_rng.threshold(rate)


def _mask_arguments(mask: Mask | None) -> tuple[Tensor | None, int, int, int, float]:
    return (*_draws(*mask), 1 / (1 - mask.rate)) if mask else (None, 0, 0, 0, 1.0)


def _over_tiles(program: Any, x: Tensor, out: Tensor, *arguments: Any) -> None:
    """Launch a program for each tile of x. There is one even without rows, to write what belongs to the channels."""
    tiles, lanes = _column_tiles(x)
    _launch(program, (max(triton.cdiv(len(x), BLOCK), 1), tiles), x, *x.shape, out, lanes, *arguments)


def dropout(x: Tensor, row_keys: RowKeys, rate: float, affine: Tensor | None = None) -> Tensor:
    out = x.new_empty(x.shape)
    bias, weight = (None, None) if affine is None else affine
    _over_tiles(programs.scale_and_drop, x, out, None, weight, bias, *_mask_arguments(Mask(row_keys, rate)))
    return out


def sparse_dropout(csr: Csr, values: Tensor, row_keys: RowKeys, rate: float) -> Tensor:
    out = values.new_empty(values.shape)
    _over_entries(programs.sparse_dropout, csr, values, out, *_mask_arguments(Mask(row_keys, rate)))
    return out


def choose_rows(row_keys: RowKeys, share: float) -> Tensor:
    out = row_keys.ids.new_empty(len(row_keys.ids), dtype=torch.bool)
    _launch(programs.choose_rows, _spans(len(out)), *_draws(row_keys, share), len(out), out)
    return out


def normalize(x: Tensor, sums: Tensor, weight: Tensor, bias: Tensor, mask: Mask | None) -> Tensor:
    out = x.new_empty(x.shape)
    _over_tiles(programs.scale_and_drop, x, out, sums, weight, bias, *_mask_arguments(mask))
    return out


def norm_gradients(
    grad: Tensor,
    x: Tensor,
    sums: Tensor,
    weight: Tensor,
    own: Tensor,
    total: Tensor,
    counts: Tensor | None,
    out: Tensor,
) -> tuple[Tensor, Tensor]:
    gradients = x.new_empty(x.shape[1]), x.new_empty(x.shape[1])
    _over_tiles(programs.norm_gradients, x, out, grad, sums, weight, own, total, counts, *gradients)
    return gradients


def mass_shares(mass: Tensor, outflow: Tensor) -> Tensor:
    out = mass.new_empty(len(mass) + 1, dtype=torch.float64)
    _launch(programs.mass_shares, _spans(len(out)), mass, outflow, len(mass), torch.finfo(mass.dtype).tiny, out)
    return out


def diagonals(mass: Tensor, outflow: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    rows = len(mass)
    results = mass.new_empty(rows), mass.new_empty(rows), mass.new_empty(rows)
    _launch(programs.diagonals, _spans(rows), mass, outflow, rows, torch.finfo(mass.dtype).tiny, *results)
    return results


def factorize(csr: Csr, terms: Csr, factors: Tensor, values: Tensor, weight: Tensor, inverse: Tensor) -> None:
    _launch(
        programs.factorize, (csr.rows,), csr.offsets, terms.offsets, terms.columns, *factors, values, weight, inverse
    )
