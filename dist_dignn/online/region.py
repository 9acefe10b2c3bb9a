"""The nodes that a request solves for, and the batch that a model reads of them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse
import torch

from dist_dignn.config import Plan
from dist_dignn.distributed import Halo, LocalGraph
from dist_dignn.distributed.frontier import Frontier, Recording, Replay
from dist_dignn.distributed.relations import Relations
from dist_dignn.graph.block import offsets_of
from dist_dignn.kernels import Csr, select_kernels
from dist_dignn.loaders.batch import Batch
from dist_dignn.loaders.worker_data import features_on, normalize_rows, whole_batch
from dist_dignn.online.overlay import Overlay
from dist_dignn.pairs.keys import among, index_in
from dist_dignn.prediction.attribution import with_sums

CPU = torch.device("cpu")
HUB = 2**12
"""A node with more neighbors keeps its stored values, unless it is asked about. One more edge hardly moves it."""


@dataclass(frozen=True, eq=False)
class Region:
    """Ascending ``nodes``, with their ``rows`` of A, and the part of those that the request has ``added``."""

    overlay: Overlay
    nodes: np.ndarray
    rows: scipy.sparse.csr_array
    added: scipy.sparse.csr_array

    @classmethod
    def of(cls, overlay: Overlay, nodes: np.ndarray) -> "Region":
        stored, added = overlay.rows(nodes)
        rows = stored + added if added.nnz else stored
        rows.sort_indices()
        return cls(overlay, nodes, rows, added)

    def batch(self, config: Plan, tables: Recording | list[np.ndarray] | None) -> Batch:
        """With a frontier that records ``tables`` or reads them. Without any, the region must be the whole graph."""
        overlay = self.overlay
        info = overlay.stored.info
        dtype = getattr(torch, config.dtype)
        count = len(self.nodes)
        columns, numbers = self._numbered
        edges = overlay.edges_at(self.nodes, self.rows)
        summary = edges.summary(self.rows.nnz) if edges and config.edge_features else None
        terms = edges.terms(self.rows.indptr) if edges and info.relations else None
        degree = torch.from_numpy(self.rows.sum(1, np.float64)).to(dtype)
        halo = Halo.empty(count)
        kernels = select_kernels(config.backend, CPU)

        def side(chosen: np.ndarray, width: int, weighted: bool) -> dict:
            entries = np.flatnonzero(chosen)
            offsets = torch.from_numpy(offsets_of(chosen)[self.rows.indptr])
            csr = Csr(offsets, torch.from_numpy(numbers[entries]), width)
            return {
                "csr": csr,
                "weight": torch.from_numpy(self.rows.data[entries]).to(dtype) if weighted else None,
                "degree": degree,
                "halo": halo,
                "kernels": kernels,
                "edge_attr": None if summary is None else torch.from_numpy(summary[entries]).to(dtype),
                "relations": terms and Relations.of(terms.take(entries), csr, degree),
            }

        inner = side(numbers < count, count, overlay.stored.block.weights is not None)
        graph = LocalGraph(**inner, symmetric=info.symmetric, mean_degree=info.entries / info.nodes)
        if tables is not None:
            tape = (
                tables
                if isinstance(tables, Recording)
                else Replay(iter(tables), self.nodes, columns, self._added_in(columns))
            )
            graph = replace(
                graph, boundary=Frontier(**side(numbers >= count, len(columns), True), symmetric=False, tape=tape)
            )
        features = overlay.features(self.nodes, np.diff(self.rows.indptr)).astype(config.dtype, copy=False)
        features = normalize_rows(features) if config.normalize_features else features
        read = edges if config.edge_features else None
        batch = whole_batch(
            graph, torch.from_numpy(self.nodes), features_on(CPU, features), read, config.matmul == "bfloat16"
        )
        return with_sums(batch) if config.encoder == "ax" else batch

    @cached_property
    def _numbered(self) -> tuple[np.ndarray, np.ndarray]:
        """The region's nodes and then those that send to it, and each entry's index among them."""
        if len(self.nodes) == self.overlay.nodes:
            return self.nodes, self.rows.indices.astype(np.int32)
        named, numbers = np.unique(self.rows.indices, return_inverse=True)
        places = index_in(named, self.nodes)
        outside = places < 0
        places[outside] = len(self.nodes) + np.arange(outside.sum())
        return np.concatenate([self.nodes, named[outside]]), places[numbers].astype(np.int32)

    def _added_in(self, columns: np.ndarray) -> scipy.sparse.csr_array:
        added = self.added
        count = len(self.nodes)
        inside = index_in(added.indices, self.nodes)
        numbers = np.where(inside >= 0, inside, count + np.searchsorted(columns[count:], added.indices))
        return scipy.sparse.csr_array((added.data.astype(np.float64), numbers, added.indptr), (count, len(columns)))

    def residual(self, replay: Replay) -> float:
        """The most that the weighted mean of its neighbors has moved at any node outside, in any of the tables."""
        overlay = self.overlay
        stored, added = (own.tocoo() for own in overlay.rows(self.nodes, outgoing=True))
        leaving = [~among(own.col, self.nodes) for own in (stored, added)]
        outside, places = np.unique(
            np.concatenate([stored.col[leaving[0]], added.col[leaving[1]]]), return_inverse=True
        )
        if not len(outside):
            return 0
        old, new = (
            scipy.sparse.csr_array((own.data[chosen], (rows, own.row[chosen])), (len(outside), len(self.nodes)))
            for own, chosen, rows in zip((stored, added), leaving, np.split(places, [leaving[0].sum()]), strict=True)
        )
        gained = new.sum(1)[:, None]
        degrees = overlay.stored.weighted_degrees[outside, None] + gained
        largest = 0.0
        for table, values in replay.written:
            moved = old @ (values - table.inside()).numpy()
            if new.nnz:
                moved += new @ values.numpy() - gained * table.table[outside]
            largest = max(largest, float((np.abs(moved, out=moved).max(1, keepdims=True) / degrees).max()))
        return largest

    def share_from_outside(self, asked: np.ndarray) -> float:
        """About the share of the request's change that reaches the ``asked`` nodes by way of nodes outside.

        Two steps of a random walk from those meet two steps of the change. The graph must be symmetric.
        """
        overlay = self.overlay
        if not among(overlay.touched[overlay.stored_degrees(overlay.touched) <= HUB], self.nodes).all():
            return np.inf
        columns, numbers = self._numbered
        count = len(self.nodes)
        rows = scipy.sparse.csr_array((self.rows.data, numbers, self.rows.indptr), (count, len(columns)))
        degrees = rows.sum(1).clip(min=1e-30)
        walking = np.isin(self.nodes, asked) / degrees
        walking += (walking @ rows)[:count] / degrees
        changed = np.maximum(np.isin(self.nodes, overlay.changes.described), self.added.sum(1) / degrees)
        changed += (changed @ rows)[:count] / degrees
        outside = overlay.stored.weighted_degrees.take(columns[count:], mode="clip").clip(min=1e-30)
        return float((walking @ rows)[count:] @ ((changed @ rows)[count:] / outside))

    def grown(self, entries: int) -> "Region":
        """With the nodes that are bound most to it, ring after ring, until it has about so many entries."""
        overlay = self.overlay
        nodes = ring = self.nodes
        room = entries - self.rows.nnz
        while room > 0 and len(ring):
            named, links = np.unique(overlay.neighbors(ring), return_counts=True)
            sizes = 1 + overlay.stored_degrees(named)
            open_to_it = ~among(named, nodes) & (sizes <= HUB)
            named, links, sizes = named[open_to_it], links[open_to_it], sizes[open_to_it]
            order = np.argsort(-links / sizes, kind="stable")
            ring = np.sort(named[order[sizes[order].cumsum() <= room]])
            room -= sizes.sum()
            nodes = np.sort(np.concatenate([nodes, ring]), kind="stable")
        return self if len(nodes) == len(self.nodes) else Region.of(overlay, nodes)
