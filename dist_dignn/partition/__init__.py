"""Splitting a graph store into one shard for each worker."""

from dist_dignn.partition.build import ensure_partition, ensure_regions, partition_location
from dist_dignn.partition.shards import Partition, Shard

__all__ = ["Partition", "Shard", "ensure_partition", "ensure_regions", "partition_location"]
