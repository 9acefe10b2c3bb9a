"""Links and the pairs that are none."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from dist_dignn.config import Plan
from dist_dignn.graph.block import TEST, TRAIN, UNUSED, VAL, distinct
from dist_dignn.graph.edge_rows import EdgeRows
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.store import NO_SIDE, SOURCE_SIDE, TARGET_SIDE
from dist_dignn.pairs.adjacency import Adjacency
from dist_dignn.pairs.config import LIST_METRICS
from dist_dignn.pairs.graph import LabeledPairs, PairGraph, PairView
from dist_dignn.pairs.link_view import LinkView
from dist_dignn.pairs.negatives import Strata, draw_matched
from dist_dignn.pairs.recency import Recency
from dist_dignn.pairs.splits import EdgeSplit, Folds, Periods
from dist_dignn.pairs.training_negatives import draw_pairs, draw_targets, some_of_each

MIN_FORECAST_LINKS = 100
"""With fewer, a period would hold only a few."""


class Links(PairGraph):
    HELD_OUT = 0.05, 0.1

    @classmethod
    def width(cls, trained: GraphInfo, config: Plan) -> int:
        return super().width(trained, config) + LinkView.own_width(config)

    @property
    def scores_lists(self) -> bool:
        """Whether the model is judged by each source's list too, and not by pairs alone."""
        return self.trained.two_sided or self.config.metric in LIST_METRICS

    @cached_property
    def groups(self) -> np.ndarray:
        return np.unique(self.keys(self.edges.sources, self.edges.targets), return_inverse=True)[1]

    def asked(self) -> np.ndarray:
        """Each link once: at its earliest row, if the rows have times."""
        edges = self.edges
        asked = np.zeros(len(self.edges), bool)
        order = np.arange(len(edges)) if edges.times is None else np.argsort(edges.times, kind="stable")
        keys = self.keys(edges.sources, edges.targets, ordered=not self.store.info.symmetric)
        asked[order[np.unique(keys[order], return_index=True)[1]]] = True
        return asked & (edges.sources != edges.targets)

    def _split(self, number: int) -> EdgeSplit:
        """A pair that was joined in the past is no link of the future, but its later rows are hidden all the same."""
        split = super()._split(number)
        times = self.edges.times
        if times is None or self.edges.roles is not None or split.visible.all():
            return split
        late = split.visible & (times >= times[~split.visible].min())
        return replace(split, asked=split.asked & ~late, roles=np.where(late, VAL, split.roles))

    def folds(self, split: EdgeSplit, random: np.random.Generator) -> Folds:
        """By time, if no held-out link comes before a training link."""
        times = self.edges.times
        rows = split.examples(TRAIN)
        if times is None or not self.config.recency or split.count_groups(TRAIN) < MIN_FORECAST_LINKS:
            return super().folds(split, random)
        if (times[split.asked & ~split.visible] < times[rows].max()).any():
            return super().folds(split, random)
        return Periods.of(self.groups, rows, times, random)

    @cached_property
    def sides(self) -> np.ndarray | None:
        """Those of the import; or of any graph that has cycles, and none of odd length."""
        if (stored := self.store.sides()) is not None:
            return stored
        graph = Adjacency.of(self.nodes, self.positions[self.edges.sources], self.positions[self.edges.targets])
        # In the double cover, a node's two copies are joined only by a cycle of odd length.
        cover = scipy.sparse.block_array([[None, graph.matrix()], [graph.matrix(), None]], format="csr")
        own, other = connected_components(cover, directed=False)[1].reshape(2, -1)[:, self.positions]
        if (own == other).any() or len(graph.neighbors) <= 2 * np.count_nonzero(graph.degrees):
            return None
        is_source = np.bincount(self.edges.sources, minlength=self.nodes) > 0 if self._one_way else own < other
        return np.select([graph.degrees[self.positions] == 0, is_source], [NO_SIDE, SOURCE_SIDE], TARGET_SIDE).astype(
            np.int8
        )

    @cached_property
    def _one_way(self) -> bool:
        """Whether the graph is directed, and no node is both a source and a target."""
        return not self.store.info.symmetric and not np.isin(self.edges.sources, self.edges.targets).any()

    @property
    def sides_hold_across_components(self) -> bool:
        """Two-coloring tells users from items within a component, but not which color is which in another."""
        return self.sides is None or bool(self.store.info.side_checksums) or self._one_way

    @cached_property
    def _ends(self) -> tuple[np.ndarray, np.ndarray]:
        """The nodes that a link may start at, and end at."""
        if self.sides is None:
            return np.arange(self.nodes), np.arange(self.nodes)
        return np.flatnonzero(self.sides == SOURCE_SIDE), np.flatnonzero(self.sides == TARGET_SIDE)

    @cached_property
    def _known(self) -> np.ndarray:
        edges = self.edges[self.edges.sources != self.edges.targets]
        return distinct(self.keys(edges.sources, edges.targets))

    @property
    def possible(self) -> int:
        """The number of pairs that could be joined."""
        return self.nodes * (self.nodes - 1) // 2 if self.sides is None else len(self._ends[0]) * len(self._ends[1])

    @property
    def unjoined(self) -> int:
        return self.possible - len(self._known)

    def can_join(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Whether each pair is of the kind that a link joins. A node of unknown side can only be a source."""
        if self.sides is None:
            return sources != targets
        return self.sides[targets] == np.where(self.sides[sources] == TARGET_SIDE, SOURCE_SIDE, TARGET_SIDE)

    def are_new(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Whether a link could join each pair, and none does in either direction."""
        return self.can_join(sources, targets) & ~among(self.keys(sources, targets), self._known)

    def _uniform(self, count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return random.choice(self._ends[0], count), random.choice(self._ends[1], count)

    def _negatives(self, sources: np.ndarray, targets: np.ndarray, random: np.random.Generator) -> EdgeRows:
        """In a bipartite graph, they start on either side as often as the links do."""
        if self.sides is not None:
            backward = random.random(len(sources)) < (self.sides[self.edges.sources] == TARGET_SIDE).mean()
            sources, targets = np.where(
                (self.sides[sources] == TARGET_SIDE) == backward, [sources, targets], [targets, sources]
            )
        return replace(EdgeRows.plain(sources, targets), labels=np.zeros(len(sources), np.int32))

    def _positives(self, rows: np.ndarray) -> EdgeRows:
        links = EdgeRows.plain(self.edges.sources[rows], self.edges.targets[rows])
        return replace(links, labels=np.ones(len(rows), np.int32))

    def view(self, visible: np.ndarray, *labels: int) -> LinkView:
        structure = self._structure(visible, labels)
        first = structure.graph.degrees if self.sides is None else self.sides == SOURCE_SIDE
        rank = first * self.nodes + self.positions if self.trained.symmetric else None
        recency = Recency.of(structure.graph, self.edges[visible]) if self.config.recency else None
        return LinkView(visible, structure, rank, recency, self.config.similarities)

    def held_out(self, split: EdgeSplit, number: int) -> EdgeRows:
        """Each link comes with one pair that is none. Like the split, those do not follow the seed."""
        rows = np.concatenate([split.examples(VAL), split.examples(TEST)])
        links = replace(self._positives(rows), roles=split.roles[rows])
        random = np.random.default_rng([number, 1])
        if not self.config.matched_negatives:
            return EdgeRows.join([links, self._uniform_negatives(split, rows, random)])
        if self.sides is not None and self.store.info.symmetric:
            sources, targets = self.from_sources(links).astype(np.int32)
            links = replace(links, sources=sources, targets=targets)
        return EdgeRows.join([links, self._matched_negatives(split, links, random)])

    def new_nodes(self, split: EdgeSplit) -> np.ndarray:
        """Whether each node has no edge in the training graph."""
        new = np.ones(self.nodes, bool)
        new[self.edges.sources[split.visible]] = False
        new[self.edges.targets[split.visible]] = False
        return new

    def tests_new_nodes(self, split: EdgeSplit) -> bool:
        """Whether some test link has an end without a training edge."""
        return bool(self.new_nodes(split)[self.from_sources(self.edges[split.examples(TEST)])].any())

    def _matched_negatives(self, split: EdgeSplit, links: EdgeRows, random: np.random.Generator) -> EdgeRows:
        """Each end is on the side of the link's end, and is new if that is. Where links have a source, it is kept."""
        strata = self.new_nodes(split).astype(np.int64)
        if self.sides is not None:
            strata += 2 * (self.sides - NO_SIDE)
        keep_sources = self.sides is not None or not self.store.info.symmetric
        ends = np.stack([links.sources, links.targets])
        sources, targets = draw_matched(ends, Strata(strata), keep_sources, self.are_new, self.keys, random)
        labels = np.zeros(len(links), np.int32)
        return replace(EdgeRows.plain(sources, targets), labels=labels, roles=links.roles)[sources >= 0]

    def _uniform_negatives(self, split: EdgeSplit, rows: np.ndarray, random: np.random.Generator) -> EdgeRows:
        sources, targets = self._uniform(int((2 * len(rows) + 100) * self.possible / self.unjoined), random)
        new = np.flatnonzero(self.are_new(sources, targets))
        new = new[np.sort(np.unique(self.keys(sources[new], targets[new]), return_index=True)[1])][: len(rows)]
        # If a dense graph has too few, both roles fall short alike.
        roles = split.roles[rows[np.linspace(0, len(rows), len(new), endpoint=False).astype(np.int64)]]
        return replace(self._negatives(sources[new], targets[new], random), roles=roles)

    def training(
        self, view: PairView, rows: np.ndarray, held_out: EdgeRows, random: np.random.Generator
    ) -> LabeledPairs:
        """A log-Q correction keeps the hard negatives from biasing the scores.

        Whatever their share, the model's output is the log-odds against a uniform pair; or, where negatives keep their
        link's source, against a uniform target.
        """
        graph = view.structure.graph
        if self.sides is not None and self.config.matched_negatives:
            starts = self.from_sources(self.edges[rows])[0]
            chosen = some_of_each(starts, random)
            rows = rows[chosen]
            drawn = draw_targets(graph, starts[chosen], self._ends[1], self.config, random)
        else:
            ends = None if self.sides is None else self._ends
            drawn = draw_pairs(graph, len(rows), ends, self.possible, self.config, random)
        sources, targets = np.hstack([drawn.uniform, drawn.walked])
        reserved = np.sort(self.keys(held_out.sources, held_out.targets))
        kept = np.flatnonzero(self.are_new(sources, targets) & ~among(self.keys(sources, targets), reserved))
        pairs = EdgeRows.join([self._positives(rows), self._negatives(sources[kept], targets[kept], random)])
        described = view.describe(pairs)
        counted = len(rows) + min(len(rows), int((kept < drawn.uniform.shape[1]).sum()))
        roles = np.where(np.arange(len(pairs)) < counted, TRAIN, UNUSED)
        log_q = np.log(drawn.frequencies(self.from_sources(pairs)[0], described.paths) / len(rows))
        return LabeledPairs(replace(pairs, roles=roles), described, log_q)

    def from_sources(self, pairs: EdgeRows) -> np.ndarray:
        """(2, pairs), their ends. In a bipartite graph, the one on the sources' side comes first."""
        ends = np.stack([pairs.sources, pairs.targets]).astype(np.int64)
        return ends if self.sides is None else np.where(self.sides[ends[0]] == TARGET_SIDE, ends[::-1], ends)


def among(keys: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    if not len(ascending):
        return np.zeros(len(keys), bool)
    return ascending[np.searchsorted(ascending, keys).clip(max=len(ascending) - 1)] == keys
