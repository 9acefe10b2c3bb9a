"""The rules for an edge list."""

import numpy as np
import scipy.sparse

from dist_dignn.errors import InputError
from dist_dignn.graph.block import BLOCK_ELEMENTS

WEIGHT_RULE = "Weights must be finite in float32 and not negative; zero means no edge."


def invalid_weights(weights: np.ndarray) -> np.ndarray:
    return ~((weights >= 0) & (weights <= np.finfo(np.float32).max))


def summed_weights(sums: np.ndarray) -> np.ndarray:
    """As float32."""
    with np.errstate(over="ignore"):
        weights = sums.astype(np.float32, copy=False)
    if np.isinf(weights).any():
        raise InputError("The weights of a repeated edge add up to more than float32 holds. Scale the weights down.")
    return weights


def merge_repeats(
    rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, shape: tuple[int, int], weighted: bool
) -> scipy.sparse.csr_array:
    """Repeats of an unweighted edge count once, and those of a weighted one add up. Self-loops stay."""
    # In float64, so that the order of the repeats does not show.
    values = weights.astype(np.float64 if weighted else np.float32)
    matrix = scipy.sparse.csr_array((values, (rows, columns)), shape=shape)
    matrix.data = summed_weights(matrix.data)
    if not weighted:
        matrix.data[:] = 1
    return matrix


def symmetrize(forward: scipy.sparse.csr_array, backward: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    """In an undirected graph, an edge listed in both directions is one edge, with the greater of the two weights."""
    matrix = forward.maximum(backward).tocsr()
    matrix.sort_indices()
    return matrix


def cuts(sizes: np.ndarray) -> np.ndarray:
    """Return the boundaries that divide the nodes into blocks, from 0 to the number of nodes."""
    totals = np.cumsum(sizes, dtype=np.int64)
    inner = np.searchsorted(totals, np.arange(BLOCK_ELEMENTS, sizes.sum(dtype=np.int64) + 1, BLOCK_ELEMENTS))
    return np.concatenate([[0], np.unique(inner[inner > 0]), [len(sizes)]])
