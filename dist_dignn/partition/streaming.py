"""Linear deterministic greedy partitioning (Stanton and Kliot, 2012), restreamed (Nishimura and Ugander, 2013).

It holds one block of the store and one number a node, so it serves graphs that METIS cannot load.
"""

import numpy as np

from dist_dignn.graph.store import GraphStore
from dist_dignn.jit import cached_njit

MAX_PASSES = 20
LEAST_IMPROVEMENT = 0.005
"""A pass that keeps less than this share more of the edges inside their parts is the last."""
MAX_IMBALANCE = 1.03
"""How far a part may exceed the mean load."""


def streaming(store: GraphStore, parts: int) -> np.ndarray:
    """The part of each node."""
    info = store.info
    owners = np.full(info.nodes, -1, np.int16 if parts < 2**15 else np.int32)
    node_cost = max(1.0, info.entries / info.nodes)
    capacity = MAX_IMBALANCE * (info.entries + node_cost * info.nodes) / parts
    inside_before = -1.0
    for _ in range(MAX_PASSES):
        loads = np.zeros(parts)
        inside = 0
        for first, block in store.blocks():
            inside += _place(first, block.offsets, block.neighbors, node_cost, capacity, loads, owners)
        if inside / max(info.entries, 1) < inside_before + LEAST_IMPROVEMENT:
            break
        inside_before = inside / max(info.entries, 1)
    return owners


@cached_njit(nogil=True)
def _place(
    first: int,
    offsets: np.ndarray,
    neighbors: np.ndarray,
    node_cost: float,
    capacity: float,
    loads: np.ndarray,
    owners: np.ndarray,
) -> int:
    """Put each node where its neighbors are, discounted by how full that part is. Returns how many it joins."""
    votes = np.zeros(len(loads), np.int64)
    inside = 0
    for row in range(len(offsets) - 1):
        votes[:] = 0
        for neighbor in neighbors[offsets[row] : offsets[row + 1]]:
            if owners[neighbor] >= 0 and neighbor != first + row:
                votes[owners[neighbor]] += 1
        best = int(np.argmin(loads))
        best_score = 0.0
        for part in range(len(loads)):
            score = votes[part] * (1 - loads[part] / capacity)
            if score > best_score:
                best = part
                best_score = score
        owners[first + row] = best
        loads[best] += node_cost + offsets[row + 1] - offsets[row]
        inside += votes[best]
    return inside
