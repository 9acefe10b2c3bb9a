"""Batches of whole graphs. No edge leaves a graph, and no graph its worker, so a batch has no halo."""

from dataclasses import replace

import numpy as np
import torch

from dist_dignn.distributed import LocalGraph
from dist_dignn.graph.block import offsets_of
from dist_dignn.kernels import Csr
from dist_dignn.kernels.transfer import upload
from dist_dignn.partition import Shard


class ShardGraphs:
    """The graphs of one shard, numbered from 0."""

    def __init__(self, shard: Shard) -> None:
        assert shard.block.graphs is not None
        self._block = shard.block
        _, self.first_rows, self.members, self._sizes = np.unique(
            shard.block.graphs, return_index=True, return_inverse=True, return_counts=True
        )
        self._rows = np.argsort(self.members, kind="stable")
        self._starts = offsets_of(self._sizes)
        self._number = np.empty(len(shard.ids), np.int32)

    def having(self, marked: np.ndarray) -> np.ndarray:
        """Whether each graph has any of the ``marked`` rows."""
        return np.bincount(self.members[marked], minlength=len(self.first_rows)) > 0

    def take(self, graphs: np.ndarray, whole: LocalGraph) -> tuple[np.ndarray, np.ndarray, LocalGraph]:
        """The shard's rows that make up ``graphs``, how many each has, and their adjacency."""
        sizes = self._sizes[graphs]
        device = whole.degree.device
        rows = self._rows[np.repeat(self._starts[graphs] - offsets_of(sizes)[:-1], sizes) + np.arange(sizes.sum())]
        self._number[rows] = np.arange(len(rows))
        offsets, entries = self._block.entries_of(rows)
        csr = Csr(torch.from_numpy(offsets), torch.from_numpy(self._number[self._block.neighbors[entries]]), len(rows))
        if whole.symmetric and device.type != "cpu":
            _ = csr.half
        weight = None if whole.weight is None else whole.weight[upload(torch.from_numpy(entries), device)]
        degree = whole.degree[upload(torch.from_numpy(rows), device)]
        halo = replace(whole.halo, owned=len(rows))
        graph = replace(whole, csr=csr.to(device), weight=weight, degree=degree, halo=halo)
        return (
            rows,
            sizes,
            replace(graph, edge_attr=whole.edge_attr_of(entries), relations=whole.relations_of(entries, csr)),
        )
