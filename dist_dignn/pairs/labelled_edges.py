"""Edges that have labels. The labels of the visible ones are part of what is known of a pair."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse
import torch

from dist_dignn.config import Plan
from dist_dignn.graph.block import TEST, TRAIN, VAL, is_labelled
from dist_dignn.graph.edge_rows import EdgeRows
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.store import GraphStore
from dist_dignn.graph.training_graph import Match
from dist_dignn.pairs.graph import HASH_FACTOR, LabeledPairs, PairGraph, PairView
from dist_dignn.pairs.signatures import CPU
from dist_dignn.pairs.splits import NO_FOLD, EdgeSplit, draw_folds
from dist_dignn.pairs.structure import PairFeatures

MAX_CLASSES = 16
"""Only so many, the largest, are inputs."""


def _means(groups: np.ndarray, count: int, values: np.ndarray) -> np.ndarray:
    """Each group's, as if it had one more member of value 0; and the logarithm of that size."""
    members = scipy.sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))), (count, len(groups)))
    sizes = 1 + np.diff(members.indptr)[:, None]
    return np.hstack([members @ values / sizes, np.log(sizes)], dtype=np.float32)


@dataclass(frozen=True, eq=False)
class _EdgeView(PairView):
    graph: "LabelledEdges"
    of_nodes: np.ndarray
    joined: np.ndarray
    """The ordered keys of the pairs that have a visible label, ascending, and then one that no pair has."""
    of_pairs: np.ndarray

    def describe(self, pairs: EdgeRows) -> PairFeatures:
        described = super().describe(pairs)
        columns = [described.features]
        if self.graph.config.known_labels:
            columns += [*self.of_nodes[described.ends]]
            for ends in (described.ends, described.ends[::-1]):
                keys = self.graph.keys(*ends, ordered=True)
                indices = np.searchsorted(self.joined, keys)
                columns.append(self.of_pairs[np.where(self.joined[indices] == keys, indices, -1)])
        columns += [pairs.features] if self.graph.config.edge_features else []
        return described._replace(features=np.hstack(columns))


class LabelledEdges(PairGraph):
    HELD_OUT = 0.1, 0.1

    def __init__(
        self,
        store: GraphStore,
        trained: GraphInfo,
        config: Plan,
        match: Match | None = None,
        device: torch.device = CPU,
    ) -> None:
        """On another graph, an edge without a label gets the one that it had in the training graph."""
        super().__init__(store, trained, config, match, device)
        if match is None or match.labelled_pairs is None or match.pair_labels is None or not len(match.labelled_pairs):
            return
        assert self.edges.labels is not None
        hashes = self.row_hashes(ordered=trained.directed_rows)
        indices = np.searchsorted(match.labelled_pairs, hashes).clip(max=len(match.labelled_pairs) - 1)
        remembered = (match.labelled_pairs[indices] == hashes) & ~self.asked()
        labels = self.edges.labels.copy()
        labels[remembered] = match.pair_labels[indices[remembered]]
        self.edges = replace(self.edges, labels=labels)

    def labels_by_hash(self) -> tuple[np.ndarray, np.ndarray]:
        """The ascending hashes of the labelled rows, and their labels. Rows that nothing tells apart are left out."""
        assert self.edges.labels is not None
        hashes = self.row_hashes(ordered=self.trained.directed_rows)
        hashes, rows, counts = np.unique(hashes, return_index=True, return_counts=True)
        kept = (counts == 1) & self.asked()[rows]
        return hashes[kept], self.edges.labels[rows[kept]]

    @classmethod
    def width(cls, trained: GraphInfo, config: Plan) -> int:
        labels = min(trained.outputs, MAX_CLASSES)
        own = trained.edge_features * config.edge_features
        known = 2 * (4 * labels + 2) + 2 * (labels + 1)
        return super().width(trained, config) + known * config.known_labels + own

    def _pair_keys(self, rows: EdgeRows) -> np.ndarray:
        """An edge and its reverse are one pair, if either this graph or the model's is undirected."""
        return self.keys(rows.sources, rows.targets, ordered=not (self.store.info.symmetric or self.trained.symmetric))

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The ascending keys of the pairs that have a row, and each row's index among them."""
        return np.unique(self._pair_keys(self.edges), return_inverse=True)

    @cached_property
    def groups(self) -> np.ndarray:
        """The rows with the same ends and the same time may be copies of one edge."""
        edges = self.edges
        groups = self._pairs[1]
        if edges.times is None:
            return groups
        return np.unique(groups * len(edges) + np.unique(edges.times, return_inverse=True)[1], return_inverse=True)[1]

    @cached_property
    def _pair_folds(self) -> np.ndarray:
        """Of each of ``_pairs``. They depend on the graph alone, so no answer depends on the rest of a request."""
        pairs = np.arange(len(self._pairs[0]))
        return draw_folds(pairs, pairs, self.random("every edge"))

    @cached_property
    def _later_times(self) -> tuple[np.ndarray, float]:
        """The range of times in which a given row is new: its start for each of ``_pairs``, and its end for all.

        It starts at the graph's next time after the pair's last edge, since an edge that is stored with its day may be
        given with its hour too. It ends at about twice the graph's last time, since a larger one is in another unit.
        """
        keys, pair_of_row = self._pairs
        if self.edges.times is None or not np.ptp(self.edges.times):
            return np.full(len(keys), np.inf), np.inf
        times, index_of_row = np.unique(self.edges.times, return_inverse=True)
        latest = np.zeros(len(keys), np.int64)
        np.maximum.at(latest, pair_of_row, index_of_row)
        following = np.append(times[1:], times[-1] + np.median(np.diff(times)))
        return following[latest], following[-1] + max(abs(times[-1]), np.ptp(times))

    def folds_of(self, pairs: EdgeRows) -> np.ndarray:
        """A pair may be any of the graph's rows between its ends, unless it is later than all of them."""
        folds = super().folds_of(pairs)
        keys = self._pair_keys(pairs)
        indices = np.searchsorted(self._pairs[0], keys)
        joined = np.flatnonzero(indices < np.searchsorted(self._pairs[0], keys, "right"))
        indices = indices[joined]
        folds[joined] = self._pair_folds[indices]
        if pairs.times is not None:
            first, last = self._later_times
            times = pairs.times[joined]
            folds[joined[(first[indices] <= times) & (times <= last)]] = NO_FOLD
        return folds

    def without_fold(self, fold: int) -> np.ndarray:
        return self._pair_folds[self._pairs[1]] != fold

    def row_hashes(self, *, ordered: bool = False) -> np.ndarray:
        """A later edge between the same nodes is another example."""
        hashes = super().row_hashes(ordered=ordered)
        return hashes if self.edges.times is None else hashes * HASH_FACTOR + self.edges.times.view(np.int64)

    def asked(self) -> np.ndarray:
        assert self.edges.labels is not None
        return is_labelled(self.edges.labels)

    def _split(self, number: int) -> EdgeSplit:
        """A row that is held out with its group, but that the user has marked otherwise, is no example."""
        split = super()._split(number)
        own = self.edges.roles
        return split if own is None else replace(split, asked=split.asked & (own == split.roles))

    def _as_inputs(self, labels: np.ndarray) -> np.ndarray:
        if self.trained.label_format.is_regression:
            rows = labels.reshape(len(labels), self.trained.outputs)[:, :MAX_CLASSES]
            values = np.where(np.isnan(rows), np.nansum(rows, 0) / (~np.isnan(rows)).sum(0).clip(min=1), rows)
        else:
            largest = np.argsort(-np.array(self.trained.class_sizes), kind="stable")[:MAX_CLASSES]
            values = labels[:, largest] > 0 if labels.ndim == 2 else labels[:, None] == largest
        return values - values.sum(0) / max(len(values), 1)

    def view(self, visible: np.ndarray, *labels: int) -> PairView:
        """A node has the mean label of its edges in each direction, and by how much their other ends' differ.

        An undirected edge counts in both directions.
        """
        known = self.edges[visible & self.asked()]
        structure = self._structure(visible, labels)
        rank = None
        if not self.trained.directed_rows:
            known = EdgeRows.join([known, replace(known, sources=known.targets, targets=known.sources)])
            rank = structure.graph.degrees * self.nodes + self.positions
        assert known.labels is not None
        values = self._as_inputs(known.labels)
        ends = (known.sources, known.targets)
        means = [_means(end, self.nodes, values) for end in ends]
        theirs = (mean[end, :-1] for mean, end in zip(means[::-1], ends[::-1], strict=True))
        beyond = [_means(end, self.nodes, values - usual)[:, :-1] for end, usual in zip(ends, theirs, strict=True)]
        joined, pairs = np.unique(self.keys(*ends, ordered=True), return_inverse=True)
        of_pairs = _means(pairs, len(joined) + 1, values)
        joined = np.append(joined, self.nodes**2)
        return _EdgeView(visible, structure, rank, self, np.hstack(means + beyond), joined, of_pairs)

    def held_out(self, split: EdgeSplit, number: int) -> EdgeRows:
        rows = np.sort(np.concatenate([split.examples(VAL), split.examples(TEST)]))
        return replace(self.edges[rows], roles=split.roles[rows])

    def training(
        self, view: PairView, rows: np.ndarray, held_out: EdgeRows, random: np.random.Generator
    ) -> LabeledPairs:
        pairs = replace(self.edges[rows], roles=np.full(len(rows), TRAIN))
        return LabeledPairs(pairs, view.describe(pairs), np.zeros(len(rows)))
