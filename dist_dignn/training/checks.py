"""What can be known to be wrong, or worth saying, before any worker starts."""

import logging

from dist_dignn.config import METRICS, ONE_HOP, TABLES, Config, check_inductive, tie_to_graph
from dist_dignn.data.info import GraphInfo
from dist_dignn.errors import InputError, suggest
from dist_dignn.nn.custom import find_class
from dist_dignn.solvers import SYMMETRIC_ONLY, Solver
from dist_dignn.spellings import DIGNN, MODELS
from dist_dignn.training.defaults import misfits

log = logging.getLogger(__name__)
NOT_FROM_A_SCRIPT = "Ray's workers cannot import a class from the running script. Move it to a module."


def _check_task(config: Config, graph: GraphInfo) -> None:
    if not graph.labelled:
        remedy = "Import it again with --label." if graph.encoding else "Give some nodes a label."
        raise InputError(f"{graph.name} has no labelled node. {remedy}")
    if config.task not in (None, graph.task):
        raise InputError(f"task is {config.task}, but {graph.name} is stored for {graph.task}. Import it with --task.")
    if graph.task == "classification" and len(graph.classes) < 2:
        raise InputError(
            f"{graph.name} has only the class {graph.classes[0]}. Classification needs labels of at least two classes."
        )
    if graph.task == "multilabel" and not sum(graph.class_sizes):
        raise InputError(f"No node of {graph.name} has any class. Check the labels.")
    if config.metric not in METRICS[graph.task]:
        raise InputError(
            f"{config.metric} is no metric for {graph.task}. Choose from: {', '.join(METRICS[graph.task])}."
        )
    if config.class_weights != "none" and graph.task == "regression":
        raise InputError(f"{graph.name} has amounts and no classes, so class_weights does not apply. Leave it out.")
    for name in config.class_weights if isinstance(config.class_weights, dict) else ():
        if name not in graph.classes:
            raise InputError(f"class_weights names {name!r}, which is no class. {suggest(name, graph.classes[:100])}")


def _check_model(config: Config, graph: GraphInfo) -> None:
    encoders = ["mlp", "ax"] + [*ONE_HOP] * (config.model in DIGNN and not graph.graph_level)
    encoders = ["linkx"] if config.model == "linkx" else encoders
    if config.encoder not in encoders:
        raise InputError(f"{config.model} has no {config.encoder} encoder here. Choose from: {', '.join(encoders)}.")
    if graph.graphs and config.encoder in TABLES:
        raise InputError(
            f"{graph.name} is a set of graphs, but {config.encoder} learns the nodes of one. Choose another."
        )
    for reason in misfits(config, graph).values():
        raise InputError(reason)
    if graph.graphs and config.model == "gind" and config.regularizer != "none":
        raise InputError(f"A regularizer would tie the graphs of {graph.name} to each other. Set regularizer=none.")
    if config.model not in MODELS:
        find_class(config.model)
        if config.model.startswith("__main__:") and (config.workers > 1 or config.address):
            raise InputError(NOT_FROM_A_SCRIPT)


def check_settings(config: Config, graph: GraphInfo) -> None:
    _check_task(config, graph)
    if config.splits > len(graph.splits):
        raise InputError(f"splits is {config.splits}, but {graph.name} has {len(graph.splits)}. Ask for at most that.")
    check_inductive(config)
    _check_model(config, graph)
    sampled = config.batch_size and not graph.graphs
    if sampled and config.solver in SYMMETRIC_ONLY:
        raise InputError(f"A sampled graph is directed, and the {config.solver} solver can diverge on one. Use 'auto'.")
    if sampled and config.batch_size == 1 and config.model == "dignn":
        raise InputError("dignn normalizes over a batch's seeds, so it learns nothing from one. Raise --batch-size.")
    Solver(config.solver, config.tol, config.max_sweeps).check_graph(graph.symmetric)


def check_trainable(config: Config, graph: GraphInfo) -> None:
    """It also says what the user should know of the graph."""
    check_settings(config, graph)
    for number, split in enumerate(graph.splits[: config.splits]):
        if not split.train:
            raise InputError(f"Split {number} of {graph.name} has no labelled training node. Mark some for training.")
        if graph.task == "classification" and len(graph.classes) - split.untrained_classes < 2:
            raise InputError(f"The training nodes of split {number} are all of one class. Add some of another.")
        if split.untrained_classes:
            log.warning("Split %d has no training node for %d of the classes.", number, split.untrained_classes)
        if not split.val:
            log.warning("Split %d has no validation nodes: it trains for all epochs and keeps the last.", number)
        if not split.test:
            log.warning("Split %d has no test nodes, so it gets no test score.", number)

    if graph.unlabelled and graph.graph_level:
        log.info("%s graphs have no label, and count in no loss or score", f"{graph.unlabelled:,}")
    elif graph.unlabelled:
        log.info("%s nodes have no label; they pass messages, but count in no loss or score", f"{graph.unlabelled:,}")
    if graph.cleaning.duplicate_edges or graph.cleaning.zero_weight_edges:
        log.info("Edges: %s", graph.cleaning)
    if tie := tie_to_graph(config):
        log.info("%s, so this model is transductive: it serves this graph only", tie)
