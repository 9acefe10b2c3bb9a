"""A stage's linear solve on a region, as a correction to the stored solution."""

from collections.abc import Callable

import numpy as np
import scipy.sparse
import torch
from scipy.sparse.linalg import splu
from torch import Tensor

from dist_dignn.distributed import Group, LocalGraph
from dist_dignn.distributed.frontier import Recording, Replay, Stored, rows_of_adjacency, tape_of
from dist_dignn.solvers.conjugate_gradient import conjugate_gradient

MAX_DENSE = 512
"""A region with more nodes is solved as a sparse system."""
MAX_FACTORED_DEGREE = 5
"""With more entries in a row, a factorization fills in, and conjugate gradients need few steps."""
TOL = 1e-3
MAX_SWEEPS = 200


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
        defect = diagonal * exact - graph.multiply(exact) - mass[:, None] * x
        tape.keep(defect / torch.where(diagonal > 0, diagonal, 1))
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
    stored = replay.stored().read()
    diagonal = mass + torch.from_numpy(rows.sum(1))
    defect = mass[:, None] * x + diagonal[:, None] * _relative_defects(rows, replay.stored())
    defect += torch.from_numpy(rows @ stored.numpy()) - diagonal[:, None] * stored[:count]
    return stored[:count] + _RegionSystem(rows[:, :count], diagonal).solve(defect)


def _relative_defects(rows: scipy.sparse.csr_array, table: Stored) -> Tensor:
    """They vary slowly along the edges, so a new node gets the mean of its neighbors'."""
    defects = table.inside()
    for node in np.flatnonzero(table.replay.nodes >= len(table.table)):
        own = slice(*rows.indptr[node : node + 2])
        shares = torch.from_numpy(rows.data[own] / rows.data[own].sum())
        defects[node] = shares @ table.of_nodes(table.replay.columns[rows.indices[own]])
    return defects


class _RegionSystem:
    """``diag(diagonal) − inner``. The edges that leave the region count only in the diagonal."""

    def __init__(self, inner: scipy.sparse.csr_array, diagonal: Tensor) -> None:
        self._inner = inner
        self._diagonal = diagonal[:, None]
        self.mass = diagonal - torch.from_numpy(inner.sum(1))
        self.sharing = Group()

    def solve(self, rhs: Tensor) -> Tensor:
        inner = self._inner
        if len(rhs) <= MAX_DENSE:
            return torch.linalg.solve(self._diagonal[:, 0].diag() - torch.from_numpy(inner.toarray()), rhs)
        if inner.nnz > MAX_FACTORED_DEGREE * len(rhs) and not (inner != inner.T).nnz:
            return conjugate_gradient(self, rhs, tol=TOL, max_sweeps=MAX_SWEEPS).z
        matrix = scipy.sparse.diags_array(self._diagonal[:, 0].numpy()) - inner
        return torch.from_numpy(np.ascontiguousarray(splu(matrix.tocsc(), "MMD_AT_PLUS_A").solve(rhs.numpy())))

    def apply(self, z: Tensor) -> Tensor:
        return self._diagonal * z - torch.from_numpy(self._inner @ z.numpy())

    def precondition(self, x: Tensor) -> Tensor:
        return x / self._diagonal

    def dots(self, a: Tensor, b: Tensor) -> Tensor:
        return (a * b).sum(0)
