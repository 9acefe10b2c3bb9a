"""Edges that have labels. The labels of the visible ones are part of what is known of a pair."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse

from dist_dignn.config import Plan
from dist_dignn.distributed.arrays import Delivery, greatest, joined, least, total
from dist_dignn.distributed.ranking import Quantiles, distinct_share
from dist_dignn.graph.block import TRAIN
from dist_dignn.graph.edge_rows import EdgeRows
from dist_dignn.graph.info import GraphInfo
from dist_dignn.pairs.draws import Draws
from dist_dignn.pairs.folds import NO_FOLD, draw_folds
from dist_dignn.pairs.graph import LabeledPairs, PairGraph, PairView, sent
from dist_dignn.pairs.keys import index_in
from dist_dignn.pairs.rows import EdgeSplit, LabelledRows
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
    """A row for each of this worker's nodes."""
    labelled: np.ndarray
    """The directed keys of the pairs from those nodes that have a visible label, ascending."""
    of_pairs: np.ndarray
    """A row for each of those, and then one for any other pair."""

    def describe(self, pairs: EdgeRows) -> PairFeatures:
        described = super().describe(pairs)
        owners = self.graph.owners
        columns = [described.features]
        if self.graph.config.known_labels:
            columns += [*owners.fetch(self.of_nodes, described.ends)]
            for sources, targets in (described.ends, described.ends[::-1]):
                delivery = owners.delivery(sources)
                keys = delivery.send(self.graph.keys.directed(sources, targets))
                indices = index_in(keys, self.labelled)
                columns.append(delivery.reply(self.of_pairs[indices]))
        columns += [pairs.features] if self.graph.config.edge_features else []
        return described._replace(features=np.hstack(columns))


class LabelledEdges(PairGraph):
    ROWS = LabelledRows

    @classmethod
    def width(cls, trained: GraphInfo, config: Plan) -> int:
        labels = min(trained.outputs, MAX_CLASSES)
        own = trained.edge_table.features * config.edge_features if trained.edge_table else 0
        known = 2 * (4 * labels + 2) + 2 * (labels + 1)
        return super().width(trained, config) + known * config.known_labels + own

    @cached_property
    def _pair_folds(self) -> np.ndarray:
        """Of each of the rows' pairs. They depend on the graph alone, so no answer depends on the rest of a request."""
        return draw_folds(self.group, self.rows.pairs[0] // self.nodes, self.nodes, self.random("every edge"))

    def _are_later(self, times: np.ndarray, latest: np.ndarray) -> np.ndarray:
        """Whether rows at these ``times`` are new, where the ``latest`` edges of their pairs are at those.

        That starts at the graph's next time after the pair's last edge, since an edge that is stored with its day may
        be given with its hour too. It ends at about twice the graph's last time, since a larger one is in another unit.
        """
        assert self.edges.times is not None
        group = self.group
        moments = distinct_share(group, self.edges.times)
        bounds = joined(group, np.concatenate([moments[:1], moments[-1:]]))
        first, last = bounds[[0, -1]]
        if first == last:
            return np.zeros(len(times), bool)
        gaps = np.diff(np.append(moments, bounds[bounds > moments.max(initial=-np.inf)][:1]))
        end = last + Quantiles(group, [np.sort(gaps)]).median()
        following = least(group, np.append(moments, end)[np.searchsorted(moments, latest, "right")])
        return (following <= times) & (times <= end + max(abs(last), last - first))

    def folds_of(self, pairs: EdgeRows) -> np.ndarray:
        """A pair may be any of the graph's rows between its ends, unless it is later than all of them."""
        own, pair_of_row = self.rows.pairs
        keys = self.keys.of(pairs.sources, pairs.targets)
        indices = index_in(keys, own)
        folds = greatest(self.group, np.append(self._pair_folds, np.int8(NO_FOLD))[indices])
        if pairs.times is not None and self.edges.times is not None:
            latest = np.full(len(own) + 1, -np.inf)
            np.maximum.at(latest, pair_of_row, self.edges.times)
            folds[self._are_later(pairs.times, greatest(self.group, latest[indices]))] = NO_FOLD
        return folds

    def without_fold(self, fold: int) -> np.ndarray:
        return self._pair_folds[self.rows.pairs[1]] != fold

    def _as_inputs(self, labels: np.ndarray) -> np.ndarray:
        """Less their mean over all workers, which also fills the gaps of several regression targets."""
        if self.trained.label_format.is_regression:
            values = labels.reshape(len(labels), self.trained.outputs)[:, :MAX_CLASSES].astype(np.float64)
        else:
            largest = np.argsort(-np.array(self.trained.class_sizes), kind="stable")[:MAX_CLASSES]
            values = (labels[:, largest] > 0 if labels.ndim == 2 else labels[:, None] == largest).astype(np.float64)
        sums, known = total(self.group, np.stack([np.nansum(values, 0), (~np.isnan(values)).sum(0)]))
        return np.nan_to_num(values - sums / known.clip(min=1))

    def view(self, visible: np.ndarray, *labels: int) -> PairView:
        """A node has the mean label of its edges in each direction, and by how much their other ends' differ.

        An undirected edge counts in both directions.
        """
        assert self.edges.labels is not None
        owners = self.owners
        known = np.flatnonzero(visible & self.rows.asked)
        ends = np.stack([self.edges.sources[known], self.edges.targets[known]])
        values = self._as_inputs(self.edges.labels[known])
        ids = 2 * self.rows.numbers[known]
        structure = self._structure(visible, labels)
        rank = None
        if not self.trained.directed_rows:
            ends = np.hstack([ends, ends[::-1]])
            values = np.vstack([values, values])
            ids = np.concatenate([ids, ids + 1])
            rank = structure.graph.degrees * self.nodes + self.keys.positions
        deliveries = [owners.delivery(end) for end in ends]
        for delivery in deliveries:
            delivery.sort_by(ids)  # So that the sums are rounded alike on any number of workers.
        rows = [owners.rows[delivery.send(end)] for delivery, end in zip(deliveries, ends, strict=True)]

        def means_at(end: int, values: np.ndarray) -> np.ndarray:
            return _means(rows[end], len(owners.ids), deliveries[end].send(values))

        means = [means_at(end, values) for end in range(2)]
        usual = [deliveries[end].reply(means[end][rows[end], :-1]) for end in range(2)]
        beyond = [means_at(end, values - usual[1 - end])[:, :-1] for end in range(2)]
        labelled, pairs = np.unique(deliveries[0].send(self.keys.directed(*ends)), return_inverse=True)
        of_pairs = _means(pairs, len(labelled) + 1, deliveries[0].send(values))
        return _EdgeView(structure, rank, self, np.hstack(means + beyond), labelled, of_pairs)

    def held_out(self, split: EdgeSplit, number: int) -> tuple[EdgeRows, np.ndarray]:
        rows = np.flatnonzero(split.asked & ~split.visible)
        delivery = Delivery(self.group, self.rows.numbers[rows] % self.group.size)
        numbers = delivery.sort_by(self.rows.numbers[rows])
        return sent(delivery, replace(self.edges[rows], roles=split.roles[rows])), numbers

    def training(self, view: PairView, rows: np.ndarray, held_out: EdgeRows, draws: Draws) -> LabeledPairs:
        pairs = self.dealt(replace(self.edges[rows], roles=np.full(len(rows), TRAIN)), self.rows.numbers[rows])
        return LabeledPairs(pairs, view.describe(pairs), np.zeros(len(pairs)))
