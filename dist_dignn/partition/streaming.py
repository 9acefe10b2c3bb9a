"""Linear deterministic greedy partitioning (Stanton and Kliot, 2012), restreamed (Nishimura and Ugander, 2013).

It holds one block of the store and a few numbers a node, so it serves graphs that METIS cannot load. By itself it tears
communities apart. So where the nodes have clusters, it starts from METIS's partition of the graph of those.
"""

from importlib.util import find_spec

import numpy as np
import scipy.sparse

from dist_dignn.graph.store import GraphStore
from dist_dignn.jit import cached_njit
from dist_dignn.long_steps import with_progress
from dist_dignn.partition.metis import weighted_partition

MAX_PASSES = 20
LEAST_IMPROVEMENT = 0.005
"""A pass that keeps less than this share more of the edges inside their parts is the last."""
MAX_IMBALANCE = 1.03
"""How far a part may exceed the mean load."""
MAX_CLUSTERS = 2**16
"""The nodes of all smaller clusters start in no part."""
MIN_CLUSTERS_A_PART = 8
SAMPLED_ENTRIES = 2**21
"""The edges between the clusters are counted among so many."""


def streaming(store: GraphStore, parts: int, clusters: np.ndarray | None = None) -> np.ndarray:
    """The part of each node."""
    info = store.info
    owners = np.full(info.nodes, -1, np.int16 if parts < 2**15 else np.int32)
    node_cost = max(1.0, info.entries / info.nodes)
    if clusters is not None and find_spec("pymetis"):
        owners[:] = _of_clusters(store, parts, clusters, node_cost)[clusters]
    capacity = MAX_IMBALANCE * (info.entries + node_cost * info.nodes) / parts
    inside_before = -1.0
    for number in range(MAX_PASSES):
        loads = np.zeros(parts)
        inside = 0
        for first, block in with_progress(f"Placing the nodes, pass {number + 1}", store.blocks(), len(info.checksums)):
            inside += _place(first, block.offsets, block.neighbors, node_cost, capacity, loads, owners)
        if inside / max(info.entries, 1) < inside_before + LEAST_IMPROVEMENT:
            break
        inside_before = inside / max(info.entries, 1)
    return owners


def _of_clusters(store: GraphStore, parts: int, clusters: np.ndarray, node_cost: float) -> np.ndarray:
    """The part of each cluster, or −1."""
    sizes = np.bincount(clusters)
    largest = np.flatnonzero(sizes)
    largest = largest[np.argsort(-sizes[largest], kind="stable")[:MAX_CLUSTERS]]
    owners = np.full(len(sizes), -1, np.int32)
    if len(largest) < MIN_CLUSTERS_A_PART * parts:
        return owners
    numbers = owners.copy()
    numbers[largest] = np.arange(len(largest))
    step = 1 + store.info.entries // SAMPLED_ENTRIES
    sampled = []
    for first, block in store.blocks():
        entries = np.arange(0, len(block.neighbors), step)
        rows = first + np.searchsorted(block.offsets, entries, "right") - 1
        sampled.append(numbers[clusters[np.stack([rows, block.neighbors[entries]])]])
    ends = np.hstack(sampled)
    loads = node_cost * sizes[largest] + step * np.bincount(ends[0] + 1, minlength=len(largest) + 1)[1:]
    ends = ends[:, (ends >= 0).all(0) & (ends[0] != ends[1])]
    links = scipy.sparse.csr_array((np.ones(ends.shape[1], np.int64), ends), (len(largest), len(largest)))
    owners[largest] = weighted_partition(links + links.T, np.ceil(loads / node_cost).astype(np.int64), parts)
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
    voted = np.empty(len(loads), np.int64)
    inside = 0
    for row in range(len(offsets) - 1):
        count = 0
        for neighbor in neighbors[offsets[row] : offsets[row + 1]]:
            part = owners[neighbor]
            if part >= 0 and neighbor != first + row:
                if not votes[part]:
                    voted[count] = part
                    count += 1
                votes[part] += 1
        best = -1
        best_score = 0.0
        for part in voted[:count]:
            score = votes[part] * (capacity - loads[part])
            if score > best_score:
                best = part
                best_score = score
        best = best if best >= 0 else int(np.argmin(loads))
        owners[first + row] = best
        loads[best] += node_cost + offsets[row + 1] - offsets[row]
        inside += votes[best]
        for part in voted[:count]:
            votes[part] = 0
    return inside
