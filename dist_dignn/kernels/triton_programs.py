"""The GPU programs of the Triton backend. ``Kernels`` has their formulas.

A program takes one *piece*: a row, or a stretch of a long one. Entries are read ``EDGES`` at a time, with ``LANES``
channels. The pieces of a long row leave their sums in a scratch matrix, and ``finish_hubs`` adds these in a fixed
order. So there are no atomics, and results repeat.
"""

import triton
import triton.language as tl


@triton.jit
def _store_row(
    total: tl.tensor,
    row: tl.tensor,
    c: tl.tensor,
    channels: tl.tensor,
    start: tl.tensor,
    scale: tl.tensor,
    keep: tl.tensor,
    out: tl.tensor,
) -> None:
    """``total`` itself; or, given ``start``, the sweep's update, which keeps the share ``keep`` of the old value."""
    at, inside = row * channels + c, c < channels
    if start is not None:
        total = tl.load(start + at, inside, 0) + tl.load(scale + row) * total
        total += keep * (tl.load(out + at, inside, 0) - total)
    tl.store(out + at, total, inside)


@triton.jit
def sum_pieces(
    bounds: tl.tensor,
    rows: tl.tensor,
    slots: tl.tensor,
    columns: tl.tensor,
    weight: tl.tensor,
    x: tl.tensor,
    scratch: tl.tensor,
    channels: tl.tensor,
    start: tl.tensor,
    scale: tl.tensor,
    keep: tl.tensor,
    out: tl.tensor,
    DIFFERENCE: tl.constexpr,
    EDGES: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """``Σ_j w_ij x_j``, or with ``DIFFERENCE``, ``Σ_j w_ij (x_i − x_j)``."""
    piece, c = tl.program_id(0), tl.program_id(1) * LANES + tl.arange(0, LANES)
    first, last, row = tl.load(bounds + piece), tl.load(bounds + piece + 1), tl.load(rows + piece)
    sums = tl.zeros((EDGES, LANES), x.dtype.element_ty)
    while first < last:
        e = first + tl.arange(0, EDGES)
        inside = (e < last)[:, None] & (c < channels)[None, :]
        j = tl.load(columns + e, e < last, 0).to(tl.int64)
        terms = tl.load(x + j[:, None] * channels + c[None, :], inside, 0)
        if DIFFERENCE:
            terms = tl.where(inside, tl.load(x + row * channels + c, c < channels, 0)[None, :] - terms, 0)
        if weight is not None:
            terms *= tl.load(weight + e, e < last, 0)[:, None]
        sums += terms
        first += EDGES
    total, slot = tl.sum(sums, 0), tl.load(slots + piece)
    if slot < 0:
        _store_row(total, row, c, channels, start, scale, keep, out)
    else:
        tl.store(scratch + slot * channels + c, total, c < channels)


@triton.jit
def finish_hubs(
    hubs: tl.tensor,
    hub_slots: tl.tensor,
    scratch: tl.tensor,
    channels: tl.tensor,
    start: tl.tensor,
    scale: tl.tensor,
    keep: tl.tensor,
    out: tl.tensor,
    LANES: tl.constexpr,
) -> None:
    hub, c = tl.program_id(0), tl.program_id(1) * LANES + tl.arange(0, LANES)
    slot, last = tl.load(hub_slots + hub), tl.load(hub_slots + hub + 1)
    total = tl.zeros((LANES,), scratch.dtype.element_ty)
    while slot < last:
        total += tl.load(scratch + slot * channels + c, c < channels, 0)
        slot += 1
    _store_row(total, tl.load(hubs + hub), c, channels, start, scale, keep, out)


@triton.jit
def compare_ends(
    bounds: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    a: tl.tensor,
    b: tl.tensor,
    channels: tl.tensor,
    out: tl.tensor,
    squares: tl.tensor,
    TIED: tl.constexpr,
    EDGES: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Given ``squares``, ``measure_edges`` of p = a and q = b. Otherwise, ``weight_gradients`` of u = a and z = b."""
    piece = tl.program_id(0)
    first, last, row = tl.load(bounds + piece), tl.load(bounds + piece + 1), tl.load(rows + piece)
    while first < last:
        e = first + tl.arange(0, EDGES)
        j = tl.load(columns + e, e < last, 0).to(tl.int64)
        dots, distances = tl.zeros((EDGES,), a.dtype.element_ty), tl.zeros((EDGES,), a.dtype.element_ty)
        lane = 0
        while lane < channels:
            c = lane + tl.arange(0, LANES)
            inside, far = (e < last)[:, None] & (c < channels)[None, :], j[:, None] * channels + c[None, :]
            own = tl.load(a + row * channels + c, c < channels, 0)[None, :]
            rise = tl.load(b + far, inside, 0) - tl.load(b + row * channels + c, c < channels, 0)[None, :]
            if squares is not None:
                dots += tl.sum(own * tl.load(a + far, inside, 0), 1)
                distances += tl.sum(rise * rise, 1)
            elif TIED:
                dots += tl.sum((own - tl.load(a + far, inside, 0)) * rise, 1) / 2
            else:
                dots += tl.sum(own * rise, 1)
            lane += LANES
        if squares is not None:
            dots += tl.load(out + e, e < last, 0)
            tl.store(squares + e, tl.load(squares + e, e < last, 0) + distances, e < last)
        tl.store(out + e, dots, e < last)
        first += EDGES
