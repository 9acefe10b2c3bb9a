"""A directed graph with every edge in both directions."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from dist_dignn.data.block import NodeBlock, offsets_of
from dist_dignn.data.edges import EDGE, SortedEdges
from dist_dignn.data.info import GraphInfo
from dist_dignn.data.store import Graph, GraphStore, write_store
from dist_dignn.storage import Location


def as_undirected(store: GraphStore, cache: Location) -> GraphStore:
    """The store itself if it is symmetric, and otherwise a copy in the cache that is."""
    info = store.info
    if info.symmetric:
        return store
    location = cache / "graphs" / f"{info.name}-undirected-{info.fingerprint}-{info.file.removesuffix('.arrow')}"
    if GraphInfo.is_in(location):
        return GraphStore.open(location)

    def edges() -> Iterator[np.ndarray]:
        for first, block in store.blocks():
            listed = np.empty(len(block.neighbors), EDGE)
            listed["source"], listed["target"] = (
                block.neighbors,
                first + np.repeat(np.arange(len(block)), block.degrees),
            )
            listed["weight"] = 1 if block.weights is None else block.weights
            yield listed

    def blocks(adjacency: SortedEdges) -> Iterator[NodeBlock]:
        ends = offsets_of(np.array([len(block) for _, block in store.blocks()]))
        for (_, block), (_, offsets, neighbors, weights) in zip(store.blocks(), adjacency.between(ends), strict=True):
            yield replace(block, offsets=offsets, neighbors=neighbors, weights=weights)

    with tempfile.TemporaryDirectory(prefix="dist-dignn-") as scratch:
        adjacency = SortedEdges(edges, np.arange(info.nodes), Path(scratch), weighted=info.weighted, directed=False)
        graph = Graph(info.name, blocks(adjacency), info.classes, True, info.cleaning, info.task, info.featureless)
        graph = replace(graph, encoding=info.encoding, graph_level=info.graph_level)
        return write_store(
            replace(graph, ids=store.ids(), columns=store.columns()) if info.encoding else graph, location
        )
