"""What can be known to be wrong, or worth saying, before any worker starts."""

import logging
from collections.abc import Iterable

import torch

from dist_dignn.config import Plan, Request
from dist_dignn.errors import InputError
from dist_dignn.graph.info import GraphInfo
from dist_dignn.models.config import ONE_HOP
from dist_dignn.models.custom import find_class
from dist_dignn.models.registry import model_settings
from dist_dignn.pairs.config import LinkConfig, PairConfig
from dist_dignn.planning.needs import unmet_needs
from dist_dignn.spellings import is_address
from dist_dignn.tasks.registry import task_of

log = logging.getLogger(__name__)

SWITCHES = frozenset(
    {"model", "embeddings", "encoder", "linear_path", "batch_size", "solver", "regularizer", "gradient", "ranges"}
)
"""The settings that decide whether others have an effect."""


def check_plan(plan: Plan, graph: GraphInfo) -> None:
    """Raises an ``InputError`` if the plan cannot be trained on the graph."""
    task = task_of(graph)
    task.check(plan)
    for kind in ("model", "head"):
        if is_address(address := getattr(plan, kind)):
            find_class(address, kind)
    check_importable(plan, on_ray=plan.workers > 1 or bool(plan.address))
    for message in unmet_needs(plan, graph).values():
        raise InputError(message)
    task.objective.check(plan)
    if plan.metric not in task.objective.metrics:
        choices = ", ".join(task.objective.metrics)
        raise InputError(f"{plan.metric} is no metric for {plan.task or graph.task}. Choose from: {choices}.")
    if plan.sampler == "parts" and not plan.batch_size:
        raise InputError("sampler=parts makes batches, and no --batch-size is given. Give one, or leave it out.")
    if plan.layout == "channels" and plan.exchange != "plain":
        raise InputError(
            f"With layout=channels a sweep sends nothing, so exchange={plan.exchange} has no use. Leave one out."
        )
    task.spec(plan.model).check(plan, graph)


def check_importable(plan: Plan, on_ray: bool) -> None:
    if on_ray and any(address.startswith("__main__:") for address in plan.addresses):
        raise InputError("Ray's workers cannot import a class from the running script. Move it to a module.")


def check_fanout(request: Request, plan: Plan) -> None:
    """Whoever gives a fanout expects sampling, and would otherwise wait for the full graph."""
    if "fanout" not in request.typed:
        return
    if not plan.batch_size:
        raise InputError("fanout applies to sampled training only. Give --batch-size too, or leave the fanout out.")
    if plan.sampler == "parts" and plan.fanout != Request()["fanout"]:
        raise InputError("sampler=parts takes every neighbor, and so has no fanout. Leave one of the two out.")


def settings_without_effect(plan: Plan, graph: GraphInfo) -> dict[str, str]:
    """Those that nothing reads in this plan, each with the reason. A user's own class may read any."""
    if plan.addresses and plan.embeddings:
        return {}
    task = task_of(graph)
    spec = task.spec(plan.model)
    samples = bool(plan.batch_size) and plan.sampler == "neighbors" and plan.embeddings and not graph.graphs
    of_tasks = {*PairConfig.model_fields, *LinkConfig.model_fields}
    of_network = {*model_settings(), "encoder", "bins", "dropout", "head", "normalize_features"}
    rules: list[tuple[bool, Iterable[str], str]] = [
        (True, of_tasks - task.settings, f"it is not for a model of {task.examples}"),
        (not plan.embeddings and "embeddings" in task.settings, of_network, "the pairs' head gets no embeddings"),
        (True, model_settings() - spec.settings, f"{plan.model} does not take it"),
        (not plan.linear_path, ["linear_features"], "linear_path is 0"),
        (not samples, ["fanout", "table_fanout"], "no neighbors are sampled"),
        (plan.encoder not in ONE_HOP and not spec.own_encoder, ["table_fanout"], f"encoder={plan.encoder} has no hop"),
        (samples and _reads_exact_sums(plan, graph), ["table_fanout"], "the encoder sums over all neighbors"),
        (plan.solver != "picard", ["picard_iterations", "picard_threshold"], "the solver is not picard"),
        (
            plan.solver == "picard" and "solver" in spec.settings,
            ["tol", "train_tol", "max_sweeps"],
            "picard has its own limits",
        ),
        (plan.regularizer == "none", ["regularizer_weight"], "there is no regularizer"),
        (plan.gradient == "implicit", ["gradient_iterations"], "the gradient is implicit"),
        (not plan.ranges and "ranges" in spec.settings, ["mu", "learn_mu", "laplacian"], "ranges is 0"),
    ]
    return {key: reason for applies, keys, reason in reversed(rules) if applies for key in keys}


def _reads_exact_sums(plan: Plan, graph: GraphInfo) -> bool:
    if plan.encoder != "neighbors" or graph.sparse_features:
        return False
    return task_of(graph).build(plan, torch.empty(0, dtype=torch.int64)).network.demand().feature_sums


def warn_of_ignored(keys: Iterable[str], plan: Plan, graph: GraphInfo) -> None:
    """Name those among ``keys`` that have no effect."""
    reasons = settings_without_effect(plan, graph)
    for key in sorted(reasons.keys() & set(keys)):
        log.warning("%s has no effect, since %s.", key, reasons[key])


def check_trainable(request: Request, plan: Plan, graph: GraphInfo) -> None:
    """``check_plan``, for the plan of a user's ``request``. It also says what the user should know."""
    task = task_of(graph)
    check_plan(plan, graph)
    check_fanout(request, plan)
    for number, split in enumerate(graph.splits[: plan.splits]):
        if not split.train:
            raise InputError(f"Split {number} of {graph.name} has no labelled training node. Mark some for training.")
        if split.untrained_classes:
            log.warning("Split %d has no training node for %d of the classes.", number, split.untrained_classes)
        if not split.val:
            remedy = "it trains for all epochs and keeps the last"
            log.warning("Split %d has no validation %s: %s.", number, task.examples, remedy)
        if not split.test:
            log.warning("Split %d has no test %s, so it gets no test score.", number, task.examples)
    warn_of_ignored((key for key, value in request.typed.items() if value != Request()[key]), plan, graph)
    if task.objective.rare():
        share = 1 - max(graph.class_sizes) / sum(graph.class_sizes)
        log.info("Only %.1f%% are outside the largest class. The epoch is chosen on %s", 100 * share, plan.metric)
    if note := task.note():
        log.info("%s", note)
    if graph.cleaning.duplicate_edges or graph.cleaning.zero_weight_edges:
        log.info("Edges: %s", graph.cleaning)
    if task.has_embeddings(plan):
        log.info("The model learns node embeddings, so another graph must share nodes with this one")
