"""The few nodes that are worth ranking for a source, so that no N × N matrix is needed."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components

from dist_dignn.graph.block import distinct
from dist_dignn.graph.edge_rows import EdgeRows
from dist_dignn.graph.store import NO_SIDE, TARGET_SIDE
from dist_dignn.jit import cached_njit
from dist_dignn.pairs.adjacency import Adjacency
from dist_dignn.pairs.config import LIST_LENGTHS
from dist_dignn.pairs.link_view import LinkView
from dist_dignn.pairs.links import Links, among
from dist_dignn.pairs.lists import Shortlist
from dist_dignn.pairs.paths import HUB

BY_WALKS = 10
BY_FEATURES = 5
BY_DEGREE = 2
"""The candidates of each kind, for each rank in the list."""
MIN_LENGTH = 10
MAX_HOPS = 8
SMALL_TOTAL = 1e-30
ROUNDING = 1e-5
CELL = 2**13
"""Features are compared within cells of about so many nodes."""


class Candidates:
    """It works on the nodes in the graph's ``order``, so that no tie depends on their rows.

    Nothing here depends on the edges that the view hides, nor on the nodes that only those edges have brought.
    """

    def __init__(self, links: Links, view: LinkView, k: int) -> None:
        order = links.order
        attributes = view.structure.attributes
        self._links = links
        self._graph = graph = view.structure.graph.renumbered(order) if links.match else view.structure.graph
        self._length = max(k, max(LIST_LENGTHS) if links.scores_lists else MIN_LENGTH)
        self._sides = np.full(links.nodes, NO_SIDE, np.int8) if links.sides is None else links.sides[order]
        self.each = (BY_WALKS + BY_FEATURES + BY_DEGREE) * self._length
        """About so many for a source."""
        self._joined = np.repeat(np.arange(graph.nodes), graph.degrees) * graph.nodes + graph.neighbors
        self._shares = view.popularity[order] / max(view.popularity.sum(dtype=np.float64) / 2, SMALL_TOTAL)
        self._has_popular_list = (graph.degrees == 0) & (links.sides is not None or attributes is None)
        described = self._described(None if attributes is None else attributes.rows[order, 0])
        self._targets = np.flatnonzero((graph.degrees > 0) | described)
        self._few = len(self._targets) <= 2 * self.each
        rankings = [graph.degrees, self._shares] if view.recency else [graph.degrees]
        ranked = (self._targets[np.argsort(-values[self._targets], kind="stable")] for values in rankings)
        sides = np.unique(self._sides)
        self._popular = [(side, nodes[self._sides[nodes] == side]) for nodes in ranked for side in sides]
        self._alike = None
        if attributes and not self._few:
            self._alike = _Alike(attributes.rows.sum(1)[order], self._sides, self._targets, BY_FEATURES * self._length)
        self._components = None if links.sides_hold_across_components else _components(graph)

    def _described(self, features: np.ndarray | None) -> np.ndarray:
        """Whether each node is on a side that has features. Without those and without an edge, it is in no list."""
        described = np.zeros(len(self._sides), bool)
        if features is not None:
            for side in np.unique(self._sides):
                own = self._sides == side
                described[own] = (np.ptp(features[own], axis=0) > ROUNDING).any()
        return described

    def of(self, sources: np.ndarray) -> Shortlist:
        links = self._links
        nodes = self._graph.nodes
        positions = links.positions[sources]
        keys = distinct(np.concatenate([*self._near(positions), *self._most_popular(positions)]))
        indices, targets = np.divmod(keys, nodes)
        new = links.can_join(sources[indices], links.order[targets])
        new &= ~among(positions[indices] * nodes + targets, self._joined)
        if self._components is not None:
            new &= self._components[positions[indices]] == self._components[targets]
        indices = indices[new]
        targets = targets[new]
        pairs = EdgeRows.plain(sources[indices], links.order[targets])
        return Shortlist(indices, pairs, self._has_popular_list[positions[indices]], self._shares[targets])

    def of_new_sources(self, sources: np.ndarray) -> Shortlist:
        """The popular list for each, which a bipartite graph does not have as nodes."""
        targets = self._targets[self._sides[self._targets] == TARGET_SIDE]
        popular = targets[np.argsort(-self._shares[targets], kind="stable")[: self._length]]
        indices = np.arange(len(sources)).repeat(len(popular))
        targets = np.tile(popular, len(sources))
        pairs = EdgeRows.plain(sources[indices], self._links.order[targets])
        return Shortlist(indices, pairs, np.ones(len(pairs), bool), self._shares[targets])

    def _near(self, sources: np.ndarray) -> list[np.ndarray]:
        """A candidate's key is ``index of its source × nodes + itself``."""
        graph = self._graph
        if self._few:
            found = [np.broadcast_to(self._targets, (len(sources), len(self._targets)))]
        else:
            found = [_by_walks(graph.offsets, graph.neighbors, self._sides, sources, BY_WALKS * self._length)]
            found += [self._alike.of(sources)] if self._alike else []
        return [(np.arange(len(sources))[:, None] * graph.nodes + nodes)[nodes >= 0] for nodes in found]

    def _most_popular(self, sources: np.ndarray) -> Iterator[np.ndarray]:
        """Keys as in ``_near``; so many that enough are left when a source's own neighbors are taken out."""
        graph = self._graph
        for side, popular in self._popular:
            asking = np.flatnonzero((self._sides[sources] != side) | (self._links.sides is None))
            counts = np.minimum(BY_DEGREE * self._length + graph.degrees[sources[asking]], len(popular))
            ranks = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
            yield np.repeat(asking, counts) * graph.nodes + popular[ranks]


def _components(graph: Adjacency) -> np.ndarray:
    """Of each node. One without an edge counts to the largest."""
    components = connected_components(graph.matrix(), directed=False)[1]
    return np.where(graph.degrees > 0, components, np.bincount(components).argmax())


class _Alike:
    """Those of the ``targets`` whose diffused features have the largest cosine with a source's."""

    def __init__(self, rows: np.ndarray, sides: np.ndarray, targets: np.ndarray, count: int) -> None:
        self._rows = torch.nn.functional.normalize(torch.from_numpy(rows))
        self._count = count
        self._sides = torch.from_numpy(sides.copy())
        centers = self._rows[np.random.default_rng(0).permutation(targets)[: 1 + len(targets) // CELL]]
        self._cells = torch.cat([(chunk @ centers.T).argmax(1) for chunk in self._rows.split(CELL)])
        listed = torch.from_numpy(targets)
        cells = self._cells[listed]
        self._members = listed[cells.argsort(stable=True)].split(torch.bincount(cells, minlength=len(centers)).tolist())

    def of(self, sources: np.ndarray) -> np.ndarray:
        """−1 fills up a row."""
        asking = torch.from_numpy(sources).long()
        found = torch.full((len(sources), self._count), -1)
        for cell in self._cells[asking].unique().tolist():
            # Nodes with equal features all fall into one cell.
            indices = torch.nonzero(self._cells[asking] == cell)[:, 0]
            members = self._members[cell][: 8 * CELL]
            cosines = self._rows[asking[indices]] @ self._rows[members].T
            sides = self._sides[asking[indices], None]
            cosines.masked_fill_((sides == self._sides[members]) & (sides != NO_SIDE), -2)
            best = cosines.topk(min(self._count, len(members)), sorted=False).indices
            found[indices, : best.shape[1]] = members[best]
        return found.numpy()


@cached_njit(nogil=True)
def _by_walks(
    offsets: np.ndarray, neighbors: np.ndarray, sides: np.ndarray, sources: np.ndarray, count: int
) -> np.ndarray:
    """The nodes beyond its neighbors that short walks from a source visit most. −1 fills up a row.

    Each hop goes on only from the ``count`` nodes that have most to pass to a neighbor.
    """
    nodes = len(offsets) - 1
    found = np.full((len(sources), count), -1, np.int64)
    visits = np.zeros(nodes)
    arriving = np.zeros(nodes)
    seen = np.empty(nodes, np.int64)
    reached = np.empty(nodes, np.int64)
    for index, source in enumerate(sources):
        frontier = neighbors[offsets[source] : offsets[source + 1]].astype(np.int64)
        mass = np.ones(len(frontier))
        total = len(frontier) + 1
        seen[0] = source
        seen[1:total] = frontier
        visits[source] = -np.inf
        visits[frontier] = -np.inf
        for hops in range(2, MAX_HOPS + 1):
            shares = mass / (offsets[frontier + 1] - offsets[frontier])
            size = 0
            least = np.partition(shares, -count)[-count] if hops > 2 and len(shares) > count else 0.0
            for position, middle in enumerate(frontier):
                if shares[position] >= least:
                    for node in neighbors[offsets[middle] : min(offsets[middle + 1], offsets[middle] + HUB)]:
                        if arriving[node] == 0:
                            reached[size] = node
                            size += 1
                        arriving[node] += shares[position] / 2
            frontier = reached[:size].copy()
            mass = arriving[frontier]
            for node in frontier:
                if visits[node] == 0:
                    seen[total] = node
                    total += 1
                visits[node] += arriving[node]
                arriving[node] = 0
            if hops > 2 and total > 4 * count and (hops % 2 or sides[source] == NO_SIDE):
                break
        met = seen[:total]
        met = met[(visits[met] > 0) & ((sides[met] != sides[source]) | (sides[source] == NO_SIDE))]
        best = met if len(met) <= count else met[np.argpartition(visits[met], -count)[-count:]]
        found[index, : len(best)] = best
        visits[seen[:total]] = 0
    return found
