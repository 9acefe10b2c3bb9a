"""METIS: the best cuts, for a graph that fits in memory."""

import numpy as np
import scipy.sparse

from dist_dignn.data.block import offsets_of
from dist_dignn.data.store import GraphStore

FEWEST_NODES_A_PART = 8
"""Below this METIS leaves parts empty and prints complaints."""


def metis(store: GraphStore, parts: int) -> np.ndarray:
    """The part of each node."""
    degrees, neighbors = _edges(store)
    # What is sent is a row for each halo node, however many edges name it. Minimizing that volume gives smaller
    # halos on social graphs, but can miss clear communities, which minimizing the cut finds.
    found = _partitions(store, degrees, neighbors, parts, ("CUT", "VOL"), recursive=False)
    return min(found, key=lambda owners: _halo_rows(degrees, neighbors, owners))


def bisections(store: GraphStore, parts: int) -> np.ndarray:
    """By halving again and again, so that parts with near numbers are near each other."""
    return _partitions(store, *_edges(store), parts, ("CUT",), recursive=True)[0]


def _edges(store: GraphStore) -> tuple[np.ndarray, np.ndarray]:
    degrees, neighbors = map(np.concatenate, zip(*((b.degrees, b.neighbors) for _, b in store.blocks()), strict=True))
    return degrees, neighbors


def _partitions(
    store: GraphStore, degrees: np.ndarray, neighbors: np.ndarray, parts: int, goals: tuple[str, ...], recursive: bool
) -> list[np.ndarray]:
    import pymetis

    nodes = store.info.nodes
    if nodes < FEWEST_NODES_A_PART * parts or store.info.entries == store.info.self_loops:
        return [np.argsort(np.argsort(-degrees, kind="stable")) % parts]

    # METIS wants both directions of every edge, and no self-loops.
    links = scipy.sparse.csr_matrix((np.ones(len(neighbors), bool), neighbors, offsets_of(degrees)), (nodes, nodes))
    links = links if store.info.symmetric else links + links.T
    if store.info.self_loops:
        links = links > scipy.sparse.identity(nodes, bool, "csr")
    # It balances one weight a node. Degree plus mean degree counts edges and nodes equally.
    weights = degrees + max(1, round(degrees.mean()))
    adjacency = pymetis.CSRAdjacency(links.indptr.astype(np.int64), links.indices.astype(np.int64))
    found = []
    for goal in goals:
        options = pymetis.Options(seed=0, objtype=getattr(pymetis.ObjType, goal))
        result = pymetis.part_graph(parts, adjacency, vweights=weights, recursive=recursive, options=options)
        found.append(np.asarray(result.vertex_part))
    return found


def _halo_rows(degrees: np.ndarray, neighbors: np.ndarray, owners: np.ndarray) -> int:
    owners = owners.astype(np.int32)
    row_owners = np.repeat(owners, degrees)
    cut = row_owners != owners[neighbors]
    return len(np.unique(row_owners[cut].astype(np.int64) * len(owners) + neighbors[cut]))
