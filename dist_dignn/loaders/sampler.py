"""Sampling hop by hop. A worker expands the nodes that it owns, and sends the others' to their owners."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from dist_dignn.distributed import Group, Halo, LocalGraph
from dist_dignn.graph.block import offsets_of
from dist_dignn.kernels import Csr, counter_rng
from dist_dignn.kernels.transfer import upload
from dist_dignn.loaders.draw import draw_entries, mark_unseen
from dist_dignn.partition import Shard

ALL = -1
"""The fanout that takes every neighbor."""


@dataclass(frozen=True, eq=False)
class Subgraph:
    """One worker's share of a sampled graph."""

    rows: np.ndarray
    """Its nodes, as rows of the shard: the seeds first, then hop after hop."""
    graph: LocalGraph
    """Directed. The last hop's rows are empty, and every node keeps its true degree."""
    table_rows: np.ndarray | None = None
    """The rows of the shard that ``links`` reads, for a model with a one-hop encoder."""
    links: LocalGraph | None = None
    """One more hop, from each of ``rows`` to ``table_rows`` and their halo."""


@dataclass(frozen=True, eq=False)
class _Edges:
    counts: np.ndarray
    columns: np.ndarray
    """In the shard's numbering."""
    weights: np.ndarray
    entries: np.ndarray


class NeighborSampler:
    """A sampled edge is scaled by degree / sample size, so that the sampled operator is unbiased.

    ``whole`` is the shard's own graph. ``group`` must be one that training does not use, if both run at once.
    """

    def __init__(
        self, shard: Shard, whole: LocalGraph, group: Group, fanouts: Sequence[int], table_fanout: int | None
    ) -> None:
        self._shard = shard
        self._whole = whole
        self._group = group
        self._fanouts = fanouts
        self._table_fanout = table_fanout
        self._owned = len(shard.ids)
        self._degree = whole.degree.cpu().numpy()
        # Scratch, so that a step costs what it samples and not what the shard holds.
        self._seen = np.zeros(whole.csr.width, bool)
        self._number = np.empty(whole.csr.width, np.int32)

    def sample(self, seeds: np.ndarray, rng_key: tuple[int, ...]) -> Subgraph:
        """``seeds`` are distinct rows of the shard. ``rng_key`` sets this draw apart from any other."""
        self._seen[seeds] = True
        hops = [seeds]
        edges = []
        halos = []
        for fanout in self._fanouts:
            edges.append(self._draw(hops[-1], fanout, counter_rng.stream(*rng_key, "neighbors")))
            frontier, halo = self._reach(edges[-1].columns)
            hops.append(frontier)
            halos.append(halo)
        edges.append(self._draw(hops[-1], 0, 0))
        rows = np.concatenate(hops)
        graph = self._assemble(rows, edges, rows, np.sort(np.concatenate(halos)))
        if self._table_fanout is None:
            return Subgraph(rows, graph)
        links = self._draw(rows, self._table_fanout, counter_rng.stream(*rng_key, "table"))
        table_rows, halo = self._reach(links.columns)
        return Subgraph(rows, graph, table_rows, self._assemble(rows, [links], table_rows, halo))

    def _draw(self, rows: np.ndarray, fanout: int, stream: int) -> _Edges:
        block = self._shard.block
        starts = block.offsets[rows]
        degrees = block.offsets[rows + 1] - starts
        counts = degrees if fanout == ALL else np.minimum(degrees, fanout)
        entries = draw_entries(starts, degrees, counts, counter_rng.row_keys(stream, self._shard.ids[rows]))
        weights = np.repeat((degrees / np.maximum(counts, 1)).astype(self._degree.dtype), counts)
        if block.weights is not None:
            weights *= block.weights[entries]
        return _Edges(counts, block.neighbors[entries], weights, entries)

    def _reach(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nodes not seen before: this worker's that any worker names, and the others' that this one names."""
        new = self._first_seen(columns)
        own, halo = np.split(new, [np.searchsorted(new, self._owned)])
        owners, rows = self._whereabouts(halo)
        asked, _ = self._group.route(rows, torch.bincount(owners, minlength=self._group.size).tolist())
        return np.concatenate([own, self._first_seen(asked.numpy())]), halo

    def _first_seen(self, nodes: np.ndarray) -> np.ndarray:
        return mark_unseen(nodes.astype(np.int32, copy=False), self._seen)

    def _whereabouts(self, halo: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        shard = self._shard
        indices = halo - self._owned
        return torch.from_numpy(shard.halo_owners[indices]), torch.from_numpy(shard.halo_rows[indices])

    def _assemble(self, rows: np.ndarray, edges: list[_Edges], owned: np.ndarray, halo: np.ndarray) -> LocalGraph:
        """The graph of ``edges``, with its columns renumbered as ``owned`` and then ``halo``. It resets the scratch."""
        named = np.concatenate([owned, halo])
        whole = self._whole
        self._seen[named] = False
        self._number[named] = np.arange(len(named))
        plan = Halo.plan(self._group, len(owned), *self._whereabouts(halo))
        send_rows = torch.from_numpy(self._number[plan.send_rows.numpy()])
        plan = replace(plan, group=whole.halo.group, send_rows=send_rows, exchange=whole.halo.exchange)

        offsets = offsets_of(np.concatenate([hop.counts for hop in edges]))
        columns = self._number[np.concatenate([hop.columns for hop in edges])]
        device = whole.degree.device
        csr = Csr(torch.from_numpy(offsets), torch.from_numpy(columns), len(named))
        if plan.codec:
            _ = csr.remote
        csr = csr.to(device)
        _ = csr.transpose  # Backward will need it, and here it is off the training thread.
        weight = upload(torch.from_numpy(np.concatenate([hop.weights for hop in edges])), device)
        degree = upload(torch.from_numpy(self._degree[rows]), device)
        summary = whole.edge_attr_of(np.concatenate([hop.entries for hop in edges]))
        return LocalGraph(csr, weight, degree, False, plan.to(device), whole.kernels, edge_attr=summary)
