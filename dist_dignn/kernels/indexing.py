"""Sums and lookups by an index that may repeat, with the same bits in every run.

On a GPU, ``index_add_`` adds with atomics, in an order that varies, and so does the backward pass of ``index_select``.
An accumulating ``index_put_``, which is also the backward pass of ``x[index]``, sorts the index first. On the CPU it is
the other way round: there, ``index_put_`` is the one whose threads race.
"""

from torch import Tensor


def add_rows(out: Tensor, index: Tensor, x: Tensor) -> Tensor:
    """Add ``x[k]`` to ``out[index[k]]``, in place, and return ``out``. It is differentiable.

    Args:
        out: (rows, ...).
        index: (count,).
        x: (count, ...).
    """
    return out.index_add_(0, index, x) if out.is_cpu else out.index_put_((index,), x, accumulate=True)


def take_rows(x: Tensor, index: Tensor) -> Tensor:
    """Return the rows ``index``, (count,), of an x that may need a gradient, as (count, ...)."""
    return x.index_select(0, index) if x.is_cpu else x[index]


def row_softmax(scores: Tensor, index: Tensor, rows: int) -> Tensor:
    """Compute the softmax over the scores that share a row.

    Args:
        scores: (count, ...).
        index: (count,), the row of each.
        rows: The number of rows.

    Returns:
        (count, ...).
    """
    shape = rows, *scores.shape[1:]
    spread = index.view(-1, *[1] * (scores.dim() - 1)).expand_as(scores)
    largest = scores.new_zeros(shape).scatter_reduce_(0, spread, scores.detach(), "amax", include_self=False)
    powers = (scores - take_rows(largest, index)).exp()
    return powers / take_rows(add_rows(scores.new_zeros(shape), index, powers), index)
