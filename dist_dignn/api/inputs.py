"""Where a command finds its graph and keeps its files."""

import logging
import os
from dataclasses import dataclass, replace
from typing import Any

from dist_dignn.config import Plan
from dist_dignn.graph.encoding import LabelType
from dist_dignn.graph.labels import LABEL_FORMATS
from dist_dignn.graph.sources import data_set_name, open_graph
from dist_dignn.graph.store import GraphStore
from dist_dignn.graph.undirected import as_undirected
from dist_dignn.job import Job
from dist_dignn.partition import Partition, ensure_partition, ensure_regions, partition_location
from dist_dignn.report.store import uses_default_store
from dist_dignn.runtime.launcher import Launcher, cluster_address
from dist_dignn.runtime.ranks import spans_nodes
from dist_dignn.storage import Location, cache_root
from dist_dignn.tasks import with_task

log = logging.getLogger(__name__)
CLUSTER_CACHE = ".dist-dignn-cache"


def cache_for(config: Plan, shared: Location) -> Location:
    """All nodes must read the cache, so on a cluster it goes into a folder that they must see anyway."""
    return cache_root(shared / CLUSTER_CACHE if cluster_address(config) or spans_nodes(config) else None)


def open_for(config: Plan, graph: Any, cache: Location, task: LabelType | None) -> GraphStore:
    store = open_graph(graph, cache, config.data_root, task)
    return as_undirected(store, cache) if config.undirected else store


def shared_partition(launcher: Launcher, store: GraphStore, cache: Location) -> Partition:
    config = launcher.config
    launcher.check_shared(store.location, "The graph store")
    shards = partition_location(store, config.workers, cache, config.partitioner)
    launcher.check_shared(shards, "The cache (DIST_DIGNN_CACHE)")
    return ensure_partition(store, config.workers, cache, config.partitioner, launcher.map)


@dataclass(frozen=True)
class RunInputs:
    store: GraphStore
    out: Location
    cache: Location
    graph_places: tuple[str, ...]

    @classmethod
    def open(cls, graph: Any, config: Plan, out: Location) -> tuple["RunInputs", Plan]:
        """And ``config``, with the task that the graph implies."""
        cache = cache_for(config, out.parent)
        store = open_for(config, graph, cache, next((task for task in LABEL_FORMATS if task == config.task), None))
        log.info("%s: %s nodes, %s edges", store.info.name, f"{store.info.nodes:,}", f"{store.info.edges:,}")
        partition_location(store, config.workers, cache, config.partitioner)  # Refuses more workers than nodes.
        store, config = with_task(store, config)
        return cls(store, out, cache, _places(graph, store, out)), config

    def check_placement(self, launcher: Launcher) -> None:
        launcher.check_shared(self.out, "The run's folder (--out)")
        if launcher.on_cluster and uses_default_store():
            log.warning("The MLflow store is a file on this node, and may vanish with it. Set MLFLOW_TRACKING_URI.")

    def job(self, launcher: Launcher) -> Job:
        partition = shared_partition(launcher, self.store, self.cache)
        if launcher.config.sampler == "parts":
            partition = replace(partition, regions=ensure_regions(self.store, self.cache, launcher.map))
        return Job(launcher.config, partition, self.out, self.graph_places)


def _places(graph: Any, store: GraphStore, out: Location) -> tuple[str, ...]:
    """Where ``predict`` will look for the graph. A path from ``out`` holds when both are moved together."""
    if name := data_set_name(graph):
        return str(store.location), name
    given = Location.of(graph) if isinstance(graph, str | os.PathLike) else store.location
    relative = [os.path.join(".", os.path.relpath(given.uri, out.uri))] if given.is_local and out.is_local else []
    return tuple(dict.fromkeys([str(store.location), str(given), *relative]))
