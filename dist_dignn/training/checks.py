"""What can be known to be wrong, or worth saying, before any worker starts."""

import logging

from dist_dignn.config import METRICS, NOT_INDUCTIVE, Config
from dist_dignn.data.store import GraphInfo
from dist_dignn.errors import InputError, suggest
from dist_dignn.solvers import SYMMETRIC_ONLY, Solver

log = logging.getLogger(__name__)


def fit_to_graph(config: Config, graph: GraphInfo, earlier: Config | None = None) -> Config:
    """Decide the settings that are ``auto``. A run that is resumed keeps the encoder that it was ``earlier`` given."""
    encoder: str = config.encoder
    if encoder == "auto":
        # Without features, only a row of its own can tell a node from any other of its degree.
        encoder = earlier.encoder if earlier else "linkx" if graph.featureless and not config.inductive else "neighbors"
    metric = METRICS[graph.task][0] if config.metric == "auto" else config.metric
    weights = config.class_weights
    if isinstance(weights, dict):
        spellings = {name.lower(): name for name in graph.classes}
        weights = {
            name if name in graph.classes else spellings.get(name.lower(), name): w for name, w in weights.items()
        }
    return config.model_copy(update={"encoder": encoder, "metric": metric, "class_weights": weights})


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


def check_settings(config: Config, graph: GraphInfo) -> None:
    _check_task(config, graph)
    if config.splits > len(graph.splits):
        raise InputError(f"splits is {config.splits}, but {graph.name} has {len(graph.splits)}. Ask for at most that.")
    if config.inductive and config.encoder == "linkx":
        raise InputError(NOT_INDUCTIVE)
    if config.batch_size and config.solver in SYMMETRIC_ONLY:
        raise InputError(f"A sampled graph is directed, and the {config.solver} solver can diverge on one. Use 'auto'.")
    if config.batch_size == 1 and config.model == "dignn":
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

    if unlabelled := graph.nodes - graph.labelled:
        log.info("%s nodes have no label; they pass messages, but count in no loss or score", f"{unlabelled:,}")
    if graph.cleaning.duplicate_edges or graph.cleaning.zero_weight_edges:
        log.info("Edges: %s", graph.cleaning)
    if config.encoder == "linkx":
        log.info(
            "The linkx encoder learns a row for each node, so this model is transductive: it serves this graph only"
        )
