"""From a ``Request`` to a ``Plan``.

A setting takes its value from the first of these that has one: what the user typed; the preset; the choice of a model;
the task's defaults; the model's; and the default in its config class. A run that is resumed takes all from its stored
plan, and only the first can differ from that.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from dist_dignn.config import PLACEMENT, Plan, Request
from dist_dignn.graph.info import GraphInfo
from dist_dignn.migrations.manifests import FORMER_NAMES
from dist_dignn.models.config import ONE_HOP
from dist_dignn.planning.needs import unmet_needs
from dist_dignn.tasks.registry import task_of

WITH_TABLE = {"label_inputs": 0.5, "linear_path": 0.7, "weight_decay": 1e-4}
"""What comes with the ``table`` encoder. It was chosen for nodes that have one class each."""


def make_plan(request: Request, graph: GraphInfo) -> Plan:
    """Decide every setting that is still open. Typing a value that this would choose gives the same plan."""
    task = task_of(graph)
    request = request.suggest(task.defaults(request))
    of_graph = {"edge_features": graph.edge_features > 0}
    of_model = task.spec(request["model"]).defaults(request.suggest(of_graph), graph)
    request = request.suggest(of_model).suggest(of_graph)
    if request["encoder"] == "table":
        tuned_for = task.nodes_an_example == 1 and task.objective.one_class_each and not graph.graphs
        unfit = set() if tuned_for else {"label_inputs", "linear_path"}
        unfit |= {"label_inputs"} if request["sampler"] == "parts" else set()  # It would cost half of the examples.
        request = request.suggest({key: value for key, value in WITH_TABLE.items() if key not in unfit})
    request = request.without(unmet_needs(request.as_plan(), graph))
    plan = _with_class_names(request.as_plan(), graph)
    if plan.batch_size and "sampler" not in request and not request.asks_for_neighbors and _needs_parts(plan, graph):
        return plan.model_copy(update={"sampler": "parts"})
    return plan


def _with_class_names(plan: Plan, graph: GraphInfo) -> Plan:
    """Class weights may name a class in any letter case."""
    if not isinstance(plan.class_weights, dict):
        return plan
    spellings = {name.lower(): name for name in graph.classes} | {name: name for name in graph.classes}
    weights = {spellings.get(name, spellings.get(name.lower(), name)): w for name, w in plan.class_weights.items()}
    return plan.model_copy(update={"class_weights": weights})


def _needs_parts(plan: Plan, graph: GraphInfo) -> bool:
    """Whether the default fanout would cut the model short, and Cluster-GCN batches can take its place."""
    if plan.label_inputs or unmet_needs(plan.model_copy(update={"sampler": "parts"}), graph):
        return False
    network = task_of(graph).build(plan, torch.empty(0, dtype=torch.int64)).network
    return network.reach() > len(plan.fanout) + (plan.encoder in ONE_HOP)


def resuming(request: Request, stored: Plan) -> Request:
    """The request for a run that was started with the ``stored`` plan. Where it runs is asked anew."""
    kept = stored.model_dump(exclude=set(PLACEMENT)) | {"preset": stored.preset}
    typed = {key: kept[key] if _is_former_name(key, value, stored) else value for key, value in request.typed.items()}
    if "preset" in typed:
        typed["preset"] = str(typed["preset"]).lower()
    return Request(typed, kept)


def _is_former_name(key: str, value: Any, stored: Plan) -> bool:
    return isinstance(value, str) and FORMER_NAMES.get((key, str(getattr(stored, key)))) == value


def varied(plan: Plan, settings: Mapping[str, Any], graph: GraphInfo) -> Plan:
    """A trial's plan. What ``plan`` has only as its model's or its encoder's default is decided anew for another."""
    task = task_of(graph)
    model = settings.get("model", plan.model)
    usual = make_plan(Request({"model": plan.model}), graph)
    reopened = set(Plan.model_fields) if model != plan.model else set() if plan.encoder == "table" else set(WITH_TABLE)
    kept = {key: value for key, value in plan if key not in reopened or value != getattr(usual, key)}
    if task.spec(model).encoders != task.spec(plan.model).encoders:
        kept.pop("encoder", None)
    if "model" in settings:
        kept.pop("embeddings", None)
    return make_plan(replace(Request.of(settings), suggested=kept | {"sampler": plan.sampler}), graph)
