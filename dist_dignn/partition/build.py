"""Making a partition once, and finding it again."""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from dist_dignn.errors import InputError, suggest
from dist_dignn.graph.store import PARTITIONS, GraphStore
from dist_dignn.manifest import Manifest
from dist_dignn.partition.locality import clusters
from dist_dignn.partition.metis import metis
from dist_dignn.partition.regions import Regions, RegionsInfo, write_regions
from dist_dignn.partition.shards import Partition, PartitionInfo, write_shard
from dist_dignn.partition.streaming import streaming
from dist_dignn.partition.whole_graphs import whole_graphs
from dist_dignn.storage import Location

log = logging.getLogger(__name__)

PARTITIONERS = {"metis": metis, "streaming": streaming}
METIS_LIMIT = 2**25
"""The most nodes plus entries that ``auto`` gives to METIS, which then takes about 2.5 GiB."""

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
"""Like the built-in ``map``. On a cluster, each call runs as a task."""


def _choose(store: GraphStore, parts: int, method: str) -> str:
    if method not in ("auto", *PARTITIONERS):
        raise InputError(f"Unknown partitioner {method!r}. {suggest(method, ('auto', *PARTITIONERS))}")
    if parts > store.info.nodes:
        raise InputError(f"{parts} workers cannot share a graph of {store.info.nodes} nodes. Use at most that many.")
    if parts == 1:
        return "whole"
    if store.info.graphs:
        return "graphs"
    if method == "auto":
        fits = store.info.nodes + store.info.entries <= METIS_LIMIT
        return "metis" if fits and find_spec("pymetis") else "streaming"
    return method


def partition_location(store: GraphStore, parts: int, cache: Location, method: str = "auto") -> Location:
    """Inside the store, or in the cache if the store is read-only."""
    return _location(store, f"{_choose(store, parts, method)}-{parts}", PartitionInfo, cache)


def _location(store: GraphStore, suffix: str, kind: type[Manifest], cache: Location) -> Location:
    name = f"{store.info.fingerprint}-{suffix}"
    inside = store.location / PARTITIONS / name
    return inside if kind.is_in(inside) or store.location.is_writable() else cache / PARTITIONS / name


def ensure_partition(store: GraphStore, parts: int, cache: Location, method: str = "auto", run: Map = map) -> Partition:
    folder = partition_location(store, parts, cache, method)
    method = _choose(store, parts, method)
    if PartitionInfo.is_in(folder):
        # The same content may have been stored under another name.
        return Partition(folder, PartitionInfo.read(folder).model_copy(update={"graph": store.info}), store=store)
    if method == "metis" and not find_spec("pymetis"):
        raise InputError(
            "The metis partitioner needs pymetis, which is not installed. Use partitioner 'auto' or 'streaming', "
            "or run `pip install pymetis`, which on Linux Arm needs a C++ compiler."
        )
    if parts > 1:
        log.info("Splitting %s into %d parts (%s)", store.info.name, parts, method)
    ((owners, node_clusters),) = run(partial(_assign, store, method), [parts])
    shards = list(run(partial(write_shard, store, owners, folder=folder, clusters=node_clusters), range(parts)))
    info = PartitionInfo(graph=store.info, method=method, shards=shards)
    info.write(folder)
    return Partition(folder, info, store=store)


def part_counts(store: GraphStore, parts: int, cache: Location) -> tuple[list[int], list[int], list[int]]:
    """The nodes, entries and halo of each part that ``auto`` makes. It writes nothing."""
    if PartitionInfo.is_in(folder := partition_location(store, parts, cache)):
        return PartitionInfo.read(folder).counts()
    owners = _owners(store, _choose(store, parts, "auto"), parts)
    entries = np.zeros(parts, np.int64)
    named = np.zeros((parts, len(owners)), bool)
    for first, block in store.blocks():
        readers = np.repeat(owners[first : first + len(block)], block.degrees)
        entries += np.bincount(readers, minlength=parts)
        named[readers, block.neighbors] = True
    named[owners, np.arange(len(owners))] = False
    return np.bincount(owners, minlength=parts).tolist(), entries.tolist(), named.sum(1).tolist()


def ensure_regions(store: GraphStore, cache: Location, run: Map = map) -> Regions:
    folder = _location(store, "regions", RegionsInfo, cache)
    if not RegionsInfo.is_in(folder):
        log.info("Cutting %s into small regions, of which the batches are made", store.info.name)
        list(run(partial(write_regions, store), [folder]))
    return Regions(folder, RegionsInfo.read(folder))


def _assign(store: GraphStore, method: str, parts: int) -> tuple[np.ndarray, np.ndarray | None]:
    return _owners(store, method, parts), clusters(store)


def _owners(store: GraphStore, method: str, parts: int) -> np.ndarray:
    if parts == 1:
        return np.zeros(store.info.nodes, np.uint8)
    return {**PARTITIONERS, "graphs": whole_graphs}[method](store, parts).astype(np.min_scalar_type(parts))
