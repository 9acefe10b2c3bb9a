"""What GRAPH can be, and how each kind becomes a store. Converted graphs are cached by their source's content."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import xxhash

from dist_dignn.errors import InputError, suggest
from dist_dignn.graph.block import checksum
from dist_dignn.graph.encoding import LabelType
from dist_dignn.graph.files import READERS
from dist_dignn.graph.generate import Recipe, generate
from dist_dignn.graph.graph_sets import graph_from_list
from dist_dignn.graph.hetero import typed_from_hetero
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.named import ALIASES, DATA_SETS, find_root
from dist_dignn.graph.pyg import graph_from_data
from dist_dignn.graph.store import Graph, GraphStore, cached_store
from dist_dignn.storage import Location

CONVERSION = 3
"""Part of every cache key. Raise it when a reader's output changes."""
DEMO = "demo"
DEMO_RECIPE = Recipe.checked({"nodes": 10_000, "edges": 100_000})
"""A data set that needs no download."""


def data_set_name(graph: Any) -> str | None:
    """The data set that ``graph`` names, if it is a name. A graph store in the working directory goes first."""
    if not isinstance(graph, str):
        return None
    name = graph.lower().replace("-", "_")
    name = ALIASES.get(name, name)
    return name if name in (*DATA_SETS, DEMO) and not GraphInfo.is_in(Location.of(graph)) else None


def open_graph(graph: Any, cache: Location, data_root: str | None = None, task: LabelType | None = None) -> GraphStore:
    """``graph`` is a data set's name, the path of a store or of a ``.mat`` or ``.npz`` file, or PyG ``Data``."""
    if (name := data_set_name(graph)) == DEMO:
        return _cached(cache, DEMO, repr(DEMO_RECIPE), lambda: generate(DEMO_RECIPE, DEMO))
    if name:
        dataset = DATA_SETS[name]
        root = find_root(dataset, data_root)
        return _cached(cache, name, _hash_files(dataset.paths(root)), lambda: dataset.read(dataset, root))
    if not isinstance(graph, str | os.PathLike):
        if hasattr(graph, "edge_types") and not hasattr(graph, "to_data_list"):
            with typed_from_hetero(graph, task).as_graph() as converted:
                return _cached_in_memory(cache, converted)
        graph = graph.to_data_list() if hasattr(graph, "to_data_list") else graph
        many = isinstance(graph, list | tuple) or (hasattr(graph, "indices") and hasattr(graph, "get"))
        if many and len(graph) == 1 and not isinstance(graph, list | tuple):
            raise InputError("This PyG data set holds one graph. Pass dataset[0].")
        return _cached_in_memory(cache, graph_from_list(graph, task) if many else graph_from_data(graph, task=task))

    location = Location.of(graph)
    path = Path(location.uri)
    if location.is_file():
        if path.suffix.lower() not in READERS or not location.is_local:
            raise InputError(
                f"{graph} is a file, but not a .mat or .npz file on this machine, nor a store's folder. "
                "Tables go through `dist-dignn import` first."
            )
        return _cached(cache, path.stem, _hash_files([path]), lambda: READERS[path.suffix.lower()](path, path.stem))
    if GraphInfo.is_in(location):
        return GraphStore.open(location)
    if location.exists():
        raise InputError(f"{graph} is not a graph store: it has no {GraphInfo.FILE}. For a PyG root, use --data-root.")
    if "/" in str(graph) or path.suffix:
        raise InputError(f"{graph} does not exist. Give a graph store, a .mat or .npz file, or a data set's name.")
    raise InputError(f"{graph} is neither a path nor a data set. {suggest(graph, [*DATA_SETS, DEMO])}")


def _cached_in_memory(cache: Location, graph: Graph) -> GraphStore:
    blocks = list(graph.blocks)
    content = repr(([checksum(block.to_arrow()) for block in blocks], blocks[0].features.shape, graph.classes))
    if edges := graph.edges:
        content += repr((edges.info, [checksum(batch) for batch in edges.rows.to_arrow()]))
    if graph.described:
        times = None if graph.times is None else xxhash.xxh3_64_hexdigest(graph.times.tobytes())
        content += repr((graph.described, times, graph.examples and checksum(graph.examples[1].to_arrow())))
    return _cached(cache, graph.name, content, lambda: replace(graph, blocks=blocks))


def _hash_files(paths: list[Path]) -> str:
    digest = xxhash.xxh3_128()
    for path in paths:
        with path.open("rb") as file:
            while chunk := file.read(2**22):
                digest.update(chunk)
    return digest.hexdigest()


def _cached(cache: Location, name: str, content: str, read: Callable[[], Graph]) -> GraphStore:
    return cached_store(cache, f"{name}-{xxhash.xxh3_64_hexdigest(f'{CONVERSION} {content}'.encode())}", read)
