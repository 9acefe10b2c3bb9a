"""The nodes that short walks from a source visit most."""

import numpy as np

from dist_dignn.distributed.arrays import count
from dist_dignn.graph.store import NO_SIDE
from dist_dignn.jit import cached_njit
from dist_dignn.pairs.adjacency import HUB, MISSING, Adjacency, Lists

MAX_HOPS = 8


def most_visited(graph: Adjacency, sides: np.ndarray, sources: np.ndarray, size: int) -> np.ndarray:
    """(sources, size), nodes beyond the neighbors of each of some of this worker's nodes. −1 fills up a row.

    A walk that lacks another worker's neighbor lists starts again once they are fetched.
    """
    found = np.full((len(sources), size), -1)
    waiting = np.arange(len(sources))
    needed = np.zeros(graph.nodes, bool)
    while count(graph.owners.group, len(waiting)):
        lists = graph.lists(np.flatnonzero(needed), graph.directions, HUB)
        found[waiting], finished = _walk(lists, sides, sources[waiting], size, needed)
        waiting = waiting[~finished]
    return found


@cached_njit(nogil=True)
def _walk(
    lists: Lists, sides: np.ndarray, sources: np.ndarray, size: int, needed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each hop goes on only from the ``size`` nodes that have most to pass to a neighbor.

    Returns:
        The nodes, and whether each source is finished. The lists that the others lack are marked in ``needed``.
    """
    starts, degrees, neighbors, _ = lists
    nodes = len(starts)
    found = np.full((len(sources), size), -1, np.int64)
    finished = np.ones(len(sources), np.bool_)
    visits = np.zeros(nodes)
    arriving = np.zeros(nodes)
    seen = np.empty(nodes, np.int64)
    reached = np.empty(nodes, np.int64)
    for index, source in enumerate(sources):
        frontier = neighbors[starts[source] : starts[source] + degrees[source]].astype(np.int64)
        mass = np.ones(len(frontier))
        total = len(frontier) + 1
        seen[0] = source
        seen[1:total] = frontier
        visits[source] = -np.inf
        visits[frontier] = -np.inf
        for hops in range(2, MAX_HOPS + 1):
            shares = mass / degrees[frontier]
            least = np.partition(shares, -size)[-size] if hops > 2 and len(shares) > size else 0.0
            for position, middle in enumerate(frontier):
                if shares[position] >= least and starts[middle] == MISSING:
                    needed[middle] = True
                    finished[index] = False
            if not finished[index]:
                break
            arrived = 0
            for position, middle in enumerate(frontier):
                if shares[position] >= least:
                    for node in neighbors[starts[middle] : starts[middle] + min(degrees[middle], HUB)]:
                        if arriving[node] == 0:
                            reached[arrived] = node
                            arrived += 1
                        arriving[node] += shares[position] / 2
            frontier = reached[:arrived].copy()
            mass = arriving[frontier]
            for node in frontier:
                if visits[node] == 0:
                    seen[total] = node
                    total += 1
                visits[node] += arriving[node]
                arriving[node] = 0
            if hops > 2 and total > 4 * size and (hops % 2 or sides[source] == NO_SIDE):
                break
        met = seen[:total]
        met = met[(visits[met] > 0) & ((sides[met] != sides[source]) | (sides[source] == NO_SIDE))]
        best = met if len(met) <= size else met[np.argpartition(visits[met], -size)[-size:]]
        found[index, : len(best)] = best
        visits[seen[:total]] = 0
    return found, finished
