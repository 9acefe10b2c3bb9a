"""Splitting a graph store into one shard for each worker."""

from dist_dignn.partition.build import ensure_partition, partition_location
from dist_dignn.partition.shards import Partition, Shard

__all__ = ["Partition", "Shard", "ensure_partition", "partition_location"]
