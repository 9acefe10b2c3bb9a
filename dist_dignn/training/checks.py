"""What can be known to be wrong, or worth saying, before any worker starts."""

import logging

from dist_dignn.config import Config
from dist_dignn.data.store import GraphInfo
from dist_dignn.errors import InputError
from dist_dignn.solvers import SYMMETRIC_ONLY, Solver

log = logging.getLogger(__name__)


def check_trainable(config: Config, graph: GraphInfo) -> None:
    if len(graph.classes) < 2:
        found = f"only the class {graph.classes[0]}" if graph.classes else "no labelled node"
        raise InputError(f"{graph.name} has {found}. Classification needs labels of at least two classes.")
    if config.splits > len(graph.splits):
        raise InputError(f"splits is {config.splits}, but {graph.name} has {len(graph.splits)}. Ask for at most that.")
    if config.batch_size and config.solver in SYMMETRIC_ONLY:
        raise InputError(f"A sampled graph is directed, and the {config.solver} solver can diverge on one. Use 'auto'.")
    if config.batch_size == 1 and config.model == "dignn":
        raise InputError("dignn normalizes over a batch's seeds, so it learns nothing from one. Raise --batch-size.")
    Solver(config.solver, config.tol, config.max_sweeps).check_graph(graph.symmetric)
    for number, split in enumerate(graph.splits[: config.splits]):
        if not split.train:
            raise InputError(f"Split {number} of {graph.name} has no labelled training node. Mark some for training.")
        if len(graph.classes) - split.untrained_classes < 2:
            raise InputError(f"The training nodes of split {number} are all of one class. Add some of another.")
        if split.untrained_classes:
            log.warning("Split %d has no training node for %d of the classes.", number, split.untrained_classes)
        if not split.val:
            log.warning("Split %d has no validation nodes: it trains for all epochs and keeps the last.", number)
        if not split.test:
            log.warning("Split %d has no test nodes, so it gets no test score.", number)

    if unlabelled := graph.nodes - sum(graph.class_sizes):
        log.info("%s nodes have no label; they pass messages, but count in no loss or score", f"{unlabelled:,}")
    if graph.cleaning.duplicate_edges or graph.cleaning.zero_weight_edges:
        log.info("Edges: %s", graph.cleaning)
    if config.encoder == "linkx":
        log.info(
            "The linkx encoder learns a row for each node, so this model is transductive: it serves this graph only"
        )
