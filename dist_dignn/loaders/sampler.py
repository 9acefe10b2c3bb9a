"""Sampling hop by hop. A worker expands the nodes that it owns, and sends the others' to their owners."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from dist_dignn.distributed import Halo, LocalGraph
from dist_dignn.distributed.graph import Core
from dist_dignn.graph.block import offsets_of
from dist_dignn.kernels import Csr, counter_rng
from dist_dignn.kernels.transfer import upload
from dist_dignn.loaders.batch import Demand
from dist_dignn.loaders.draw import draw_hop, mark_unseen, sum_rows
from dist_dignn.loaders.worker_data import WorkerData


@dataclass(frozen=True, eq=False)
class Subgraph:
    """One worker's share of a sampled graph."""

    rows: np.ndarray
    """Its nodes, as rows of the shard: the seeds first, then hop after hop."""
    graph: LocalGraph
    """Directed. The last hop's rows are empty, or left out if there is an ``inner``. Nodes keep their true degree."""
    inner: "Subgraph | None" = None
    """The nodes that the next layer reads, for which ``graph`` has rows."""
    feature_sums: np.ndarray | None = None
    """``A X`` for each of ``rows``."""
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

    @classmethod
    def join(cls, hops: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(hop).values() for hop in hops), strict=True)))

    def take(self, indices: np.ndarray) -> "_Edges":
        """The entries at these ascending ``indices``, in the same rows."""
        counts = np.diff(np.searchsorted(indices, offsets_of(self.counts)))
        return _Edges(counts, self.columns[indices], self.weights[indices], self.entries[indices])


@dataclass(frozen=True, eq=False)
class _Hops:
    """For each hop: its own nodes, the edges into those, and the other workers' nodes that these edges first name."""

    nodes: list[np.ndarray]
    edges: list[_Edges]
    halos: list[np.ndarray]

    def rows(self, depth: int) -> np.ndarray:
        """The nodes within ``depth`` hops of the seeds."""
        return np.concatenate(self.nodes[: depth + 1])

    def halo(self, depth: int) -> np.ndarray:
        """What the edges into ``rows(depth)`` name of other workers' nodes."""
        return np.sort(np.concatenate([self.nodes[0][:0], *self.halos[: depth + 1]]))


class NeighborSampler:
    """A sampled edge is scaled by degree / sample size, so that the sampled operator is unbiased.

    It communicates over ``data.side_group``, so ``sample`` may run beside training.

    Args:
        fanouts: The neighbors to draw for a node at each hop, where −1 takes them all.
        table_fanout: The same for the extra hop of a one-hop encoder.
        demand: What the network reads. Nothing else is drawn.
    """

    def __init__(self, data: WorkerData, fanouts: Sequence[int], table_fanout: int, demand: Demand) -> None:
        self._data = data
        self._shard = data.shard
        self._whole = data.whole.graph
        self._group = data.side_group
        self._owned = len(data.shard.ids)
        self._degree = self._whole.degree.cpu().numpy()
        self._fanouts = fanouts[: demand.layers]
        self._layers = demand.layers
        self._ends_in_solve = demand.ends_in_solve
        sums = demand.feature_sums and isinstance(data.features, np.ndarray)
        self._sums_last_hop = sums and demand.layers == len(self._fanouts)
        self._exact_sums = data.feature_sums() if sums and demand.layers is None else None
        self._table_fanout = table_fanout if data.samples_extra_hop and self._exact_sums is None else None
        # Scratch, so that a step costs what it samples and not what the shard holds.
        self._seen = np.zeros(self._whole.csr.width, bool)
        self._number = np.empty(self._whole.csr.width, np.int32)

    def sample(self, seeds: np.ndarray, rng_key: tuple[int, ...]) -> Subgraph:
        """``seeds`` are distinct rows of the shard. ``rng_key`` sets this draw apart from any other."""
        hops = self._expand(seeds, counter_rng.stream(*rng_key, "neighbors"))
        if self._layers is not None:
            part = self._trimmed(hops, self._layers - self._sums_last_hop)
            return replace(part, feature_sums=self._sums(_Edges.join(hops.edges))) if self._sums_last_hop else part
        part = self._square(hops)
        if self._exact_sums is not None:
            return replace(part, feature_sums=self._exact_sums.take(part.rows, 0))
        if self._table_fanout is None:
            return part
        links = self._draw(part.rows, self._table_fanout, counter_rng.stream(*rng_key, "table"))
        table_rows, halo = self._reach(links.columns)
        graph = self._assemble(links, table_rows, halo)
        return replace(part, table_rows=table_rows, links=replace(graph, degree=part.graph.degree))

    def _expand(self, seeds: np.ndarray, stream: int) -> _Hops:
        """A last hop that is summed is drawn but not followed. Otherwise the last nodes get no edges."""
        *followed, last = self._fanouts if self._sums_last_hop else (*self._fanouts, 0)
        self._seen[seeds] = True
        hops = _Hops([seeds], [], [])
        for fanout in followed:
            hops.edges.append(self._draw(hops.nodes[-1], fanout, stream))
            frontier, halo = self._reach(hops.edges[-1].columns)
            hops.nodes.append(frontier)
            hops.halos.append(halo)
        hops.edges.append(self._draw(hops.nodes[-1], last, stream))
        return hops

    def _trimmed(self, hops: _Hops, layers: int) -> Subgraph:
        """A graph for each of the last ``layers``, with only the rows that the layers after it read."""
        seeds = hops.nodes[0]
        part = Subgraph(seeds, self._assemble(self._draw(seeds, 0, 0), seeds, seeds[:0]))
        for depth in range(layers):
            sources = hops.rows(depth + 1)
            graph = self._assemble(_Edges.join(hops.edges[: depth + 1]), sources, hops.halo(depth))
            part = Subgraph(sources, graph, part)
        return part

    def _square(self, hops: _Hops) -> Subgraph:
        """One graph of all the hops."""
        depth = len(self._fanouts)
        rows = hops.rows(depth)
        halo = hops.halo(depth)
        graph = self._assemble(_Edges.join(hops.edges), rows, halo)
        if not self._ends_in_solve:
            return Subgraph(rows, graph)
        return Subgraph(rows, replace(graph, core=self._core(hops, rows, halo)))

    def _core(self, hops: _Hops, rows: np.ndarray, halo: np.ndarray) -> Core:
        """The nodes before the last hop. Only its owner knows whether a node of the ``halo`` is among them."""
        inner_rows = rows[: len(rows) - len(hops.nodes[-1])]
        edges = _Edges.join(hops.edges[:-1])
        plan = self._plan(rows, halo)
        inside = plan.extend((torch.arange(len(rows)) < len(inner_rows)).byte()).bool().numpy()
        within = inside[self._number[edges.columns]]
        entries = np.flatnonzero(within)
        graph = self._assemble(edges.take(entries), inner_rows, halo[inside[len(rows) :]])
        return Core(graph, self._data.upload(entries), self._data.upload(~within))

    def _sums(self, edges: _Edges) -> np.ndarray:
        """``Σ_j w_ij x_j`` over the ``edges``. Only other workers' rows of the features are copied."""
        remote = np.flatnonzero(edges.columns >= self._owned)
        halo, indices = np.unique(edges.columns[remote], return_inverse=True)
        plan = Halo.plan(self._group, self._owned, *self._whereabouts(halo))
        sent = torch.from_numpy(self._data.features[plan.send_rows.numpy()])
        fetched = sent.new_empty(plan.size, sent.shape[1])
        self._group.exchange(sent, plan.send_counts, fetched, plan.receive_counts)
        columns = edges.columns.copy()
        columns[remote] = self._owned + indices
        return sum_rows(edges.counts, columns, edges.weights, self._data.features, fetched.numpy())

    def _draw(self, rows: np.ndarray, fanout: int, stream: int) -> _Edges:
        block = self._shard.block
        drawn = rows if fanout else rows[:0]
        keys = counter_rng.row_keys(stream, self._shard.ids[drawn])
        counts, columns, scales, entries = draw_hop(block.offsets, block.neighbors, drawn, keys, fanout)
        weights = scales.astype(self._degree.dtype)
        if block.weights is not None:
            weights *= block.weights[entries]
        return _Edges(counts if fanout else np.zeros(len(rows), np.int64), columns, weights, entries)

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

    def _plan(self, owned: np.ndarray, halo: np.ndarray) -> Halo:
        """Number the nodes as ``owned`` and then ``halo``, forget that they were seen, and plan their exchange."""
        named = np.concatenate([owned, halo])
        self._seen[named] = False
        self._number[named] = np.arange(len(named))
        plan = Halo.plan(self._group, len(owned), *self._whereabouts(halo))
        return replace(plan, send_rows=torch.from_numpy(self._number[plan.send_rows.numpy()]))

    def _assemble(self, edges: _Edges, owned: np.ndarray, halo: np.ndarray) -> LocalGraph:
        """The graph of ``edges``, whose columns are ``owned`` and then ``halo``."""
        whole = self._whole
        device = whole.degree.device
        plan = replace(self._plan(owned, halo), group=whole.halo.group, exchange=whole.halo.exchange)
        columns = torch.from_numpy(self._number[edges.columns])
        csr = Csr(torch.from_numpy(offsets_of(edges.counts)), columns, len(owned) + len(halo))
        if plan.codec:
            _ = csr.remote
        relations = whole.relations_of(edges.entries, csr)
        csr = csr.to(device)
        _ = csr.transpose  # Backward will need it, and here it is off the training thread.
        weight = upload(torch.from_numpy(edges.weights), device)
        degree = upload(torch.from_numpy(self._degree[owned]), device)
        graph = LocalGraph(csr, weight, degree, False, plan.to(device), whole.kernels, relations=relations)
        return replace(graph, edge_attr=whole.edge_attr_of(edges.entries))
