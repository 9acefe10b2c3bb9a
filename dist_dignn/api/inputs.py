"""Where a command finds its graph and keeps its files."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from dist_dignn.config import Plan, Request
from dist_dignn.graph.derived import as_undirected, open_as
from dist_dignn.graph.sources import data_set_name
from dist_dignn.graph.store import GraphStore
from dist_dignn.job import Job
from dist_dignn.partition import Partition, ensure_partition, ensure_regions, partition_location
from dist_dignn.planning.plan import resuming
from dist_dignn.planning.presets import with_preset
from dist_dignn.report.store import uses_default_store
from dist_dignn.runtime.launcher import Launcher, cluster_address
from dist_dignn.runtime.ranks import spans_nodes
from dist_dignn.storage import Location, cache_root
from dist_dignn.tasks.registry import node_label_type, takes_presets, task_of, with_task

log = logging.getLogger(__name__)
CLUSTER_CACHE = ".dist-dignn-cache"
StoresOf = Callable[[Any, Request, Location], tuple[GraphStore, GraphStore]]


def cache_for(config: Plan, shared: Location) -> Location:
    """All nodes must read the cache, so on a cluster it goes into a folder that they must see anyway."""
    return cache_root(shared / CLUSTER_CACHE if cluster_address(config) or spans_nodes(config) else None)


def starting_request(request: Request, graph: Any, stored: Plan | None) -> Request:
    """With the ``stored`` plan of a run that is resumed, or else with the graph's preset."""
    if stored:
        return resuming(request, stored)
    return with_preset(request, data_set_name(graph) if takes_presets(request) else None)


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
    def open(
        cls, graph: Any, request: Request, out: Location, earlier: StoresOf | None = None
    ) -> tuple["RunInputs", Request]:
        """And ``request``, with the task that the graph implies. ``earlier`` converts it for ``--init``."""
        config = request.as_plan()
        cache = cache_for(config, out.parent)
        if earlier is None:
            given = store = open_as(graph, cache, config.data_root, node_label_type(config.task), config.undirected)
        else:
            given, store = earlier(graph, request, cache)
            graph = given.location.uri
        log.info("%s: %s nodes, %s edges", given.info.name, f"{given.info.nodes:,}", f"{given.info.edges:,}")
        partition_location(store, config.workers, cache, config.partitioner)  # Refuses more workers than nodes.
        store, request = with_task(store, request, cache)
        return cls(store, out, cache, _places(graph, given, out)), request

    def for_model(self, request: Request) -> "RunInputs":
        """With every edge in both directions, if the choice of a model has asked for that."""
        return replace(self, store=as_undirected(self.store, self.cache)) if request["undirected"] else self

    def check_placement(self, launcher: Launcher) -> None:
        launcher.check_shared(self.out, "The run's folder (--out)")
        if launcher.config.init:
            launcher.check_shared(Location.of(launcher.config.init), "The earlier model (--init)")
        if launcher.on_cluster and uses_default_store():
            log.warning("The MLflow store is a file on this node, and may vanish with it. Set MLFLOW_TRACKING_URI.")

    def job(self, launcher: Launcher) -> Job:
        partition = shared_partition(launcher, self.store, self.cache)
        if launcher.config.sampler == "parts":
            clustered = task_of(self.store.info).clustered_graph(self.store, self.cache)
            partition = replace(partition, regions=ensure_regions(clustered, self.cache, launcher.map))
        return Job(launcher.config, partition, self.out, self.graph_places)


def _places(graph: Any, store: GraphStore, out: Location) -> tuple[str, ...]:
    """Where ``predict`` will look for the graph. A path from ``out`` holds when both are moved together."""
    if name := data_set_name(graph):
        return str(store.location), name
    given = Location.of(graph) if isinstance(graph, str | os.PathLike) else store.location
    relative = [os.path.join(".", os.path.relpath(given.uri, out.uri))] if given.is_local and out.is_local else []
    return tuple(dict.fromkeys([str(store.location), str(given), *relative]))
