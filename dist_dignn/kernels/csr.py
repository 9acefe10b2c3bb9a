"""The sparsity pattern of a matrix. Its values are kept in a separate tensor, with one for each entry."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from dist_dignn.jit import cached_njit
from dist_dignn.kernels.transfer import upload

DISTANCE_EPSILON = 1e-6
"""The ε of the paper's equation 10."""


@dataclass(frozen=True, eq=False)
class Csr:
    """A sparsity pattern in compressed sparse row format. In a graph, row i lists the sources of node i's messages."""

    offsets: Tensor
    """int64, (rows + 1,): row ``i`` holds the entries ``offsets[i]`` to ``offsets[i + 1]``."""
    columns: Tensor
    """int32, (entries,)."""
    width: int
    """The number of columns. In a worker's graph, these are the owned nodes and then the halo."""
    longest: int | None = None
    """The most entries in a row, if the host knows that. Where all rows are short, a GPU saves a launch."""

    @classmethod
    def from_counts(cls, counts: Tensor, columns: Tensor, width: int) -> "Csr":
        """Build a pattern from the length of each row.

        Args:
            counts: (rows,), the number of entries in each row.
            columns: (entries,), the column of each entry, row after row.
            width: The number of columns.
        """
        return cls(torch.cat([counts.new_zeros(1), counts.cumsum(0)]), columns.int(), width)

    @property
    def rows(self) -> int:
        return len(self.offsets) - 1

    @property
    def entries(self) -> int:
        return len(self.columns)

    def entry_rows(self) -> Tensor:
        """Return the row of each entry, (entries,)."""
        return torch.repeat_interleave(self.offsets.diff(), output_size=self.entries)

    def row_chunk(self, rows: slice) -> tuple["Csr", slice]:
        """Return the pattern of some consecutive rows, and the slice of the entries that they hold."""
        first, last, _ = rows.indices(self.rows)
        offsets = self.offsets[first : last + 1]
        entries = slice(int(offsets[0]), int(offsets[-1]))
        return Csr(offsets - entries.start, self.columns[entries], self.width), entries

    def to(self, device: torch.device) -> "Csr":
        """Return a copy on ``device``.

        The derived patterns are copied if they are cached, since computing them there can make the host wait.
        """
        moved = Csr(upload(self.offsets, device), upload(self.columns, device), self.width, self.longest)
        for name in vars(self).keys() & {"half", "remote", "transpose"}:
            pattern, indices = getattr(self, name)
            vars(moved)[name] = pattern.to(device), upload(indices, device)
        return moved

    @property
    def _position_type(self) -> torch.dtype:
        return torch.int32 if self.entries < 2**31 else torch.int64

    @cached_property
    def half(self) -> tuple["Csr", Tensor]:
        """The upper triangle of a symmetric pattern, which has each edge once.

        Returns:
            That pattern, and for each entry of this one the index of its edge there, (entries,).
        """
        if self.columns.is_cpu:
            indices = torch.empty(self.entries, dtype=self._position_type)
            offsets, columns = _upper_triangle(self.offsets.numpy(), self.columns.numpy(), indices.numpy())
            return Csr(torch.from_numpy(offsets), torch.from_numpy(columns), self.width), indices
        rows = self.entry_rows()
        columns = self.columns.long()
        edges = torch.minimum(rows, columns) * self.width + torch.maximum(rows, columns)
        kept = torch.nonzero(columns >= rows)[:, 0]
        names, order = edges[kept].sort()
        indices = order[torch.searchsorted(names, edges)].to(self._position_type)
        return Csr(torch.searchsorted(kept, self.offsets), self.columns[kept], self.width), indices

    @cached_property
    def remote(self) -> tuple["Csr", Tensor]:
        """The entries whose column is in the halo.

        Returns:
            Their pattern, with the halo's columns numbered from 0, and the index of each in this pattern.
        """
        indices = torch.nonzero(self.columns >= self.rows)[:, 0]
        offsets = torch.searchsorted(indices, self.offsets)
        return Csr(offsets, self.columns[indices] - self.rows, self.width - self.rows), indices

    @cached_property
    def transpose(self) -> tuple["Csr", Tensor]:
        """The transposed pattern.

        Returns:
            That pattern, and for each of its entries the index in this one, (entries,).
        """
        if not self.columns.is_cpu:
            rows, order = self.columns.sort(stable=True)
            offsets = torch.searchsorted(rows, torch.arange(self.width + 1, dtype=rows.dtype, device=rows.device))
            return Csr(offsets, self.entry_rows()[order].int(), self.rows), order.to(self._position_type)
        # SciPy transposes by counting, several times faster than a sort.
        arrays = (
            torch.arange(self.entries, dtype=self._position_type).numpy(),
            self.columns.numpy(),
            self.offsets.numpy(),
        )
        flipped = scipy.sparse.csr_matrix(arrays, shape=(self.rows, self.width)).tocsc()
        pattern = Csr(torch.from_numpy(flipped.indptr).long(), torch.from_numpy(flipped.indices).int(), self.rows)
        return pattern, torch.from_numpy(flipped.data)


@cached_njit(nogil=True)
def _upper_triangle(offsets: np.ndarray, columns: np.ndarray, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets and columns of the entries (i, j) with j ≥ i, which include those in the halo.

    ``indices`` receives each entry's index among them, or that of its reverse, which must exist.
    """
    rows = len(offsets) - 1
    kept = np.zeros(rows + 1, np.int64)
    arrivals = np.zeros(rows + 1, np.int64)
    for i in range(rows):
        kept[i + 1] = kept[i]
        for j in columns[offsets[i] : offsets[i + 1]]:
            kept[i + 1] += j >= i
    upper = np.empty(kept[rows], columns.dtype)
    index_of = np.empty(rows, indices.dtype)
    for i in range(rows):
        # The rows before this one have left the positions of their entries in the first of this row's indices.
        for index in indices[offsets[i] : offsets[i] + arrivals[i]]:
            index_of[np.searchsorted(kept[: i + 1], index, "right") - 1] = index
        index = kept[i]
        for e in range(offsets[i], offsets[i + 1]):
            j = columns[e]
            if j < i:
                indices[e] = index_of[j]
                continue
            upper[index] = j
            indices[e] = index
            if i < j < rows:
                indices[offsets[j] + arrivals[j]] = index
                arrivals[j] += 1
            index += 1
    return kept, upper
