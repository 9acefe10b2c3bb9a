"""What can be known to be wrong, or worth saying, before any worker starts."""

import logging
from collections.abc import Iterable

from dist_dignn.config import TABLES, Plan, check_inductive, tie_to_graph
from dist_dignn.errors import InputError
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.labels import LABEL_FORMATS
from dist_dignn.models.registry import model_settings
from dist_dignn.planning.defaults import unsupported_settings
from dist_dignn.tasks import task_of

log = logging.getLogger(__name__)


def _check_task(config: Plan, graph: GraphInfo) -> None:
    if not graph.labelled:
        remedy = "Import it again with --label." if graph.encoding else "Give some nodes a label."
        raise InputError(f"{graph.name} has no labelled node. {remedy} To predict its links, pass --task link.")
    stored = "regression" if LABEL_FORMATS[graph.task].is_amount else graph.task
    if config.task not in (None, graph.pair_task or stored):
        raise InputError(f"task is {config.task}, but {graph.name} is stored for {graph.task}. Import it with --task.")
    objective = task_of(graph).objective
    objective.check(config)
    if config.metric not in objective.metrics:
        task = config.task or graph.task
        raise InputError(f"{config.metric} is no metric for {task}. Choose from: {', '.join(objective.metrics)}.")


def _check_model(config: Plan, graph: GraphInfo) -> None:
    spec = task_of(graph).spec(config)
    if config.encoder not in spec.encoders:
        raise InputError(
            f"{config.model} has no {config.encoder} encoder here. Choose from: {', '.join(spec.encoders)}."
        )
    if graph.graphs and config.encoder in TABLES:
        raise InputError(
            f"{graph.name} is a set of graphs, but {config.encoder} learns the nodes of one. Choose another."
        )
    for reason in unsupported_settings(config, graph).values():
        raise InputError(reason)
    spec.check(config, graph)


def warn_of_ignored(keys: Iterable[str], config: Plan, graph: GraphInfo) -> None:
    """Of those among ``keys`` that the model does not take."""
    if ignored := sorted((model_settings() - task_of(graph).spec(config).settings).intersection(keys)):
        log.warning(
            "%s does not take %s here, and ignores %s.",
            config.model,
            ", ".join(ignored),
            "them" if ignored[1:] else "it",
        )


def check_settings(config: Plan, graph: GraphInfo) -> None:
    _check_task(config, graph)
    if config.splits > len(graph.splits):
        table = graph.edge_table if graph.pair_task else None
        why = f", by the column {by!r}" if table and (by := table.split or table.time) else ""
        raise InputError(
            f"splits is {config.splits}, but {graph.name} has {len(graph.splits)}{why}. Ask for at most that."
        )
    check_inductive(config)
    if config.layout == "channels" and config.exchange != "plain":
        raise InputError(
            f"With layout=channels a sweep sends nothing, so exchange={config.exchange} has no use. Leave one out."
        )
    _check_model(config, graph)


def check_trainable(config: Plan, graph: GraphInfo) -> None:
    """It also says what the user should know of the graph."""
    check_settings(config, graph)
    units = "edges" if graph.pair_task else "nodes"
    for number, split in enumerate(graph.splits[: config.splits]):
        if not split.train:
            raise InputError(f"Split {number} of {graph.name} has no labelled training node. Mark some for training.")
        if split.untrained_classes:
            log.warning("Split %d has no training node for %d of the classes.", number, split.untrained_classes)
        if not split.val:
            log.warning("Split %d has no validation %s: it trains for all epochs and keeps the last.", number, units)
        if not split.test:
            log.warning("Split %d has no test %s, so it gets no test score.", number, units)

    warn_of_ignored((key for key, value in config if value != Plan.model_fields[key].default), config, graph)
    if task_of(graph).objective.rare():
        share = 1 - max(graph.class_sizes) / sum(graph.class_sizes)
        log.info("Only %.1f%% are outside the largest class. The epoch is chosen on %s", 100 * share, config.metric)
    if note := task_of(graph).note():
        log.info("%s", note)
    if graph.cleaning.duplicate_edges or graph.cleaning.zero_weight_edges:
        log.info("Edges: %s", graph.cleaning)
    if tie := tie_to_graph(config):
        log.info("%s, so this model is transductive: it serves this graph only", tie)
