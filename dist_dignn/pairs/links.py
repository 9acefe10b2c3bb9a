"""Links and the pairs that are none."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from dist_dignn.config import Plan
from dist_dignn.distributed.arrays import anywhere, count, greatest, joined
from dist_dignn.graph.block import TEST, TRAIN, UNUSED
from dist_dignn.graph.edge_rows import EdgeRows
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.store import NO_SIDE, SOURCE_SIDE, TARGET_SIDE
from dist_dignn.pairs.components import Sides, linked_nodes, possible_pairs
from dist_dignn.pairs.config import LIST_METRICS
from dist_dignn.pairs.draws import Draws
from dist_dignn.pairs.folds import Folds, Periods
from dist_dignn.pairs.graph import LabeledPairs, PairGraph, PairView, sent
from dist_dignn.pairs.keys import among
from dist_dignn.pairs.link_view import LinkView
from dist_dignn.pairs.negatives import Strata, draw_matched
from dist_dignn.pairs.recency import Recency
from dist_dignn.pairs.rows import EdgeSplit, LinkRows
from dist_dignn.pairs.training_negatives import draw_pairs, draw_targets, some_of_each

MIN_FORECAST_LINKS = 100
"""With fewer, a period would hold only a few."""


def _labelled(sources: np.ndarray, targets: np.ndarray, label: int, roles: np.ndarray) -> EdgeRows:
    labels = np.full(len(sources), label, np.int32)
    return replace(EdgeRows.plain(sources, targets), labels=labels, roles=roles.astype(np.int8))


class Links(PairGraph):
    ROWS = LinkRows

    @classmethod
    def width(cls, trained: GraphInfo, config: Plan) -> int:
        return super().width(trained, config) + LinkView.own_width(config)

    @property
    def scores_lists(self) -> bool:
        """Whether the model is judged by each source's list too, and not by pairs alone."""
        return self.trained.two_sided or self.config.metric in LIST_METRICS

    def folds(self, split: EdgeSplit, *labels: int) -> Folds:
        """By time, if no held-out link comes before a training link."""
        times = self.edges.times
        rows = split.examples(TRAIN)
        if times is None or not self.config.recency or count(self.group, split.count_groups(rows)) < MIN_FORECAST_LINKS:
            return super().folds(split, *labels)
        last = greatest(self.group, times[rows].max(initial=-np.inf, keepdims=True))
        if count(self.group, (times[split.asked & ~split.visible] < last).sum()):
            return super().folds(split, *labels)
        return Periods.of(self.group, self.rows, rows, self.draws(*labels, "folds"))

    @cached_property
    def _joined_pairs(self) -> int:
        return count(self.group, len(self.rows.groups_of(self.rows.asked)))

    @cached_property
    def _sides(self) -> Sides | None:
        return Sides.find(self.store, self.keys.positions, self._joined_pairs)

    @property
    def sides(self) -> np.ndarray | None:
        """(nodes,), in a bipartite graph."""
        return None if self._sides is None else self._sides.of_nodes

    @property
    def sides_hold_across_components(self) -> bool:
        return self._sides is None or self._sides.hold_across_components

    @cached_property
    def members(self) -> np.ndarray:
        """The nodes that a link may have as an end."""
        return linked_nodes(self.store)

    @cached_property
    def _ends(self) -> tuple[np.ndarray, np.ndarray]:
        """The nodes that a link may start at, and end at."""
        if self.sides is None:
            return self.members, self.members
        return np.flatnonzero(self.sides == SOURCE_SIDE), np.flatnonzero(self.sides == TARGET_SIDE)

    def can_join(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Whether each pair is of the kind that a link joins. A node of unknown side can only be a source."""
        if self.sides is None:
            return sources != targets
        return self.sides[targets] == np.where(self.sides[sources] == TARGET_SIDE, SOURCE_SIDE, TARGET_SIDE)

    def _are_new(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Whether a link could join each pair, and none does in either direction. All workers give the same pairs."""
        known = among(self.keys.of(sources, targets), self.rows.pairs[0])
        return self.can_join(sources, targets) & ~anywhere(self.group, known)

    def _can_train(self, sources: np.ndarray, targets: np.ndarray, held_out: EdgeRows) -> np.ndarray:
        """Whether each of this worker's pairs is new, and is not among any worker's ``held_out`` pairs either."""
        keys = self.keys
        ends = held_out.sources, held_out.targets
        reserved = np.sort(self.owners.delivery(keys.homes(*ends)).send(keys.of(*ends)))
        delivery = self.owners.delivery(keys.homes(sources, targets))
        asked = delivery.sort_by(keys.of(sources, targets))
        taken = delivery.reply(among(asked, self.rows.pairs[0]) | among(asked, reserved))
        return self.can_join(sources, targets) & ~taken

    def _turned(self, ends: np.ndarray, chances: np.ndarray) -> np.ndarray:
        """In a bipartite graph, let pairs start on either side as often as the links do. ``chances`` are uniform."""
        if self.sides is None:
            return ends
        backward = count(self.group, (self.sides[self.edges.sources] == TARGET_SIDE).sum())
        turned = chances < backward / count(self.group, len(self.edges))
        return np.where((self.sides[ends[0]] == TARGET_SIDE) == turned, ends, ends[::-1])

    def view(self, visible: np.ndarray, *labels: int) -> LinkView:
        structure = self._structure(visible, labels)
        first = structure.graph.degrees if self.sides is None else self.sides == SOURCE_SIDE
        rank = first * self.nodes + self.keys.positions if self.trained.symmetric else None
        recency = Recency.of(structure.graph, self.edges[visible]) if self.config.recency else None
        return LinkView(structure, rank, recency, self.config.similarities)

    def held_out(self, split: EdgeSplit, number: int) -> tuple[EdgeRows, np.ndarray]:
        """Each link comes with one pair that is none. Like the split, those do not follow the seed.

        Every worker draws them all, since no pair may be drawn twice.
        """
        rows = np.flatnonzero(split.asked & ~split.visible)
        columns = self.edges.sources, self.edges.targets, split.roles.astype(np.int8), self.rows.numbers
        sources, targets, roles, numbers = (joined(self.group, column[rows]) for column in columns)
        links = _labelled(sources, targets, 1, roles)[np.lexsort([numbers, roles])]
        random = np.random.default_rng([number, 1])
        if not self.config.matched_negatives:
            negatives = self._uniform_negatives(links, random)
        else:
            if self.sides is not None and self.store.info.symmetric:
                sources, targets = self.from_sources(links).astype(np.int32)
                links = replace(links, sources=sources, targets=targets)
            negatives = self._matched_negatives(split, links, random)
        share = np.arange(self.group.rank, len(links) + len(negatives), self.group.size)
        return EdgeRows.join([links, negatives])[share], share

    def new_nodes(self, split: EdgeSplit) -> np.ndarray:
        """Whether each node has no edge in the training graph."""
        seen = np.zeros(self.nodes, bool)
        seen[self.edges.sources[split.visible]] = True
        seen[self.edges.targets[split.visible]] = True
        return ~anywhere(self.group, seen)

    def tests_new_nodes(self, split: EdgeSplit) -> bool:
        """Whether some test link has an end without a training edge."""
        ends = self.from_sources(self.edges[split.examples(TEST)])
        return count(self.group, self.new_nodes(split)[ends].sum()) > 0

    def _matched_negatives(self, split: EdgeSplit, links: EdgeRows, random: np.random.Generator) -> EdgeRows:
        """Each end is on the side of the link's end, and is new if that is. Where links have a source, it is kept."""
        assert links.roles is not None
        strata = self.new_nodes(split).astype(np.int64)
        if self.sides is not None:
            strata += 2 * (self.sides - NO_SIDE)
        elif len(self.members) < self.nodes:
            strata[self.members] += 2
        keep_sources = self.sides is not None or not self.store.info.symmetric
        ends = np.stack([links.sources, links.targets])
        sources, targets = draw_matched(ends, Strata(strata), keep_sources, self._are_new, self.keys.of, random)
        return _labelled(sources, targets, 0, links.roles)[sources >= 0]

    def _uniform_negatives(self, links: EdgeRows, random: np.random.Generator) -> EdgeRows:
        assert links.roles is not None
        possible = possible_pairs(len(self.members), self._sides)
        size = int((2 * len(links) + 100) * possible / (possible - self._joined_pairs))
        ends = np.stack([random.choice(nodes, size) for nodes in self._ends])
        new = np.flatnonzero(self._are_new(*ends))
        new = new[np.sort(np.unique(self.keys.of(*ends[:, new]), return_index=True)[1])][: len(links)]
        # If a dense graph has too few, both roles fall short alike.
        roles = links.roles[np.linspace(0, len(links), len(new), endpoint=False).astype(np.int64)]
        sources, targets = self._turned(ends[:, new], random.random(len(new)))
        return _labelled(sources, targets, 0, roles)

    def training(self, view: PairView, rows: np.ndarray, held_out: EdgeRows, draws: Draws) -> LabeledPairs:
        """A log-Q correction keeps the hard negatives from biasing the scores.

        Whatever their share, the model's output is the log-odds against a uniform pair; or, where negatives keep their
        link's source, against a uniform target.
        """
        graph = view.structure.graph
        links = _labelled(self.edges.sources[rows], self.edges.targets[rows], 1, np.full(len(rows), TRAIN))
        numbers = self.rows.numbers[rows]
        if self.sides is not None and self.config.matched_negatives:
            links, numbers = self._some_of_each_source(links, numbers, draws)
            size = count(self.group, len(links))
            drawn = draw_targets(graph, size, self.from_sources(links)[0], numbers, self._ends[1], self.config, draws)
        else:
            size = count(self.group, len(links))
            possible = possible_pairs(len(self.members), self._sides)
            drawn = draw_pairs(graph, size, self._ends, self.sides is not None, possible, self.config, draws)
        kept = self._can_train(drawn.ends[0], drawn.ends[1], held_out)
        ids = drawn.ids[kept]
        sources, targets = self._turned(drawn.ends[:, kept], draws.uniform("turned", ids))
        negatives = _labelled(sources, targets, 0, np.where(drawn.unbiased[kept], TRAIN, UNUSED))
        pairs = self.dealt(EdgeRows.join([links, negatives]), np.concatenate([-1 - numbers, ids]))
        described = view.describe(pairs)
        log_q = np.log(drawn.frequencies(self.from_sources(pairs)[0], described.paths) / size)
        return LabeledPairs(pairs, described, log_q)

    def _some_of_each_source(self, links: EdgeRows, numbers: np.ndarray, draws: Draws) -> tuple[EdgeRows, np.ndarray]:
        delivery = self.owners.delivery(self.from_sources(links)[0])
        links = sent(delivery, links)
        numbers = delivery.send(numbers)
        chosen = some_of_each(self.from_sources(links)[0], numbers, draws)
        return links[chosen], numbers[chosen]

    def from_sources(self, pairs: EdgeRows) -> np.ndarray:
        """(2, pairs), their ends. In a bipartite graph, the one on the sources' side comes first."""
        ends = np.stack([pairs.sources, pairs.targets]).astype(np.int64)
        return ends if self.sides is None else np.where(self.sides[ends[0]] == TARGET_SIDE, ends[::-1], ends)
