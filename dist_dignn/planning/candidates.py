"""The plans among which validation chooses, beside the one that the graph's shape suggests."""

from collections.abc import Iterator
from typing import Any

from dist_dignn.config import Plan, Request
from dist_dignn.graph.info import GraphInfo
from dist_dignn.planning import model_choice
from dist_dignn.planning.checks import settings_without_effect
from dist_dignn.planning.plan import make_plan
from dist_dignn.solvers import FEW_NEIGHBORS, ROAD_LIKE
from dist_dignn.tasks.registry import task_of

MIN_EPOCHS = 100
"""Beside a shorter run, a selection would cost too much."""
MIN_READERS = 12
"""A node's embedding is learned from the training nodes that have it as a neighbor. So many must, on average."""
MAX_EMBEDDING_NUMBERS = 2**24
"""With their gradient, Adam's state and the best epoch's copy, that is 320 MiB."""
STACK = {"model": "gcn", "layers": 4, "norm": "batch", "residual": True, "dropout": 0.2, "patience": 50}
DEEP_STACK = {"layers": 15, "epochs": 1000, "patience": 200, "eval_every": 5}
"""For grids and meshes. It learns slowly, but a step is cheap."""
ENCODED_COLUMNS = 256
MAX_BINS = 8
MIN_BINS = 4
SHARED = "undirected", "boosting", "label_propagation", "sampler"
"""Every candidate has these as the first has them."""


def challengers(request: Request, chosen: Request, graph: GraphInfo, *, encoders: bool = True) -> list[dict[str, Any]]:
    """For each other candidate, how its plan differs from that of ``chosen``.

    Args:
        request: What was asked for.
        chosen: The same, with the choice of a model.
        encoders: Whether the encoder is chosen too.
    """
    first = make_plan(chosen, graph)
    if first.epochs < MIN_EPOCHS or graph.graphs or not graph.splits[0].val or not task_of(graph).chooses_model:
        return []
    if graph.relations or first.init:
        return []
    requests = []
    if encoders and "encoder" not in chosen and _embeddings_may_pay(first, graph):
        requests.append(chosen.suggest(_with_embeddings(first, graph)))
    if model_choice.is_open(request, graph):
        shared = request.suggest({key: getattr(first, key) for key in SHARED})
        requests += [shared.suggest(settings) for settings in _other_models(first, graph)]
    plans = [make_plan(each, graph) for each in requests if model_choice.can_train(each, graph)]
    ignored = _ignored(request, first, graph)
    fitting = (plan for plan in plans if _ignored(request, plan, graph) <= ignored)
    return [{key: value for key, value in plan if value != getattr(first, key)} for plan in fitting]


def _ignored(request: Request, plan: Plan, graph: GraphInfo) -> set[str]:
    """The user's own settings that would have no effect."""
    typed = {key for key, value in request.typed.items() if value != Request()[key]}
    return typed & settings_without_effect(plan, graph).keys()


def _embeddings_may_pay(plan: Plan, graph: GraphInfo) -> bool:
    return (
        plan.encoder == "neighbors"
        and not plan.inductive
        and graph.entries * graph.splits[0].train >= MIN_READERS * graph.nodes**2
        and graph.nodes * max(plan.hidden, graph.outputs) <= MAX_EMBEDDING_NUMBERS
    )


def _with_embeddings(first: Plan, graph: GraphInfo) -> dict[str, Any]:
    """A sample of the neighbors' embeddings is a noisy sum, so a batch takes all where that costs little."""
    takes_all = first.batch_size and first.sampler == "neighbors" and not model_choice.is_large(graph)
    return {"encoder": "table"} | ({"table_fanout": -1} if takes_all else {})


def _other_models(first: Plan, graph: GraphInfo) -> Iterator[dict[str, Any]]:
    if first.model == model_choice.FOR_RARE_CLASSES:
        if graph.edge_features:
            return
        yield {"model": model_choice.USUAL_IN_BATCHES if first.batch_size else model_choice.USUAL}
    elif graph.edge_features:
        yield {"model": model_choice.FOR_RARE_CLASSES}
    if not model_choice.is_large(graph):
        yield STACK | _depth(first, graph) | _bins(graph)


def _depth(first: Plan, graph: GraphInfo) -> dict[str, Any]:
    if first.batch_size and first.sampler == "neighbors":
        return {"layers": len(first.fanout)}
    is_mesh = first.model == model_choice.FOR_LONG_GRAPHS and ROAD_LIKE < graph.entries / graph.nodes <= FEW_NEIGHBORS
    return DEEP_STACK if is_mesh and not first.batch_size else {}


def _bins(graph: GraphInfo) -> dict[str, Any]:
    bins = min(ENCODED_COLUMNS // graph.features, MAX_BINS)
    return {"bins": bins} if bins >= MIN_BINS else {}
