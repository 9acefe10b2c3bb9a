"""The few nodes that are worth ranking for a source, so that no N × N matrix is needed."""

from collections.abc import Iterator

import numpy as np

from dist_dignn.distributed.arrays import greatest, least
from dist_dignn.graph.block import distinct
from dist_dignn.graph.edge_rows import EdgeRows
from dist_dignn.graph.store import NO_SIDE, TARGET_SIDE
from dist_dignn.pairs.alike import Alike
from dist_dignn.pairs.config import LIST_LENGTHS
from dist_dignn.pairs.keys import among
from dist_dignn.pairs.link_view import LinkView
from dist_dignn.pairs.links import Links
from dist_dignn.pairs.lists import Shortlist
from dist_dignn.pairs.visited import most_visited

BY_WALKS = 10
BY_FEATURES = 5
BY_DEGREE = 2
"""The candidates of each kind, for each rank in the list."""
MIN_LENGTH = 10
SMALL_TOTAL = 1e-30
ROUNDING = 1e-5


class Candidates:
    """Ties go by the order of the nodes' ids, and not by their rows or their owners.

    Nothing here depends on the edges that the view hides, nor on the nodes that only those edges have brought.
    """

    def __init__(self, links: Links, view: LinkView, k: int) -> None:
        attributes = view.structure.attributes
        self._links = links
        self._graph = graph = view.structure.graph
        self._view = view
        self._length = self._length_for(k)
        self._sides = np.full(links.nodes, NO_SIDE, np.int8) if links.sides is None else links.sides.copy()
        self.each = (BY_WALKS + BY_FEATURES + BY_DEGREE) * self._length
        """About so many for a source."""
        self._joined = graph.keys(graph.entry_rows(), graph.neighbors)
        self._shares = view.popularity / max(view.popularity.sum(dtype=np.float64) / 2, SMALL_TOTAL)
        self._has_popular_list = (graph.degrees == 0) & (links.sides is not None or attributes is None)
        listed = (graph.degrees > 0) | self._described(None if attributes is None else attributes.rows[:, 0])
        listed &= np.bincount(links.members, minlength=links.nodes) > 0
        self._targets = links.keys.order[listed[links.keys.order]]
        self._few = len(self._targets) <= 2 * self.each
        rankings = [graph.degrees, self._shares] if view.recency else [graph.degrees]
        ranked = (self._targets[np.argsort(-values[self._targets], kind="stable")] for values in rankings)
        sides = np.unique(self._sides)
        self._popular = [(side, nodes[self._sides[nodes] == side]) for nodes in ranked for side in sides]
        self._alike = None
        if attributes and not self._few:
            count = BY_FEATURES * self._length
            self._alike = Alike(links.owners, attributes.rows.sum(1), self._sides, self._targets, count)
        self._components = None
        if not links.sides_hold_across_components:  # A node without an edge counts to the largest.
            components = view.structure.components
            self._components = np.where(graph.degrees > 0, components, np.bincount(components).argmax())

    def _length_for(self, k: int) -> int:
        return max(k, max(LIST_LENGTHS) if self._links.scores_lists else MIN_LENGTH)

    def for_lists_of(self, k: int) -> "Candidates":
        return self if self._length_for(k) == self._length else Candidates(self._links, self._view, k)

    def _described(self, features: np.ndarray | None) -> np.ndarray:
        """Whether each node is on a side that has features. Without those and without an edge, it is in no list."""
        described = np.zeros(len(self._sides), bool)
        if features is not None:
            group = self._links.group
            for side in np.unique(self._sides):
                own = features[self._sides[self._links.owners.ids] == side]
                spread = greatest(group, own.max(0, initial=-np.inf)) - least(group, own.min(0, initial=np.inf))
                described[self._sides == side] = (spread > ROUNDING).any()
        return described

    def of(self, sources: np.ndarray) -> Shortlist:
        """For some of this worker's nodes. Every worker must call it."""
        links = self._links
        found = [*self._near(sources), *self._most_popular(sources)]
        keys = distinct(np.concatenate([self._graph.keys(indices, targets) for indices, targets in found]))
        indices, positions = np.divmod(keys, links.nodes)
        targets = links.keys.order[positions]
        asking = sources[indices]
        new = links.can_join(asking, targets)
        new &= ~among(self._graph.keys(links.owners.rows[asking], targets), self._joined)
        if self._components is not None:
            new &= self._components[asking] == self._components[targets]
        pairs = EdgeRows.plain(asking[new], targets[new])
        return Shortlist(indices[new], pairs, self._has_popular_list[pairs.sources], self._shares[pairs.targets])

    def of_new_sources(self, sources: np.ndarray) -> Shortlist:
        """The popular list for each, which a bipartite graph does not have as nodes."""
        targets = self._targets[self._sides[self._targets] == TARGET_SIDE]
        popular = targets[np.argsort(-self._shares[targets], kind="stable")[: self._length]]
        indices = np.arange(len(sources)).repeat(len(popular))
        pairs = EdgeRows.plain(sources[indices], np.tile(popular, len(sources)))
        return Shortlist(indices, pairs, np.ones(len(pairs), bool), self._shares[pairs.targets])

    def _near(self, sources: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Candidates, each with the index of its source before it."""
        if self._few:
            found = [np.broadcast_to(self._targets, (len(sources), len(self._targets)))]
        else:
            found = [most_visited(self._graph, self._sides, sources, BY_WALKS * self._length)]
            found += [self._alike.of(sources)] if self._alike else []
        return [(np.nonzero(nodes >= 0)[0], nodes[nodes >= 0]) for nodes in found]

    def _most_popular(self, sources: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """As ``_near``; so many that enough are left when a source's own neighbors are taken out."""
        for side, popular in self._popular:
            asking = np.flatnonzero((self._sides[sources] != side) | (self._links.sides is None))
            counts = np.minimum(BY_DEGREE * self._length + self._graph.degrees[sources[asking]], len(popular))
            ranks = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
            yield np.repeat(asking, counts), popular[ranks]
