"""The paths of two and three hops between two nodes: counted exactly, and drawn at random."""

import numpy as np

from dist_dignn.graph.block import offsets_of
from dist_dignn.jit import cached_njit
from dist_dignn.pairs.adjacency import HUB, IN, OUT, Adjacency, Lists
from dist_dignn.pairs.draws import Draws

COMMON, ADAMIC_ADAR, TWO_STEPS, THREE_HOPS, THREE_STEPS, DIRECTED = range(6)
"""The columns of ``count_paths``. The steps weigh a path by ``1 / degree`` of each inner node, as a walk does.

From ``DIRECTED`` on, four columns count the common neighbors by the directions of their two edges.
"""


def count_paths(graph: Adjacency, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """A pair costs its target's degree, and each distinct source its two-hop neighborhood."""
    swapped = graph.degrees[targets] > np.maximum(graph.degrees[sources], HUB)
    first = np.where(swapped, targets, sources)
    second = np.where(swapped, sources, targets)
    counts = graph.compare(_count, first, second, graph.directions)
    counts[swapped, DIRECTED + 1 : DIRECTED + 3] = counts[swapped][:, [DIRECTED + 2, DIRECTED + 1]]
    return counts


@cached_njit(nogil=True)
def reach_two_hops(lists: Lists, source: int, stamps: np.ndarray, reached: np.ndarray) -> None:
    """Count the paths from ``source`` through nodes that are no hubs, and sum their steps.

    A node's row of ``reached`` holds those two only if its stamp is ``source``.
    """
    starts, degrees, neighbors, _ = lists
    for middle in neighbors[starts[source] : starts[source] + degrees[source]]:
        degree = degrees[middle]
        if degree > HUB:
            continue
        for node in neighbors[starts[middle] : starts[middle] + degree]:
            if stamps[node] != source:
                stamps[node] = source
                reached[node, 0] = 0
                reached[node, 1] = 0
            reached[node, 0] += 1
            reached[node, 1] += 1 / degree


@cached_njit(nogil=True)
def _count(lists: Lists, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    starts, degrees, neighbors, directions = lists
    nodes = len(starts)
    counts = np.zeros((len(sources), DIRECTED + 4))
    # What is known of a node holds only while its stamp is the current source.
    near = np.full(nodes, -1, np.int32)
    far = np.full(nodes, -1, np.int32)
    direction = np.empty(nodes, np.int8)
    reached = np.empty((nodes, 2))
    for pair, source in enumerate(sources):
        if not pair or source != sources[pair - 1]:
            reach_two_hops(lists, source, far, reached)
            for entry in range(starts[source], starts[source] + degrees[source]):
                near[neighbors[entry]] = source
                direction[neighbors[entry]] = directions[entry]
        target = targets[pair]
        found = counts[pair]
        if far[target] == source:
            found[TWO_STEPS] = reached[target, 1]
        for entry in range(starts[target], starts[target] + degrees[target]):
            node = neighbors[entry]
            if near[node] == source:
                found[COMMON] += 1
                found[ADAMIC_ADAR] += 1 / np.log(max(degrees[node], 2))
                for kind, (ours, theirs) in enumerate(((OUT, OUT), (OUT, IN), (IN, OUT), (IN, IN))):
                    found[DIRECTED + kind] += bool(direction[node] & ours) and bool(directions[entry] & theirs)
            if far[node] == source and degrees[node] <= HUB:
                found[THREE_HOPS] += reached[node, 0]
                found[THREE_STEPS] += reached[node, 1] / degrees[node]
    return counts


def draw_starts(graph: Adjacency, ids: np.ndarray, draws: Draws) -> np.ndarray:
    """A node for each id, by its degree. A walk from there joins a pair as often as its steps over the entries."""
    nodes = np.searchsorted(offsets_of(graph.degrees), draws.below("start", ids, graph.entries), "right") - 1
    return nodes.clip(max=graph.nodes - 1)


def walk(
    graph: Adjacency, starts: np.ndarray, hops: int, ids: np.ndarray, draws: Draws
) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the walks that can start and meet no hub, and their ends.

    A walk ends at a node with the chance of the pair's steps over the degree of its start.
    """
    walks = np.flatnonzero(graph.degrees[starts] > 0)
    ends = starts[walks]
    for hop in range(hops):
        kept = (graph.degrees[ends] <= HUB) | (hop == 0)
        walks = walks[kept]
        ends = ends[kept]
        ends = graph.neighbor(ends, draws.below(f"hop {hop}", ids[walks], graph.degrees[ends]))
    return walks, ends
