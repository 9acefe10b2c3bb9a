"""Choosing the model, where the user has not, by how rare a class is, and how many hops it takes to cross the graph."""

import logging
import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import dijkstra

from dist_dignn.config import Plan, asks_for_neighbors
from dist_dignn.graph.block import offsets_of
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.store import GraphStore
from dist_dignn.models.registry import model_settings
from dist_dignn.solvers import ROAD_LIKE
from dist_dignn.tasks import task_of

log = logging.getLogger(__name__)
USUAL = "dignn"
FOR_LONG_GRAPHS = "dignn-deep"
FOR_RARE_CLASSES = "dignn-tabular"
NAMING_A_MODEL = frozenset(
    {"model", "encoder", "hidden", "dropout", "label_inputs", "label_propagation", "linear_path", "linear_features"}
)
"""With ``model_settings``, these leave nothing to choose."""
MAX_NODES = 2**19
MAX_ENTRIES = 2**24
"""The deep model takes several times the memory, so on a larger graph it must be asked for."""
SEEDS = 9
SHARE = 0.9
MIN_HOPS = 5


class Extent(NamedTuple):
    """From a typical node, ``SHARE`` of the ``nodes`` of its component lie within ``hops``."""

    hops: int
    nodes: int

    @property
    def small_world(self) -> float:
        """In a social or a citation graph, the hops grow with the logarithm of the nodes, and stay below this."""
        return max(2 * math.log(self.nodes), MIN_HOPS)


def measure_extent(store: GraphStore) -> Extent:
    """By a breadth-first search from a few nodes, along the edges in both directions."""
    nodes = store.info.nodes
    parts = [(block.degrees, block.neighbors) for _, block in store.blocks()]
    degrees, neighbors = map(np.concatenate, zip(*parts, strict=True))
    adjacency = scipy.sparse.csr_array(
        (np.ones(len(neighbors)), neighbors, offsets_of(degrees).astype(np.int32)), (nodes, nodes)
    )
    seeds = np.random.default_rng(0).integers(nodes, size=SEEDS)
    reached = (row[np.isfinite(row)] for row in dijkstra(adjacency, store.info.symmetric, seeds))
    extents = [Extent(int(np.quantile(hops, SHARE, method="higher")), len(hops)) for hops in reached]
    return sorted(extents, key=lambda extent: extent.hops / extent.small_world)[SEEDS // 2]


def _is_open(asked: Plan, graph: GraphInfo) -> bool:
    naming = NAMING_A_MODEL | model_settings() - {"lasso"}
    return asked.preset == "none" and not graph.pair_task and not asked.model_fields_set & naming


def rival_model(asked: Plan, chosen: Plan, graph: GraphInfo) -> Plan | None:
    """One that may suit the graph better than the ``chosen`` one, so that validation should decide."""
    rare = task_of(graph).objective.rare()
    if not _is_open(asked, graph) or graph.graphs or not (rare or graph.edge_features):
        return None
    if asked.model_fields_set & {"known_labels", "lasso"} or (chosen.model == FOR_RARE_CLASSES and graph.edge_features):
        return None
    model = USUAL if chosen.model == FOR_RARE_CLASSES else FOR_RARE_CLASSES
    return asked.model_copy(update={"model": model, "undirected": chosen.undirected})


def choose_model(asked: Plan, store: GraphStore, earlier: Plan | None) -> Plan:
    """A run that is resumed keeps what was chosen ``earlier``."""
    graph = store.info
    given = asked.model_fields_set
    if not _is_open(asked, graph):
        return asked
    if earlier:
        kept = {"model", "undirected"} | ({"mu"} if earlier.model == FOR_LONG_GRAPHS else set())
        chosen = {key: getattr(earlier, key) for key in kept - given}
        return asked.model_copy(update=chosen) if earlier.model in (USUAL, FOR_LONG_GRAPHS, FOR_RARE_CLASSES) else asked
    changes: dict[str, Any] = {}
    if graph.graphs:
        reason = "this is a set of graphs"
    elif task_of(graph).objective.rare() or asked.known_labels:
        reason = "a class is rare, and known labels and single columns can find it"
        reason = "known_labels is set" if asked.known_labels else reason
        changes = {"model": FOR_RARE_CLASSES} | (
            {} if graph.symmetric or "undirected" in given else {"undirected": True}
        )
    elif asks_for_neighbors(asked):
        reason = "a sampled batch holds only a few hops"
    elif graph.nodes > MAX_NODES or graph.entries > MAX_ENTRIES:
        reason = f"the graph is large, and {FOR_LONG_GRAPHS} takes several times the memory"
    else:
        extent = measure_extent(store)
        long = extent.hops >= extent.small_world
        size = "long, so depth and range can pay" if long else "compact"
        reason = f"the graph is {size}: a typical node needs {extent.hops} hops to reach {SHARE:.0%} of its component"
        changes = _for_a_long_graph(extent, store, asked) if long else {}
    config = asked.model_copy(update=changes)
    log.info("Choosing %s, since %s. --model chooses another", config.model, reason)
    if config.undirected and not asked.undirected:
        log.info("Every edge is taken in both directions; --set undirected=false keeps them as they are")
    return config


def _for_a_long_graph(extent: Extent, store: GraphStore, asked: Plan) -> dict[str, Any]:
    """Where elimination makes any range cheap, the longest starts at about a third of the extent."""
    graph = store.info
    changes = dict[str, Any](model=FOR_LONG_GRAPHS)
    if mirrored := not graph.symmetric and (asked.undirected or "undirected" not in asked.model_fields_set):
        changes["undirected"] = True
    if (graph.symmetric or mirrored) and graph.entries * (1 + mirrored) <= ROAD_LIKE * graph.nodes:
        changes["mu"] = 10.0 ** min(round(math.log10(5 / extent.hops**2)), -2)
    return changes
