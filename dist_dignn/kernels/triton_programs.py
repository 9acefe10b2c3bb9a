"""The GPU programs of the Triton backend. ``Kernels`` has their formulas.

A program reads ``BLOCK`` entries or rows at a time, with ``LANES`` channels. So that nobody waits for a hub, the
entries are also cut into *windows* of a fixed length. A window that lies within one row has a program of its own, and
the row's program does the rest and adds the windows' sums in order. So there are no atomics, results repeat, and the
host knows the number of programs without looking at the pattern.
"""

from typing import TypeAlias

import triton
import triton.language as tl

T: TypeAlias = tl.tensor
WINDOW = tl.constexpr(256)
BLOCK = tl.constexpr(32)


@triton.jit
def _share(offsets: T, window_rows: T) -> tuple[T, T, T, T, T]:
    """This program's row, first entry and number of entries; and from which window it skips how many.

    Given the row in which each window starts, it is a window's program, and otherwise a row's.
    """
    program = tl.program_id(0).to(tl.int64)
    if window_rows is not None:
        row = tl.load(window_rows + program)
        first = program * WINDOW
        count = tl.where(tl.load(offsets + row + 1) >= first + WINDOW, WINDOW, 0).to(tl.int64)
        window = program
        windows = program * 0
    else:
        row = program
        first = tl.load(offsets + program)
        last = tl.load(offsets + program + 1)
        window = (first + WINDOW - 1) // WINDOW
        windows = tl.maximum(last // WINDOW - window, 0)
        count = last - first - windows * WINDOW
    return row, first, count, window, windows


@triton.jit
def _entries(first: T, done: T, count: T, window: T, windows: T) -> tuple[T, T]:
    """The next ``BLOCK`` of a program's entries, and which of them exist."""
    k = done + tl.arange(0, BLOCK)
    return first + k + tl.where(first + k >= window * WINDOW, windows * WINDOW, 0), k < count


@triton.jit
def _tanh(x: T) -> T:
    """Lambert's continued fraction at x / 16; then tanh 2y = 2 tanh y / (1 + tanh² y), four times."""
    y = tl.where(x > 20, 20, tl.where(x < -20, -20, x)) / 16
    s = y * y
    t = y * (34459425 + s * (4729725 + s * (135135 + s * (990 + s))))
    t /= 34459425 + s * (16216200 + s * (945945 + s * (13860 + s * 45)))
    for _ in tl.static_range(4):
        t = 2 * t / (1 + t * t)
    return t


@triton.jit
def sum_entries(
    offsets: T,
    window_rows: T,
    columns: T,
    weight: T,
    x: T,
    channels: T,
    window_sums: T,
    out: T,
    TERM: tl.constexpr,
    LANES: tl.constexpr,
    start: T,
    scale: T,
    keep: tl.float64,
    g: T,
    a: T,
    b: T,
    stride: T,
) -> None:
    """``Σ_j w_ij TERM``. Given ``start``, the sweep's update, which keeps the share ``keep`` of the old value."""
    row, first, count, window, windows = _share(offsets, window_rows)
    c = tl.program_id(1) * LANES + tl.arange(0, LANES)
    at = row * channels + c
    lanes = c < channels
    sums = tl.zeros((BLOCK, LANES), x.dtype.element_ty)
    done = count * 0
    while done < count:
        e, exists = _entries(first, done, count, window, windows)
        far = tl.load(columns + e, exists, 0).to(tl.int64)[:, None] * channels + c[None, :]
        inside = exists[:, None] & lanes[None, :]
        terms = tl.load(x + far, inside, 0)
        if TERM != "neighbor":
            terms = tl.load(x + at, lanes, 0)[None, :] - terms
            if TERM != "difference":
                terms = _tanh(terms)
            if TERM == "tanh squared":
                terms *= terms
            if TERM == "tanh gradient":
                own = tl.load(g + at, lanes, 0) + tl.load(b + row * stride + c, lanes, 0)
                slope = tl.load(a + row * stride + c, lanes, 0)[None, :]
                terms = (1 - terms * terms) * (own[None, :] - tl.load(g + far, inside, 0) + slope * terms)
            terms = tl.where(inside, terms, 0)
        if weight is not None:
            terms *= tl.load(weight + e, exists, 0)[:, None]
        sums += terms
        done += BLOCK
    if window_rows is not None:
        tl.store(window_sums + window * channels + c, tl.sum(sums, 0), lanes)
    else:
        done = count * 0
        while done < windows:
            k = done + tl.arange(0, BLOCK)
            sum_indices = (window + k)[:, None] * channels + c[None, :]
            sums += tl.load(window_sums + sum_indices, (k < windows)[:, None] & lanes[None, :], 0)
            done += BLOCK
        total = tl.sum(sums, 0)
        if start is not None:
            total = tl.load(start + at, lanes, 0) + tl.load(scale + row) * total
            total += tl.full((LANES,), keep, total.dtype) * (tl.load(out + at, lanes, 0) - total)
        tl.store(out + at, total, lanes)


@triton.jit
def compare_ends(
    offsets: T,
    window_rows: T,
    columns: T,
    a: T,
    b: T,
    channels: T,
    out: T,
    squares: T,
    TIED: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Given ``squares``, ``measure_edges`` of p = a and q = b. Otherwise, ``weight_gradients`` of u = a and z = b."""
    row, first, count, window, windows = _share(offsets, window_rows)
    done = count * 0
    while done < count:
        e, exists = _entries(first, done, count, window, windows)
        j = tl.load(columns + e, exists, 0).to(tl.int64)
        dots = tl.zeros((BLOCK,), a.dtype.element_ty)
        distances = tl.zeros((BLOCK,), a.dtype.element_ty)
        lane = 0
        while lane < channels:
            c = lane + tl.arange(0, LANES)
            inside = exists[:, None] & (c < channels)[None, :]
            far = j[:, None] * channels + c[None, :]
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
            dots += tl.load(out + e, exists, 0)
            tl.store(squares + e, tl.load(squares + e, exists, 0) + distances, exists)
        tl.store(out + e, dots, exists)
        done += BLOCK


@triton.jit
def column_sums(a: T, b: T, rows: T, channels: T, out: T, LANES: tl.constexpr) -> None:
    """``out[k]`` receives the sums of the k-th ``WINDOW`` rows."""
    window = tl.program_id(0).to(tl.int64)
    c = tl.program_id(1) * LANES + tl.arange(0, LANES)
    sums = tl.zeros((BLOCK, LANES), tl.float64)
    products = tl.zeros((BLOCK, LANES), tl.float64)
    for done in range(0, WINDOW, BLOCK):
        i = window * WINDOW + done + tl.arange(0, BLOCK)
        at = i[:, None] * channels + c[None, :]
        inside = (i < rows)[:, None] & (c < channels)[None, :]
        values = tl.load(a + at, inside, 0).to(tl.float64)
        sums += values
        products += values * tl.load(b + at, inside, 0).to(tl.float64)
    tl.store(out + 2 * window * channels + c, tl.sum(sums, 0), c < channels)
    tl.store(out + (2 * window + 1) * channels + c, tl.sum(products, 0), c < channels)


@triton.jit
def _drop(values: T, keys: T, counters: T, threshold: T, gain: T) -> T:
    """``counter_rng.bits`` in unsigned words, which wrap by themselves."""
    h = keys.to(tl.uint32) + counters.to(tl.uint32) * 0x9E3779B9
    h = (h ^ (h >> 16)) * 0x85EBCA6B
    h = (h ^ (h >> 13)) * 0xC2B2AE35
    return tl.where((h ^ (h >> 16)).to(tl.int64) >= threshold, values * tl.full(values.shape, gain, values.dtype), 0)


@triton.jit
def dropout(
    x: T, row_keys: T, affine: T, rows: T, channels: T, threshold: T, gain: tl.float64, out: T, LANES: tl.constexpr
) -> None:
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    c = tl.program_id(1) * LANES + tl.arange(0, LANES)
    at = i[:, None] * channels + c[None, :]
    inside = (i < rows)[:, None] & (c < channels)[None, :]
    values = tl.load(x + at, inside, 0)
    if affine is not None:
        values *= tl.load(affine + channels + c, c < channels, 0)[None, :]
        values += tl.load(affine + c, c < channels, 0)[None, :]
    tl.store(out + at, _drop(values, tl.load(row_keys + i, i < rows, 0)[:, None], c[None, :], threshold, gain), inside)


@triton.jit
def sparse_dropout(
    offsets: T, window_rows: T, columns: T, values: T, row_keys: T, threshold: T, gain: tl.float64, out: T
) -> None:
    row, first, count, window, windows = _share(offsets, window_rows)
    key = tl.load(row_keys + row)
    done = count * 0
    while done < count:
        e, exists = _entries(first, done, count, window, windows)
        dropped = _drop(tl.load(values + e, exists, 0), key, tl.load(columns + e, exists, 0), threshold, gain)
        tl.store(out + e, dropped, exists)
        done += BLOCK
