"""The few nodes that are worth ranking for a source, so that no N × N matrix is needed."""

import numpy as np
import torch

from dist_dignn.graph.block import distinct
from dist_dignn.graph.store import NO_SIDE
from dist_dignn.jit import cached_njit
from dist_dignn.pairs.links import Links
from dist_dignn.pairs.paths import HUB
from dist_dignn.pairs.structure import Structure

BY_WALKS = 10
BY_FEATURES = 5
BY_DEGREE = 2
"""The candidates of each kind, for each rank in the list."""
MIN_LENGTH = 10
MAX_HOPS = 8
CELL = 2**13
"""Features are compared within cells of about so many nodes."""


class Candidates:
    """It works on the nodes in the graph's ``order``, so that no tie depends on their rows."""

    def __init__(self, links: Links, structure: Structure, k: int) -> None:
        self._links = links
        self._graph = structure.graph.renumbered(links.order) if links.match else structure.graph
        self._length = max(k, MIN_LENGTH)
        self._sides = np.full(links.nodes, NO_SIDE, np.int8) if links.sides is None else links.sides[links.order]
        self.each = (BY_WALKS + BY_FEATURES + BY_DEGREE) * self._length
        """About so many for a source."""
        self._few = links.nodes <= 2 * self.each
        by_degree = np.argsort(-self._graph.degrees, kind="stable")
        self._popular = {side: by_degree[self._sides[by_degree] == side] for side in np.unique(self._sides)}
        self._alike = None
        if structure.attributes and not self._few:
            self._alike = _Alike(structure.attributes.rows.sum(1)[links.order], self._sides, BY_FEATURES * self._length)

    def of(self, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each candidate, the index of its source, and itself. The first ascends."""
        graph = self._graph
        given = sources
        sources = self._links.positions[given]
        indices = np.arange(len(sources))
        if self._few:
            found = [np.broadcast_to(np.arange(graph.nodes), (len(sources), graph.nodes))]
        else:
            found = [_by_walks(graph.offsets, graph.neighbors, self._sides, sources, BY_WALKS * self._length)]
            found += [self._alike.of(sources)] if self._alike else []
        keys = [(indices[:, None] * graph.nodes + nodes)[nodes >= 0] for nodes in found]
        for side, popular in self._popular.items():
            # So many that enough are left when a source's own neighbors are taken out.
            asking = indices[(self._sides[sources] != side) | (self._links.sides is None)]
            counts = np.minimum(BY_DEGREE * self._length + graph.degrees[sources[asking]], len(popular))
            ranks = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
            keys.append(np.repeat(asking, counts) * graph.nodes + popular[ranks])
        indices, targets = np.divmod(distinct(np.concatenate(keys)), graph.nodes)
        targets = self._links.order[targets]
        new = self._links.are_new(given[indices], targets)
        new &= self._links.sides_are_comparable(given[indices], targets)
        return indices[new], targets[new]


class _Alike:
    """The nodes whose diffused features have the largest cosine with a source's."""

    def __init__(self, rows: np.ndarray, sides: np.ndarray, count: int) -> None:
        self._rows = torch.nn.functional.normalize(torch.from_numpy(rows))
        self._count = count
        self._sides = torch.from_numpy(sides.copy())
        centers = self._rows[np.random.default_rng(0).permutation(len(rows))[: 1 + len(rows) // CELL]]
        self._cells = torch.cat([(chunk @ centers.T).argmax(1) for chunk in self._rows.split(CELL)])
        self._members = self._cells.argsort(stable=True).split(torch.bincount(self._cells).tolist())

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
