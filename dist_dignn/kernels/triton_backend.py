"""The GPU kernels: tensors in and out, around ``triton_programs``. What gathers no rows is left to PyTorch."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import torch
import triton
from torch import Tensor

from dist_dignn.kernels import triton_programs as programs
from dist_dignn.kernels.csr import Csr
from dist_dignn.kernels.torch_backend import (  # noqa: F401
    column_sums,
    dropout,
    edge_scores,
    sparse_dropout,
    take,
    tanh_flow_gradients,
    tanh_flows,
)

LONGEST_PIECE = 256
"""A row with more entries is a *hub*, and is shared among programs, so that the others do not wait for it."""
EDGES, MOST_LANES = 32, 64


@dataclass(frozen=True)
class _Pieces:
    bounds: Tensor
    """Piece k has the entries from ``bounds[k]`` to ``bounds[k + 1]``. Every row has a piece, even an empty one."""
    rows: Tensor
    slots: Tensor
    """Each piece's row in the scratch matrix, or −1 if it is a whole row."""
    hubs: Tensor
    hub_slots: Tensor
    """Where each hub's slots begin, and at the end their number."""
    slot_count: int


_PIECES: WeakKeyDictionary[Csr, _Pieces] = WeakKeyDictionary()


def _pieces(csr: Csr) -> _Pieces:
    """It reads sizes back from the GPU, so it is made once for a pattern."""
    if csr not in _PIECES:
        counts = (-(-csr.offsets.diff() // LONGEST_PIECE)).clamp(min=1)
        rows, hubs = torch.repeat_interleave(counts), torch.nonzero(counts > 1)[:, 0]
        within = torch.arange(len(rows), device=rows.device) - (counts.cumsum(0) - counts)[rows]
        bounds, shared = torch.cat([csr.offsets[rows] + LONGEST_PIECE * within, csr.offsets[-1:]]), counts[rows] > 1
        hub_slots = torch.cat([counts.new_zeros(1), counts[hubs].cumsum(0)])
        slots = torch.where(shared, shared.cumsum(0) - 1, -1)
        _PIECES[csr] = _Pieces(bounds, rows, slots, hubs, hub_slots, int(hub_slots[-1]))
    return _PIECES[csr]


def _lanes(x: Tensor) -> int:
    return min(triton.next_power_of_2(x.shape[1]), MOST_LANES)


def _plain(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.detach().contiguous()


def _sum(
    csr: Csr,
    weight: Tensor | None,
    x: Tensor,
    update: tuple[Tensor, Tensor, float, Tensor] | None = None,
    difference: bool = False,
) -> Tensor:
    start, scale, keep, out = update or (None, None, 0.0, x.new_empty(csr.rows, x.shape[1]))
    if not csr.rows:
        return out
    pieces, lanes = _pieces(csr), _lanes(x)
    bands, scratch = triton.cdiv(x.shape[1], lanes), x.new_empty(pieces.slot_count, x.shape[1])
    ending = scratch, x.shape[1], _plain(start), _plain(scale), keep, out
    programs.sum_pieces[len(pieces.rows), bands](
        pieces.bounds,
        pieces.rows,
        pieces.slots,
        csr.columns,
        _plain(weight),
        _plain(x),
        *ending,
        difference,
        EDGES,
        lanes,
    )
    if pieces.slot_count:
        programs.finish_hubs[len(pieces.hubs), bands](pieces.hubs, pieces.hub_slots, *ending, lanes)
    return out


def _compare(csr: Csr, a: Tensor, b: Tensor, out: Tensor, squares: Tensor | None = None, tied: bool = False) -> Tensor:
    if csr.entries:
        pieces = _pieces(csr)
        programs.compare_ends[(len(pieces.rows),)](
            pieces.bounds,
            pieces.rows,
            csr.columns,
            _plain(a),
            _plain(b),
            a.shape[1],
            out,
            squares,
            tied,
            EDGES,
            _lanes(a),
        )
    return out


def row_sums(csr: Csr, weight: Tensor) -> Tensor:
    return _sum(csr, weight, weight.new_ones(csr.width, 1))[:, 0]


def aggregate(csr: Csr, weight: Tensor | None, x: Tensor) -> Tensor:
    return _sum(csr, weight, x)


def sweep(csr: Csr, weight: Tensor | None, z: Tensor, start: Tensor, scale: Tensor, omega: float, out: Tensor) -> None:
    result = _sum(csr, weight, z, (start, scale, 1.0 - omega, out.contiguous()))
    if result is not out:
        out.copy_(result)


def measure_edges(csr: Csr, p: Tensor, q: Tensor, measures: Tensor) -> None:
    _compare(csr, p, q, measures[0], measures[1])


def score_gradients(csr: Csr, a: Tensor, b: Tensor, p: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
    return _sum(csr, a, p), _sum(csr, b, q, difference=True)


def weight_gradients(csr: Csr, u: Tensor, z: Tensor, tied: bool) -> Tensor:
    return _compare(csr, u, z, z.new_empty(csr.entries), tied=tied)
