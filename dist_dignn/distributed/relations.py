"""Which relations the entries of a worker's adjacency stand for, in the layout that a layer reads.

An edge of relation r has the *kind* 2r at its target and 2r + 1 at its source. An entry has a *term* for each kind
that joins its two nodes, and a *group* holds the terms of one kind at one node.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from dist_dignn.graph.block import offsets_of
from dist_dignn.kernels import Csr
from dist_dignn.kernels.transfer import ON_HOST, upload


@dataclass(frozen=True, eq=False)
class Terms:
    """On the host, entry after entry.

    Attributes:
        offsets: (entries + 1,).
        shares: Each term's share of the edges of its group in the whole graph.
        degrees: The number of those edges.
    """

    offsets: np.ndarray
    kinds: np.ndarray
    shares: np.ndarray
    degrees: np.ndarray

    @classmethod
    def of(cls, entries: np.ndarray, kinds: np.ndarray, offsets: np.ndarray) -> "Terms":
        """From the entry and the kind of each edge, in an adjacency with these ``offsets``."""
        count = int(kinds.max(initial=0)) + 1
        keys, repeats = np.unique(entries * count + kinds, return_counts=True)
        entries, kinds = np.divmod(keys, count)
        rows = np.searchsorted(offsets, entries, "right") - 1
        groups = np.unique(rows * count + kinds, return_inverse=True)[1]
        degrees = np.bincount(groups, repeats)[groups]
        sizes = np.bincount(entries, minlength=offsets[-1])
        return cls(offsets_of(sizes), kinds.astype(np.int16), repeats / degrees, degrees.astype(np.float32))

    def take(self, entries: np.ndarray) -> "Terms":
        sizes = self.offsets[entries + 1] - self.offsets[entries]
        offsets = offsets_of(sizes)
        chosen = np.repeat(self.offsets[entries] - offsets[:-1], sizes) + np.arange(offsets[-1])
        return Terms(offsets, self.kinds[chosen], self.shares[chosen], self.degrees[chosen])


@dataclass(frozen=True, eq=False)
class Relations:
    """The terms of one graph, ordered by kind and then by node.

    Attributes:
        csr: A row for each group, and an entry for each term. Its columns are those of the graph.
        sizes: The number of groups of each kind, up to the last that has any.
        nodes: (groups,), the graph's row.
        degrees: (groups,).
        entries: (terms,), the graph's entry.
        kinds: (terms,).
        shares: (terms,).
    """

    terms: Terms = field(metadata=ON_HOST)
    csr: Csr
    sizes: list[int]
    nodes: Tensor
    degrees: Tensor
    entries: Tensor
    kinds: Tensor
    shares: Tensor

    @cached_property
    def _by_kind(self) -> dict[int, tuple[slice, Csr, slice]]:
        return {}

    def of_kind(self, kind: int) -> tuple[slice, Csr, slice]:
        """Its groups, their pattern, and its terms."""
        if kind not in self._by_kind:
            groups = slice(sum(self.sizes[:kind]), sum(self.sizes[: kind + 1]))
            self._by_kind[kind] = groups, *self.csr.row_chunk(groups)
        return self._by_kind[kind]

    @classmethod
    def of(cls, terms: Terms, pattern: Csr, like: Tensor) -> "Relations":
        """``pattern`` is the graph's, on the host. The tensors get the device and the type of ``like``."""
        order = np.argsort(terms.kinds, kind="stable")
        entries = np.repeat(np.arange(pattern.entries), np.diff(terms.offsets))[order]
        kinds = terms.kinds[order].astype(np.int64)
        rows = pattern.entry_rows().numpy()[entries]
        firsts = np.flatnonzero(np.diff(kinds * pattern.rows + rows, prepend=-1))
        offsets = torch.from_numpy(np.append(firsts, len(entries)))
        csr = Csr(offsets, torch.from_numpy(pattern.columns.numpy()[entries]), pattern.width)
        if not like.is_cpu:
            _ = csr.transpose

        def placed(values: np.ndarray) -> Tensor:
            tensor = torch.from_numpy(values)
            return upload(tensor.to(like.dtype) if tensor.is_floating_point() else tensor, like.device)

        columns = rows[firsts], terms.degrees[order[firsts]], entries, kinds, terms.shares[order]
        return cls(terms, csr.to(like.device), np.bincount(kinds[firsts]).tolist(), *map(placed, columns))
