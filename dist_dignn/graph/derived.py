"""Graphs that are derived from a store, and kept in the cache."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dist_dignn.executor import Executor
from dist_dignn.graph.block import NodeBlock
from dist_dignn.graph.encoding import LabelType
from dist_dignn.graph.sorted_edges import Edges, SortedEdges
from dist_dignn.graph.sources import open_graph
from dist_dignn.graph.store import Graph, GraphStore, cached_store
from dist_dignn.storage import Location


def open_as(
    graph: Any, cache: Location, data_root: str | None, label_type: LabelType | None, undirected: bool
) -> GraphStore:
    """``open_graph``, with every edge in both directions if ``undirected``."""
    store = open_graph(graph, cache, data_root, label_type)
    return as_undirected(store, cache) if undirected else store


def as_undirected(store: GraphStore, cache: Location) -> GraphStore:
    """The store itself if it is symmetric, and otherwise a copy in the cache that is."""
    info = store.info
    if info.symmetric:
        return store

    def graph(scratch: Location) -> Graph:
        bounds = store.block_bounds()

        def edges(number: int) -> Edges:
            block = store.block(number)
            targets = np.repeat(np.arange(*bounds[number : number + 2], dtype=np.int32), block.degrees)
            return Edges(block.neighbors, targets, block.weights)

        pieces = range(len(info.checksums))
        adjacency = SortedEdges(edges, pieces, info.nodes, scratch, Executor(), weighted=info.weighted, directed=False)
        graph = Graph(
            info.name, _blocks(store, adjacency), info.classes, True, info.cleaning, info.task, info.featureless
        )
        graph = replace(graph, encoding=info.encoding, graph_level=info.graph_level).with_edges_of(store)
        return replace(graph, ids=store.ids(), columns=store.columns()) if info.encoding else graph

    name = f"{info.name}-undirected-{info.fingerprint}-{info.file.removesuffix('.arrow')}"
    with tempfile.TemporaryDirectory(prefix="dist-dignn-") as scratch:
        return cached_store(cache, name, lambda: graph(Location.of(scratch)))


def edges_before(store: GraphStore, time: float, cache: Location) -> GraphStore:
    """The store's nodes with only the edges from before ``time``, which are taken in both directions."""
    info = store.info

    def edges(number: int) -> Edges:
        rows = store.edge_piece(number)
        assert rows.times is not None
        return Edges(rows.sources, rows.targets).take(rows.times < time)

    def graph(scratch: Location) -> Graph:
        assert info.edge_table is not None
        pieces = range(len(info.edge_table.checksums))
        adjacency = SortedEdges(edges, pieces, info.nodes, scratch, Executor(), weighted=False, directed=False)
        return Graph(info.name, _blocks(store, adjacency), info.classes, True, info.cleaning, info.task)

    name = f"{info.name}-before-{time}-{info.identity(True)}"
    with tempfile.TemporaryDirectory(prefix="dist-dignn-") as scratch:
        return cached_store(cache, name, lambda: graph(Location.of(scratch)))


def _blocks(store: GraphStore, adjacency: SortedEdges) -> Iterator[NodeBlock]:
    """The store's, with another adjacency."""
    ends = store.block_bounds()
    for (_, block), (_, offsets, neighbors, weights) in zip(store.blocks(), adjacency.blocks(ends), strict=True):
        yield replace(block, offsets=offsets, neighbors=neighbors, weights=weights)
