"""The GPU programs of the Triton backend. ``Kernels`` has their formulas.

A program reads ``BLOCK`` entries or rows at a time, with ``LANES`` channels. So that nobody waits for a hub, the
entries are also cut into *windows* of a fixed length. A window that lies within one row has a program of its own, and
the row's program does the rest and adds the windows' sums in order. So there are no atomics, results repeat, and the
host knows the number of programs without looking at the pattern.
"""

from typing import TypeAlias

import triton
import triton.language as tl

from dist_dignn.kernels import batch_norm, csr

T: TypeAlias = tl.tensor
WINDOW = tl.constexpr(256)
BLOCK = tl.constexpr(32)
SPAN = tl.constexpr(1024)
"""The elements that a program takes of a vector."""
TERMS = tl.constexpr(8)
"""The terms that ``factorize`` reads at a time for each entry."""
DISTANCE_EPSILON = tl.constexpr(csr.DISTANCE_EPSILON)
NORM_EPSILON = tl.constexpr(batch_norm.EPSILON)
_hashing = triton.jit(do_not_specialize=["name_low", "name_high"])
"""A stream's name changes with every step, and Triton would compile again for one that is a multiple of 16."""


@triton.jit
def _window_share(offsets: T, window_rows: T, window: T) -> tuple[T, T, T, T, T]:
    """A window's row, first entry and number of entries, in the form of ``_row_share``."""
    row = tl.load(window_rows + window)
    first = window * WINDOW
    count = tl.where(tl.load(offsets + row + 1) >= first + WINDOW, WINDOW, 0).to(tl.int64)
    return row, first, count, window, window * 0


@triton.jit
def _row_share(offsets: T, row: T) -> tuple[T, T, T, T, T]:
    """The row, its first entry and the number of entries left to it; and from which window it skips how many."""
    first = tl.load(offsets + row)
    last = tl.load(offsets + row + 1)
    window = (first + WINDOW - 1) // WINDOW
    windows = tl.maximum(last // WINDOW - window, 0)
    return row, first, last - first - windows * WINDOW, window, windows


@triton.jit
def _share(offsets: T, window_rows: T, all_windows: T) -> tuple[T, T, T, T, T]:
    """This program's share, in a launch of all windows and then all rows. That suits work that sums no entries."""
    program = tl.program_id(0).to(tl.int64)
    if program < all_windows:
        row, first, count, window, windows = _window_share(offsets, window_rows, program)
    else:
        row, first, count, window, windows = _row_share(offsets, program - all_windows)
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
    """``Σ_j w_ij TERM``. Given ``start``, the sweep's update, which keeps the share ``keep`` of the old value.

    Given the row in which each window starts, it is a window's program, and otherwise a row's.
    """
    program = tl.program_id(0).to(tl.int64)
    if window_rows is not None:
        row, first, count, window, windows = _window_share(offsets, window_rows, program)
    else:
        row, first, count, window, windows = _row_share(offsets, program)
    c = tl.program_id(1) * LANES + tl.arange(0, LANES)
    at = row * channels + c
    lanes = c < channels
    sums = tl.zeros((BLOCK, LANES), x.dtype.element_ty)
    done = count * 0
    while done < count:
        e, exists = _entries(first, done, count, window, windows)
        inside = exists[:, None] & lanes[None, :]
        if TERM == "one":
            terms = inside.to(sums.dtype)
        else:
            far = tl.load(columns + e, exists, 0).to(tl.int64)[:, None] * channels + c[None, :]
            terms = tl.load(x + far, inside, 0)
        if TERM != "neighbor" and TERM != "one":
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
    all_windows: T,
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
    row, first, count, window, windows = _share(offsets, window_rows, all_windows)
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
def _span(length: T) -> tuple[T, T]:
    """This program's elements of a vector, and which of them exist."""
    i = tl.program_id(0).to(tl.int64) * SPAN + tl.arange(0, SPAN)
    return i, i < length


@triton.jit
def take(values: T, indices: T, factor: T, length: T, out: T) -> None:
    i, exists = _span(length)
    taken = tl.load(values + tl.load(indices + i, exists, 0), exists, 0)
    if factor is not None:
        taken *= tl.load(factor + i, exists, 0)
    tl.store(out + i, taken, exists)


@triton.jit
def edge_scores(dots: T, squares: T, length: T, out: T) -> None:
    e, exists = _span(length)
    dot = tl.load(dots + e, exists, 0)
    distance = tl.sqrt(tl.load(squares + e, exists, 1))
    inverse = 1 / (distance + tl.full((SPAN,), DISTANCE_EPSILON, dot.dtype))
    aligned = _tanh(tl.abs(dot))
    near = _tanh(inverse)
    tl.store(out + e, aligned * near, exists)
    sign = tl.where(dot > 0, 1, tl.where(dot < 0, -1, 0))
    tl.store(dots + e, sign * (1 - aligned * aligned) * near, exists)
    # The rounding error of 1 − near² would be multiplied by inverse³.
    decay = tl.exp(-2 * inverse)
    slope = -4 * decay / ((1 + decay) * (1 + decay)) * inverse * inverse
    tl.store(squares + e, aligned * slope / tl.where(distance > 0, distance, 1), exists)


@triton.jit
def mass_shares(mass: T, outflow: T, rows: T, tiny: tl.float64, out: T) -> None:
    i, exists = _span(rows)
    own = tl.load(mass + i, exists, 0)
    flow = tl.load(outflow + i, exists, 0)
    vanishes = own + flow < tl.full((SPAN,), tiny, own.dtype)
    shares = tl.where(vanishes, 1, own).to(tl.float64)
    shares /= shares + tl.where(vanishes, 0, flow).to(tl.float64)
    tl.store(out + i, tl.where(shares == shares, shares, -1), i <= rows)


@triton.jit
def diagonals(mass: T, outflow: T, rows: T, tiny: tl.float64, masses: T, diagonal: T, inverse: T) -> None:
    i, exists = _span(rows)
    own = tl.load(mass + i, exists, 0)
    flow = tl.load(outflow + i, exists, 0)
    own = tl.where(own + flow < tl.full((SPAN,), tiny, own.dtype), 1, own)
    tl.store(masses + i, own, exists)
    tl.store(diagonal + i, own + flow, exists)
    tl.store(inverse + i, 1 / (own + flow), exists)


@triton.jit
def factorize(offsets: T, term_offsets: T, first: T, second: T, third: T, values: T, weight: T, inverse: T) -> None:
    row = tl.program_id(0).to(tl.int64)
    entry = tl.load(offsets + row)
    end = tl.load(offsets + row + 1)
    diagonal = tl.zeros((BLOCK,), values.dtype.element_ty)
    while entry < end:
        e = entry + tl.arange(0, BLOCK)
        starts = tl.load(term_offsets + e, e < end, 0)
        counts = tl.load(term_offsets + e + 1, e < end, 0) - starts
        most = tl.max(counts, 0)
        products = tl.zeros((BLOCK, TERMS), values.dtype.element_ty)
        done = most * 0
        while done < most:
            k = done + tl.arange(0, TERMS)
            t = starts[:, None] + k[None, :]
            exists = k[None, :] < counts[:, None]
            # A weight over its diagonal is at most 1, whereas the product of two weights could leave the range.
            share = tl.load(values + tl.load(second + t, exists, 0), exists, 0)
            share *= tl.load(values + tl.load(third + t, exists, 0), exists, 0)
            products += tl.load(values + tl.load(first + t, exists, 0), exists, 0) * share
            done += TERMS
        sums = tl.sum(products, 1)
        tl.store(weight + e, sums, e < end)
        diagonal += sums
        entry += BLOCK
    tl.store(inverse + row, 1 / tl.sum(diagonal, 0))


@triton.jit
def column_sums(a: T, b: T, rows: T, channels: T, out: T, SUMS: tl.constexpr, LANES: tl.constexpr) -> None:
    """``out[k]`` receives the sums of the k-th ``WINDOW`` rows. The third of the ``SUMS``, if any, counts the rows."""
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
    own = out + SUMS * window * channels + c
    tl.store(own, tl.sum(sums, 0), c < channels)
    tl.store(own + channels, tl.sum(products, 0), c < channels)
    if SUMS == 3:
        tl.store(own + 2 * channels, tl.minimum(rows - window * WINDOW, WINDOW).to(tl.float64), c < channels)


@triton.jit
def _bits(key: T, counter: T) -> T:
    """``counter_rng.bits`` in unsigned words, which wrap by themselves."""
    h = key.to(tl.uint32) + counter.to(tl.uint32) * 0x9E3779B9
    h = (h ^ (h >> 16)) * 0x85EBCA6B
    h = (h ^ (h >> 13)) * 0xC2B2AE35
    return h ^ (h >> 16)


@triton.jit
def _row_keys(ids: T, name_low: T, name_high: T) -> T:
    """``counter_rng.row_keys``, given the two words of the stream's name."""
    return _bits(name_high, _bits(name_low, ids))


@triton.jit
def _drop(values: T, keys: T, counters: T, threshold: T, gain: T) -> T:
    kept = _bits(keys, counters).to(tl.int64) >= threshold
    return tl.where(kept, values * tl.full(values.shape, gain, values.dtype), 0)


@triton.jit
def _tile(rows: T, channels: T, LANES: tl.constexpr) -> tuple[T, T, T, T]:
    """This program's rows and channels of a matrix, their positions in it, and which of those exist."""
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    c = tl.program_id(1) * LANES + tl.arange(0, LANES)
    return i, c, i[:, None] * channels + c[None, :], (i < rows)[:, None] & (c < channels)[None, :]


@triton.jit
def _statistics(sums: T, c: T, channels: T) -> tuple[T, T, T]:
    """The number of rows, the mean and ``1 / √(variance + ε)`` of the channels c, from their ``moments``."""
    count = tl.maximum(tl.load(sums + 2 * channels + c, c < channels, 0), 1)
    mean = tl.load(sums + c, c < channels, 0) / count
    variance = tl.load(sums + channels + c, c < channels, 0) / count - mean * mean
    variance = tl.where(variance < 0, 0, variance)
    return count, mean, 1 / tl.sqrt(variance + tl.full(c.shape, NORM_EPSILON, tl.float64))


@_hashing
def scale_and_drop(
    x: T,
    rows: T,
    channels: T,
    out: T,
    LANES: tl.constexpr,
    sums: T,
    weight: T,
    bias: T,
    ids: T,
    name_low: tl.int64,
    name_high: tl.int64,
    threshold: tl.int64,
    gain: tl.float64,
) -> None:
    """Given a ``weight``, an affine map, which normalizes first if there are ``sums``. Given ``ids``, then dropout."""
    i, c, at, inside = _tile(rows, channels, LANES)
    values = tl.load(x + at, inside, 0)
    if weight is not None:
        scale = tl.load(weight + c, c < channels, 0)
        shift = tl.load(bias + c, c < channels, 0)
        if sums is not None:
            _, mean, inverse_std = _statistics(sums, c, channels)
            scale = scale * inverse_std
            shift = shift - mean * scale
        values = values * scale.to(values.dtype)[None, :] + shift.to(values.dtype)[None, :]
    if ids is not None:
        keys = _row_keys(tl.load(ids + i, i < rows, 0), name_low, name_high)
        values = _drop(values, keys[:, None], c[None, :], threshold, gain)
    tl.store(out + at, values, inside)


@triton.jit
def norm_gradients(
    x: T,
    rows: T,
    channels: T,
    out: T,
    LANES: tl.constexpr,
    grad: T,
    sums: T,
    weight: T,
    own: T,
    total: T,
    counts: T,
    grad_weight: T,
    grad_bias: T,
) -> None:
    i, c, at, inside = _tile(rows, channels, LANES)
    lanes = c < channels
    count, mean, inverse_std = _statistics(sums, c, channels)
    gain = tl.load(weight + c, lanes, 0) * inverse_std
    total_grad = tl.load(total + c, lanes, 0)
    along = (tl.load(total + channels + c, lanes, 0) - mean * total_grad) * inverse_std * inverse_std * gain / count
    constant = along * mean - total_grad * gain / count
    values = tl.load(x + at, inside, 0)
    through_statistics = constant.to(values.dtype)[None, :] - along.to(values.dtype)[None, :] * values
    if counts is not None:
        through_statistics *= tl.load(counts + i, i < rows, 0).to(values.dtype)[:, None]
    tl.store(out + at, tl.load(grad + at, inside, 0) * gain.to(values.dtype)[None, :] + through_statistics, inside)
    if tl.program_id(0) == 0:
        own_grad = tl.load(own + c, lanes, 0)
        tl.store(grad_weight + c, (tl.load(own + channels + c, lanes, 0) - mean * own_grad) * inverse_std, lanes)
        tl.store(grad_bias + c, own_grad, lanes)


@_hashing
def sparse_dropout(
    offsets: T,
    window_rows: T,
    all_windows: T,
    columns: T,
    values: T,
    out: T,
    ids: T,
    name_low: tl.int64,
    name_high: tl.int64,
    threshold: tl.int64,
    gain: tl.float64,
) -> None:
    row, first, count, window, windows = _share(offsets, window_rows, all_windows)
    key = _row_keys(tl.load(ids + row), name_low, name_high)
    done = count * 0
    while done < count:
        e, exists = _entries(first, done, count, window, windows)
        dropped = _drop(tl.load(values + e, exists, 0), key, tl.load(columns + e, exists, 0), threshold, gain)
        tl.store(out + e, dropped, exists)
        done += BLOCK


@_hashing
def choose_rows(ids: T, name_low: tl.int64, name_high: tl.int64, threshold: tl.int64, rows: T, out: T) -> None:
    i, exists = _span(rows)
    keys = _row_keys(tl.load(ids + i, exists, 0), name_low, name_high)
    tl.store(out + i, _bits(keys, i * 0).to(tl.int64) < threshold, exists)
