"""METIS: the best cuts, for a graph that fits in memory."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse

from dist_dignn.graph.block import distinct, offsets_of
from dist_dignn.graph.store import GraphStore

MIN_NODES_A_PART = 8
"""Below this METIS leaves parts empty and prints complaints."""
IMBALANCE = 5
"""In thousandths. All workers wait for the largest part."""
SMALL_HALOS = 0.01
"""As a share of the nodes. With these, a second try is not worth its time."""
MOST_PARTS_BY_VOLUME = 4
"""The second try saves about a tenth of the halos at best, and its time grows with the number of parts."""


def metis(store: GraphStore, parts: int) -> np.ndarray:
    """The part of each node."""
    degrees, neighbors = _edges(store)
    # What is sent is a row for each halo node, however many edges name it. Minimizing that volume gives smaller
    # halos on social graphs, but can miss clear communities, which minimizing the cut finds.
    found = []
    for owners in _partitions(store, degrees, neighbors, parts, ("CUT", "VOL"), recursive=False):
        found.append((_halo_rows(degrees, neighbors, owners), owners))
        if found[0][0] <= SMALL_HALOS * len(owners) or parts > MOST_PARTS_BY_VOLUME:
            break
    return min(found, key=lambda pair: pair[0])[1]


def bisections(store: GraphStore, parts: int) -> np.ndarray:
    """By halving again and again, so that parts with near numbers are near each other."""
    return next(_partitions(store, *_edges(store), parts, ("CUT",), recursive=True))


def weighted_partition(links: scipy.sparse.csr_array, loads: np.ndarray, parts: int) -> np.ndarray:
    """Of a symmetric graph without self-loops, whose edges and nodes have whole weights."""
    import pymetis

    adjacency = pymetis.CSRAdjacency(links.indptr.astype(np.int64), links.indices.astype(np.int64))
    options = pymetis.Options(seed=0, ufactor=IMBALANCE)
    weights = links.data if links.nnz else None
    result = pymetis.part_graph(parts, adjacency, vweights=loads, eweights=weights, options=options)
    return np.asarray(result.vertex_part)


def _edges(store: GraphStore) -> tuple[np.ndarray, np.ndarray]:
    degrees, neighbors = map(np.concatenate, zip(*((b.degrees, b.neighbors) for _, b in store.blocks()), strict=True))
    return degrees, neighbors


def _partitions(
    store: GraphStore, degrees: np.ndarray, neighbors: np.ndarray, parts: int, goals: tuple[str, ...], recursive: bool
) -> Iterator[np.ndarray]:
    import pymetis

    nodes = store.info.nodes
    if nodes < MIN_NODES_A_PART * parts or store.info.entries == store.info.self_loops:
        yield np.argsort(np.argsort(-degrees, kind="stable")) % parts
        return

    # METIS wants both directions of every edge, and no self-loops.
    links = scipy.sparse.csr_matrix((np.ones(len(neighbors), bool), neighbors, offsets_of(degrees)), (nodes, nodes))
    links = links if store.info.symmetric else links + links.T
    if store.info.self_loops:
        links = links > scipy.sparse.identity(nodes, bool, "csr")
    # It balances one weight a node. Degree plus mean degree counts edges and nodes equally.
    weights = degrees + max(1, round(degrees.mean()))
    adjacency = pymetis.CSRAdjacency(links.indptr.astype(np.int64), links.indices.astype(np.int64))
    for goal in goals:
        options = pymetis.Options(seed=0, ufactor=IMBALANCE, objtype=getattr(pymetis.ObjType, goal))
        result = pymetis.part_graph(parts, adjacency, vweights=weights, recursive=recursive, options=options)
        yield np.asarray(result.vertex_part)


def _halo_rows(degrees: np.ndarray, neighbors: np.ndarray, owners: np.ndarray) -> int:
    owners = owners.astype(np.int32)
    row_owners = np.repeat(owners, degrees)
    cut = row_owners != owners[neighbors]
    return len(distinct(row_owners[cut].astype(np.int64) * len(owners) + neighbors[cut]))
