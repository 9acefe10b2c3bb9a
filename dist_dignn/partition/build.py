"""Making a partition once, and finding it again."""

import logging
import tempfile
from contextlib import suppress
from functools import partial
from importlib.util import find_spec

import numpy as np

from dist_dignn.errors import DistDignnError, InputError, suggest
from dist_dignn.graph.store import PARTITIONS, GraphStore
from dist_dignn.long_steps import check_memory, check_space
from dist_dignn.manifest import Manifest
from dist_dignn.partition.locality import clusters
from dist_dignn.partition.metis import metis
from dist_dignn.partition.regions import Regions, RegionsInfo, write_regions
from dist_dignn.partition.shards import Partition, PartitionInfo, ShardInfo
from dist_dignn.partition.shuffle import WORK, Map, Shuffle
from dist_dignn.partition.streaming import streaming
from dist_dignn.partition.whole_graphs import whole_graphs
from dist_dignn.storage import Location

log = logging.getLogger(__name__)

PARTITIONERS = "metis", "streaming"
METIS_LIMIT = 2**25
"""The most nodes plus entries that ``auto`` gives to METIS, which then takes about 2.5 GiB."""
BYTES_A_NODE = 20
"""The least that any partitioner holds."""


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
    try:
        info = PartitionInfo(graph=store.info, method=method, shards=_write_shards(store, method, parts, folder, run))
        info.write(folder)
    except (OSError, DistDignnError):
        if not PartitionInfo.is_in(folder):  # Otherwise another command has finished first, and tidied up.
            raise
        info = PartitionInfo.read(folder).model_copy(update={"graph": store.info})
    with suppress(OSError):
        (folder / WORK).remove()
    return Partition(folder, info, store=store)


def _write_shards(store: GraphStore, method: str, parts: int, folder: Location, run: Map) -> list[ShardInfo]:
    shuffle = Shuffle(store, parts, folder)
    if not shuffle.is_planned:
        ((_, size, _),) = (store.location / store.info.file).versions() or [("", 0, 0)]
        temporary = {Location.of(tempfile.gettempdir()): 2 * size // parts} if run is map else {}
        check_space("Partitioning", {folder: 2 * size} | temporary)
        list(run(partial(_plan, method), [shuffle]))
    return shuffle.write_shards(run)


def part_counts(store: GraphStore, parts: int, cache: Location) -> tuple[list[int], list[int], list[int]]:
    """The nodes, entries and halo of each part that ``auto`` makes. It writes nothing."""
    if PartitionInfo.is_in(folder := partition_location(store, parts, cache)):
        return PartitionInfo.read(folder).counts()
    method = _choose(store, parts, "auto")
    owners = _owners(store, method, parts, clusters(store) if method == "streaming" else None)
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


def _plan(method: str, shuffle: Shuffle) -> None:
    check_memory("Partitioning", BYTES_A_NODE * shuffle.store.info.nodes, "Use a larger machine.")
    node_clusters = clusters(shuffle.store)
    shuffle.plan(_owners(shuffle.store, method, shuffle.parts, node_clusters), node_clusters)


def _owners(store: GraphStore, method: str, parts: int, node_clusters: np.ndarray | None) -> np.ndarray:
    if parts == 1:
        return np.zeros(store.info.nodes, np.uint8)
    partitioners = {"metis": metis, "streaming": partial(streaming, clusters=node_clusters), "graphs": whole_graphs}
    return partitioners[method](store, parts).astype(np.min_scalar_type(parts))  # type: ignore[operator]
