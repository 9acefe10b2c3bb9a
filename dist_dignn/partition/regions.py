"""Small regions of the graph, the same for any number of workers. A run of consecutive ones is a part to train on."""

from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
import pyarrow as pa

from dist_dignn.graph.store import GraphStore, read_batches, write_batches
from dist_dignn.manifest import Manifest
from dist_dignn.partition.locality import MIN_NODES, clusters
from dist_dignn.partition.metis import bisections
from dist_dignn.partition.streaming import streaming
from dist_dignn.storage import Location

SMALLEST = 8
LARGEST = 128
FEWEST = 64
"""A region's nodes, and the number of regions below which they are made smaller."""
BISECTION_LIMIT = 2**23
"""The most nodes plus entries that are bisected. Each of the ten or so levels costs as much as a whole partition."""
DATA = "regions.arrow"


class RegionsInfo(Manifest):
    KIND = "regions"
    VERSION = 1
    FILE = "regions.json"
    REMEDY = "Delete that folder; it will be made again."

    count: int
    checksums: list[str]


@dataclass(frozen=True)
class Regions:
    location: Location
    info: RegionsInfo

    def load(self) -> np.ndarray:
        """The region of each node of the store."""
        (batch,) = read_batches(self.location, DATA, self.info.checksums, RegionsInfo, mapped=True)
        return batch["region"].to_numpy()


def write_regions(store: GraphStore, folder: Location) -> None:
    graph = store.info
    count = max(graph.nodes // min(max(graph.nodes // FEWEST, SMALLEST), LARGEST), 1)
    if graph.nodes + graph.entries <= BISECTION_LIMIT and find_spec("pymetis"):
        regions = bisections(store, count)
    elif graph.nodes < MIN_NODES:
        regions = streaming(store, count)
    else:
        regions = np.empty(graph.nodes, np.int64)
        regions[np.argsort(clusters(store), kind="stable")] = np.arange(graph.nodes) * count // graph.nodes  # type: ignore[arg-type]
    used, regions = np.unique(regions, return_inverse=True)
    checksums = write_batches(folder / DATA, [pa.record_batch({"region": regions.astype(np.int32)})])
    RegionsInfo(count=len(used), checksums=checksums).write(folder)
