"""Shards on disk. A worker maps its own into memory, and reads no other."""

from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from dist_dignn.graph.block import NodeBlock
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.store import GraphStore, read_batches
from dist_dignn.manifest import Manifest
from dist_dignn.partition.regions import Regions
from dist_dignn.storage import Location


class ShardInfo(BaseModel):
    nodes: int
    entries: int
    cut_entries: int
    """Entries whose neighbor another worker owns."""
    halo: int
    checksums: list[str]
    halo_checksums: list[str]


class PartitionInfo(Manifest):
    KIND = "partition"
    VERSION = 3
    FILE = "partition.json"
    REMEDY = "Delete that folder; it will be made again."

    graph: GraphInfo
    method: str
    shards: list[ShardInfo]

    @property
    def cut(self) -> float:
        """The share of the edges that join two parts."""
        return sum(shard.cut_entries for shard in self.shards) / max(self.graph.entries, 1)

    @property
    def most_rows(self) -> int:
        """The most nodes, halo included, that any worker deals with."""
        return max(shard.nodes + shard.halo for shard in self.shards)

    def counts(self) -> tuple[list[int], list[int], list[int]]:
        """The nodes, entries and halo of each shard."""
        shards = self.shards
        return [s.nodes for s in shards], [s.entries for s in shards], [s.halo for s in shards]

    def balance(self, quantity: str) -> float:
        """The largest part's ``nodes`` or ``entries``, over the mean."""
        sizes = [getattr(shard, quantity) for shard in self.shards]
        return max(sizes) * len(sizes) / sum(sizes) if sum(sizes) else 1.0


@dataclass(frozen=True, eq=False)
class Shard:
    ids: np.ndarray
    """The global id of each owned node."""
    block: NodeBlock
    """Neighbors are numbered locally, owned nodes first and then the halo. Within a row they keep the store's order."""
    halo_owners: np.ndarray
    """Ascending."""
    halo_rows: np.ndarray
    """Each halo node's row in its owner's shard."""


@dataclass(frozen=True)
class Partition:
    location: Location
    info: PartitionInfo
    regions: Regions | None = None
    """For ``sampler=parts``."""
    store: GraphStore | None = None
    """A worker takes its rows of the edge table from there."""

    def load(self, part: int) -> Shard:
        info = self.info.shards[part]
        (nodes,) = read_batches(self.location, shard_file(part), info.checksums, PartitionInfo, mapped=True)
        (halo,) = read_batches(self.location, halo_file(part), info.halo_checksums, PartitionInfo, mapped=True)
        block = NodeBlock.from_arrow(nodes, self.info.graph.features)
        return Shard(nodes["id"].to_numpy(), block, halo["owner"].to_numpy(), halo["row"].to_numpy())


def shard_file(part: int) -> str:
    return f"shard-{part}.arrow"


def halo_file(part: int) -> str:
    return f"halo-{part}.arrow"
