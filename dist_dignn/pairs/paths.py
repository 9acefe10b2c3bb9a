"""The paths of two and three hops between two nodes: counted exactly, and drawn at random."""

import numpy as np

from dist_dignn.jit import cached_njit
from dist_dignn.pairs.adjacency import IN, OUT, Adjacency

HUB = 1024
"""No walk, and no path of three hops, leads through a node with more neighbors. It bounds the work for each edge."""
COMMON, ADAMIC_ADAR, TWO_STEPS, THREE_HOPS, THREE_STEPS, DIRECTED = range(6)
"""The columns of ``count_paths``. The steps weigh a path by ``1 / degree`` of each inner node, as a walk does.

From ``DIRECTED`` on, four columns count the common neighbors by the directions of their two edges.
"""


def count_paths(graph: Adjacency, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """A pair costs its target's degree, and each distinct source its two-hop neighborhood."""
    swapped = graph.degrees[targets] > np.maximum(graph.degrees[sources], HUB)
    first = np.where(swapped, targets, sources)
    second = np.where(swapped, sources, targets)
    order = np.argsort(first, kind="stable")
    counts = _count(graph.offsets, graph.neighbors, graph.directions, first, second, order)
    counts[swapped, DIRECTED + 1 : DIRECTED + 3] = counts[swapped][:, [DIRECTED + 2, DIRECTED + 1]]
    return counts


@cached_njit(nogil=True)
def _count(
    offsets: np.ndarray,
    neighbors: np.ndarray,
    directions: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    order: np.ndarray,
) -> np.ndarray:
    nodes = len(offsets) - 1
    counts = np.zeros((len(order), DIRECTED + 4))
    # What is known of a node holds only while its stamp is the current source.
    near = np.full(nodes, -1, np.int32)
    far = np.full(nodes, -1, np.int32)
    direction = np.empty(nodes, np.int8)
    reached = np.empty((nodes, 2))
    source = -1
    for pair in order:
        if sources[pair] != source:
            source = sources[pair]
            for entry in range(offsets[source], offsets[source + 1]):
                middle = neighbors[entry]
                near[middle] = source
                direction[middle] = directions[entry]
                degree = offsets[middle + 1] - offsets[middle]
                if degree <= HUB:
                    for node in neighbors[offsets[middle] : offsets[middle + 1]]:
                        if far[node] != source:
                            far[node] = source
                            reached[node, 0] = 0
                            reached[node, 1] = 0
                        reached[node, 0] += 1
                        reached[node, 1] += 1 / degree
        target = targets[pair]
        found = counts[pair]
        if far[target] == source:
            found[TWO_STEPS] = reached[target, 1]
        for entry in range(offsets[target], offsets[target + 1]):
            node = neighbors[entry]
            if near[node] == source:
                found[COMMON] += 1
                found[ADAMIC_ADAR] += 1 / np.log(max(offsets[node + 1] - offsets[node], 2))
                for kind, (ours, theirs) in enumerate(((OUT, OUT), (OUT, IN), (IN, OUT), (IN, IN))):
                    found[DIRECTED + kind] += bool(direction[node] & ours) and bool(directions[entry] & theirs)
            if far[node] == source and offsets[node + 1] - offsets[node] <= HUB:
                found[THREE_HOPS] += reached[node, 0]
                found[THREE_STEPS] += reached[node, 1] / (offsets[node + 1] - offsets[node])
    return counts


def draw_walks(graph: Adjacency, hops: int, count: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The ends of those of ``count`` walks that meet no hub.

    A walk starts along any entry alike, so it joins a pair with the chance of the pair's steps over the entries.
    """
    entries = random.integers(max(len(graph.neighbors), 1), size=count * bool(len(graph.neighbors)))
    starts = np.searchsorted(graph.offsets, entries, "right") - 1
    return _walk_on(graph, starts, graph.neighbors[entries], hops - 1, random)


def walk_from(
    graph: Adjacency, starts: np.ndarray, hops: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """As ``draw_walks``. A walk ends at a node with the chance of the pair's steps over the degree of its start."""
    starts = starts[graph.degrees[starts] > 0]
    return _walk_on(graph, starts, _step(graph, starts, random), hops - 1, random)


def _step(graph: Adjacency, nodes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return graph.neighbors[graph.offsets[nodes] + random.integers(graph.degrees[nodes])]


def _walk_on(
    graph: Adjacency, starts: np.ndarray, ends: np.ndarray, hops: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    for _ in range(hops):
        kept = graph.degrees[ends] <= HUB
        starts = starts[kept]
        ends = _step(graph, ends[kept], random)
    return starts, ends.astype(np.int64)
