"""The pattern of a sparse matrix. Values travel beside it, one an entry."""

from dataclasses import dataclass
from functools import cached_property

import scipy.sparse
import torch
from torch import Tensor

from dist_dignn.kernels.transfer import upload
from dist_dignn.kernels.upper_triangle import upper_triangle

DISTANCE_EPSILON = 1e-6
"""The ε of the paper's equation 10."""


@dataclass(frozen=True, eq=False)
class Csr:
    offsets: Tensor
    """int64, (rows + 1,): row ``i`` holds the entries ``offsets[i]`` to ``offsets[i + 1]``."""
    columns: Tensor
    """int32, (entries,)."""
    width: int

    @classmethod
    def from_counts(cls, counts: Tensor, columns: Tensor, width: int) -> "Csr":
        return cls(torch.cat([counts.new_zeros(1), counts.cumsum(0)]), columns.int(), width)

    @property
    def rows(self) -> int:
        return len(self.offsets) - 1

    @property
    def entries(self) -> int:
        return len(self.columns)

    def entry_rows(self) -> Tensor:
        """The row of each entry."""
        return torch.repeat_interleave(self.offsets.diff(), output_size=self.entries)

    def row_chunk(self, rows: slice) -> tuple["Csr", slice]:
        """Some consecutive rows, and where their entries are."""
        first, last, _ = rows.indices(self.rows)
        offsets = self.offsets[first : last + 1]
        entries = slice(int(offsets[0]), int(offsets[-1]))
        return Csr(offsets - entries.start, self.columns[entries], self.width), entries

    def to(self, device: torch.device) -> "Csr":
        """``half`` and ``remote`` go along if they are known: on a device, their sizes would have to be read back."""
        moved = Csr(upload(self.offsets, device), upload(self.columns, device), self.width)
        for name in vars(self).keys() & {"half", "remote"}:
            pattern, places = getattr(self, name)
            vars(moved)[name] = pattern.to(device), upload(places, device)
        return moved

    @property
    def _position_type(self) -> torch.dtype:
        return torch.int32 if self.entries < 2**31 else torch.int64

    @cached_property
    def half(self) -> tuple["Csr", Tensor]:
        """Of a symmetric graph: a pattern with each edge once, and for each entry here its edge's position there."""
        if self.columns.is_cpu:
            places = torch.empty(self.entries, dtype=self._position_type)
            offsets, columns = upper_triangle(self.offsets.numpy(), self.columns.numpy(), places.numpy())
            return Csr(torch.from_numpy(offsets), torch.from_numpy(columns), self.width), places
        rows = self.entry_rows()
        columns = self.columns.long()
        edges = torch.minimum(rows, columns) * self.width + torch.maximum(rows, columns)
        kept = torch.nonzero(columns >= rows)[:, 0]
        names, order = edges[kept].sort()
        places = order[torch.searchsorted(names, edges)].to(self._position_type)
        return Csr(torch.searchsorted(kept, self.offsets), self.columns[kept], self.width), places

    @cached_property
    def remote(self) -> tuple["Csr", Tensor]:
        """The entries that name the halo, with its columns numbered from 0, and their positions in this pattern."""
        places = torch.nonzero(self.columns >= self.rows)[:, 0]
        offsets = torch.searchsorted(places, self.offsets)
        return Csr(offsets, self.columns[places] - self.rows, self.width - self.rows), places

    @cached_property
    def transpose(self) -> tuple["Csr", Tensor]:
        """The transposed pattern, and for each of its entries the position in this one."""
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
