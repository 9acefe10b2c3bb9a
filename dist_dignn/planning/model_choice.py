"""Choosing the model, where the user has not, by how rare a class is, and how many hops it takes to cross the graph."""

import logging
import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import dijkstra

from dist_dignn.config import Request
from dist_dignn.errors import InputError
from dist_dignn.graph.block import offsets_of
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.store import GraphStore
from dist_dignn.models.papers.dignn_deep import propagates_labels
from dist_dignn.planning.checks import check_plan
from dist_dignn.planning.plan import make_plan
from dist_dignn.solvers import ROAD_LIKE
from dist_dignn.tasks.registry import task_of

log = logging.getLogger(__name__)
USUAL = "dignn"
USUAL_IN_BATCHES = "dignn-rw"
"""In sampled batches it validates better than the neural Laplacian on most graphs, in under half the time."""
FOR_LONG_GRAPHS = "dignn-deep"
FOR_RARE_CLASSES = "dignn-tabular"
MAX_NODES = 2**19
MAX_ENTRIES = 2**24
"""The deep model takes several times the memory, so on a larger graph it must be asked for."""
FEW_EXAMPLES = 2**15
"""Up to so many training examples, a forecast also gets ``sparse_linear``, which one worker fits."""
MIN_BOOSTED_EXAMPLES = 500
"""With fewer, a tree has too few rows in its leaves."""
MAX_BOOSTED_OUTPUTS = 50
MAX_DENSE_NUMBERS = 2**27
"""The trees' columns are made from a copy of the features in float64."""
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


def is_open(request: Request, graph: GraphInfo) -> bool:
    return "model" not in request and request["preset"] in (None, "none") and task_of(graph).chooses_model


def can_train(request: Request, graph: GraphInfo) -> bool:
    try:
        check_plan(make_plan(request, graph), graph)
    except InputError:
        return False
    return True


def choose_model(request: Request, store: GraphStore) -> Request:
    """``request`` with a model, unless it or its preset has one. Other settings only count if they rule one out."""
    graph = store.info
    if not is_open(request, graph):
        return request
    choice, reason = _by_the_graph(request, store)
    if choice and not can_train(request.suggest(choice), graph):
        choice, reason = {}, f"{choice['model']} cannot have these settings"
    usual = USUAL_IN_BATCHES if request["batch_size"] and not (graph.graphs or graph.relations) else USUAL
    chosen = request.suggest(choice or {"model": usual})
    log.info("Choosing %s, since %s. --model chooses another", chosen["model"], reason)
    if chosen["undirected"] and not request["undirected"]:
        log.info("Every edge is taken in both directions; --set undirected=false keeps them as they are")
    if graph.relations and not (graph.graphs or is_large(graph)) and graph.splits[0].val:
        chosen = chosen.suggest({"metapaths": True})
    return _with_boosting(chosen, graph)


def _with_boosting(request: Request, graph: GraphInfo) -> Request:
    split = graph.splits[0]
    if graph.graphs and task_of(graph).boosts_sets and split.val:
        return request.suggest({"boosting": True, "sparse_linear": split.train <= FEW_EXAMPLES})
    if "boosting" in request or graph.graphs or not split.val:
        return request
    if split.train < MIN_BOOSTED_EXAMPLES:
        log.info("Leaving out boosted trees, which need %d training nodes", MIN_BOOSTED_EXAMPLES)
        return request
    dense_numbers = 0 if graph.sparse_features else graph.nodes * graph.features
    if is_large(graph) or dense_numbers > MAX_DENSE_NUMBERS or graph.outputs > MAX_BOOSTED_OUTPUTS:
        log.info("Leaving out boosted trees, which would take much memory and time here. --set boosting=true adds them")
        return request
    log.info("Boosted trees on each node's neighborhood are blended in. --set boosting=false leaves them out")
    return request.suggest({"boosting": True})


def is_large(graph: GraphInfo) -> bool:
    return graph.nodes > MAX_NODES or graph.entries > MAX_ENTRIES


def _by_the_graph(request: Request, store: GraphStore) -> tuple[dict[str, Any], str]:
    """The settings of a model other than the usual one, if the graph calls for it; and the reason."""
    graph = store.info
    if graph.relations:
        return {}, "it learns a weight for each relation"
    if graph.graphs:
        return {}, "this is a set of graphs"
    if task_of(graph).objective.rare():
        choice = {"model": FOR_RARE_CLASSES, "undirected": not graph.symmetric}
        return choice, "a class is rare, and known labels and single columns can find it"
    few_hops = "a sampled batch holds only a few hops"
    if is_large(graph):
        memory = f"the graph is large, and {FOR_LONG_GRAPHS} takes several times the memory"
        return {}, few_hops if request.asks_for_neighbors else memory
    extent = measure_extent(store)
    is_long = extent.hops >= extent.small_world
    if request.asks_for_neighbors:
        propagates = is_long and propagates_labels(request, graph)
        return {"model": USUAL_IN_BATCHES, "label_propagation": True} if propagates else {}, few_hops
    measured = f"a typical node needs {extent.hops} hops to reach {SHARE:.0%} of its component"
    if not is_long:
        return {}, f"the graph is compact: {measured}"
    return _for_a_long_graph(extent, graph, request), f"the graph is long, so depth and range can pay: {measured}"


def _for_a_long_graph(extent: Extent, graph: GraphInfo, request: Request) -> dict[str, Any]:
    """Where elimination makes any range cheap, the longest starts at about a third of the extent."""
    mirrored = not graph.symmetric and request.typed.get("undirected", True)
    choice: dict[str, Any] = {"model": FOR_LONG_GRAPHS, "undirected": mirrored}
    if (graph.symmetric or mirrored) and graph.entries * (1 + mirrored) <= ROAD_LIKE * graph.nodes:
        choice["mu"] = 10.0 ** min(round(math.log10(5 / extent.hops**2)), -2)
    return choice
