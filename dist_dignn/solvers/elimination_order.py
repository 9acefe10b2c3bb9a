"""Which nodes Gaussian elimination takes out of a worker's part, and in which order. It depends on the pattern alone.

Taking a node out joins its neighbors pairwise. On a road-like graph few edges are added so, and little remains.
"""

from dataclasses import dataclass

import numpy as np
import torch

from dist_dignn.graph.block import distinct, offsets_of
from dist_dignn.kernels import Csr

MAX_NEIGHBORS = 128
"""Eliminating a node costs the square of its number of neighbors."""
MAX_GROWTH = 1.25
"""Elimination stops when fill-in grows the edges by this factor over their minimum, as it soon does on an expander."""


@dataclass(frozen=True, eq=False)
class EliminationOrder:
    """Every edge, old or new, has a *slot* for its weight. The first slots are the edges of the pivots, in order.

    Attributes:
        pivots: The nodes that are taken out.
        rounds: Where each round's pivots begin. Those of one round are not neighbors.
        offsets: Where each pivot's slots begin.
        neighbors: For each of those slots, the node at the other end.
        slot_owners: For every slot, its pivot. For an edge of the core, it is the lower of its ends.
        pair_slots: For each pivot and each pair of its neighbors, the edge that joins them.
        entries: The entries of the pattern that have each edge once. Self-loops cancel in a Laplacian.
        entry_slots: Their slots.
        core_nodes: The nodes that remain, which include all that have a neighbor in the halo.
        core: The pattern among them and the halo.
        core_slots: The slot of each of its entries.
    """

    pivots: np.ndarray
    rounds: np.ndarray
    offsets: np.ndarray
    neighbors: np.ndarray
    slot_owners: np.ndarray
    pair_slots: np.ndarray
    entries: np.ndarray
    entry_slots: np.ndarray
    core_nodes: np.ndarray
    core: Csr
    core_slots: np.ndarray
    slots: int


def elimination_order(csr: Csr, enough: int = 0) -> EliminationOrder:
    """Order a symmetric pattern. Each round eliminates the nodes whose degree is below that of their neighbors.

    Args:
        csr: The pattern, on the CPU.
        enough: No round begins once at most so many of its rows remain.
    """
    rows = csr.entry_rows().numpy()
    columns = csr.columns.numpy().astype(np.int64)
    width = csr.width
    entries = np.flatnonzero(columns > rows)
    remains = np.ones(width, bool)
    inner = np.arange(width) < csr.rows
    inner[rows[columns >= csr.rows]] = False
    entry_edges = _edge(rows[entries], columns[entries], width)
    edges = distinct(entry_edges)
    ties = np.random.default_rng(0).permutation(width)
    empty = np.empty(0, np.int64)
    rounds = [(empty, empty, empty, empty)]
    fewest = len(edges)
    while True:
        ends = np.stack(np.divmod(edges, width))
        degree = np.bincount(ends.ravel(), minlength=width)
        if np.count_nonzero(remains[: csr.rows]) <= enough:
            break
        chosen = inner & remains & (degree <= min(len(rounds) + 2, MAX_NEIGHBORS))
        rank = degree * width + ties
        rivals = ends[:, chosen[ends].all(0)]
        chosen[np.where(rank[rivals[0]] > rank[rivals[1]], *rivals)] = False
        # Pivots of one degree stand together, so that the processor predicts the length of their loops.
        pivots = np.flatnonzero(chosen)
        pivots = pivots[np.argsort(degree[pivots], kind="stable")]
        leaving = chosen[ends].any(0)
        pivot, neighbor = np.where(chosen[ends[0, leaving]], ends[:, leaving], ends[::-1, leaving])
        neighbor = neighbor[np.lexsort((neighbor, pivot, degree[pivot]))]
        first, second = neighbor[pairs_within(degree[pivots])]
        joined = _edge(first, second, width)
        edges_after = distinct(np.concatenate([edges[~leaving], joined]))
        if len(edges_after) > MAX_GROWTH * fewest or not (inner & remains & (degree <= MAX_NEIGHBORS)).any():
            break
        rounds.append((pivots, degree[pivots], neighbor, joined))
        remains[pivots] = False
        edges = edges_after
        fewest = min(fewest, len(edges_after))

    pivots, counts, neighbors, joined = map(np.concatenate, zip(*rounds, strict=True))
    slot_pivots = np.repeat(pivots, counts)
    by_slot = np.concatenate([_edge(slot_pivots, neighbors, width), edges])
    sorter = np.argsort(by_slot)
    pair_slots, entry_slots = (sorter[np.searchsorted(by_slot[sorter], found)] for found in (joined, entry_edges))
    core_nodes = np.flatnonzero(remains[: csr.rows])
    core, indices = _both_ways((np.cumsum(remains) - 1)[ends], len(core_nodes), int(remains.sum()))
    return EliminationOrder(
        pivots=pivots,
        rounds=offsets_of(np.array([len(each[0]) for each in rounds])),
        offsets=offsets_of(counts),
        neighbors=neighbors,
        slot_owners=np.concatenate([slot_pivots, ends[0]]),
        pair_slots=pair_slots,
        entries=entries,
        entry_slots=entry_slots,
        core_nodes=core_nodes,
        core=core,
        core_slots=len(neighbors) + indices,
        slots=len(by_slot),
    )


def _edge(a: np.ndarray, b: np.ndarray, width: int) -> np.ndarray:
    return np.minimum(a, b) * width + np.maximum(a, b)


def pairs_within(counts: np.ndarray) -> np.ndarray:
    """The positions i < j within each of consecutive lists of these lengths, as two rows."""
    positions = np.arange(counts.sum())
    later = np.repeat(np.cumsum(counts), counts) - positions - 1
    first = np.repeat(positions, later)
    return np.stack([first, first + 1 + np.arange(len(first)) - np.repeat(np.cumsum(later) - later, later)])


def _both_ways(ends: np.ndarray, rows: int, width: int) -> tuple[Csr, np.ndarray]:
    """The pattern of these edges, and the edge of each of its entries. The halo has no rows."""
    row = ends.ravel()
    column = ends[::-1].ravel()
    order = np.lexsort((column, row))[: np.count_nonzero(row < rows)]
    counts = torch.from_numpy(np.bincount(row[order], minlength=rows))
    return Csr.from_counts(counts, torch.from_numpy(column[order]), width), order % max(ends.shape[1], 1)
