"""A stage's linear solve on a region, as a correction to the stored solution."""

from collections.abc import Callable

import numpy as np
import scipy.sparse
import torch
from scipy.sparse.linalg import splu
from torch import Tensor

from dist_dignn.distributed import LocalGraph
from dist_dignn.distributed.frontier import Recording, Replay, rows_of_adjacency, tape_of

MAX_DENSE = 768
"""A region with more nodes is solved as a sparse system."""


def solved(graph: LocalGraph, mass: Tensor, x: Tensor, on_whole_graph: Callable[[], Tensor]) -> Tensor:
    """z with ``(diag(mass + d) − A) z = mass ⊙ x``, in float64.

    A stage stops its solve early, so the stored z leaves a defect. A region is solved with that same defect, and so
    keeps its stored values where nothing has changed.
    """
    tape = tape_of(graph)
    if isinstance(tape, Replay):
        return _on_region(rows_of_adjacency(graph), tape, mass.double(), x.double())
    z = on_whole_graph()
    if isinstance(tape, Recording):
        exact = z.double()
        diagonal = mass[:, None] + graph.multiply(exact.new_ones(len(z), 1))
        tape.keep(exact)
        tape.keep(diagonal * exact - graph.multiply(exact) - mass[:, None] * x)
    return z


def skip_solve(graph: LocalGraph) -> bool:
    """On a region, pass over the tables of a solve that nothing there needs. Returns whether it is a region."""
    if not isinstance(tape := tape_of(graph), Replay):
        return False
    tape.stored()
    tape.stored()
    return True


def _on_region(rows: scipy.sparse.csr_array, replay: Replay, mass: Tensor, x: Tensor) -> Tensor:
    count = rows.shape[0]
    stored = replay.stored().read().numpy()
    stored[:count] = 0
    rhs = (mass[:, None] * x + replay.stored().inside()).numpy() + rows @ stored
    return solve_directly(scipy.sparse.diags_array(mass.numpy() + rows.sum(1)) - rows[:, :count], rhs)


def solve_directly(matrix: scipy.sparse.csr_array, rhs: np.ndarray) -> Tensor:
    if matrix.shape[0] <= MAX_DENSE:
        return torch.linalg.solve(torch.from_numpy(matrix.toarray()), torch.from_numpy(rhs))
    return torch.from_numpy(np.ascontiguousarray(splu(matrix.tocsc(), "MMD_AT_PLUS_A").solve(rhs)))
