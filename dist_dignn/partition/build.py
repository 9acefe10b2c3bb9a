"""Making a partition once, and finding it again."""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from dist_dignn.data.store import PARTITIONS, GraphStore
from dist_dignn.errors import InputError
from dist_dignn.partition.metis import metis
from dist_dignn.partition.shards import Partition, PartitionInfo, write_shard
from dist_dignn.storage import Location

log = logging.getLogger(__name__)

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
"""Like the built-in ``map``. On a cluster, each call runs as a task."""


def partition_location(store: GraphStore, parts: int, cache: Location) -> Location:
    """Inside the store, or in the cache if the store is read-only."""
    if parts > store.info.nodes:
        raise InputError(f"{parts} workers cannot share a graph of {store.info.nodes} nodes. Use at most that many.")
    name = f"{store.info.fingerprint}-metis-{parts}"
    inside = store.location / PARTITIONS / name
    return inside if PartitionInfo.is_in(inside) or store.location.is_writable() else cache / PARTITIONS / name


def ensure_partition(store: GraphStore, parts: int, cache: Location, run: Map = map) -> Partition:
    folder = partition_location(store, parts, cache)
    if PartitionInfo.is_in(folder):
        return Partition(folder, PartitionInfo.read(folder))
    if parts > 1:
        log.info("Splitting %s into %d parts with METIS", store.info.name, parts)
    (owners,) = run(partial(_assign, store), [parts])
    shards = list(run(partial(write_shard, store, owners, folder=folder), range(parts)))
    info = PartitionInfo(graph=store.info, method="metis", shards=shards)
    info.write(folder)
    return Partition(folder, info)


def _assign(store: GraphStore, parts: int) -> np.ndarray:
    owners = metis(store, parts) if parts > 1 else np.zeros(store.info.nodes)
    return owners.astype(np.min_scalar_type(parts))
