"""Refusing a run that this machine cannot hold, before its model is built."""

from dist_dignn.allocation import memory_room
from dist_dignn.config import Plan
from dist_dignn.errors import InputError
from dist_dignn.graph.info import GraphInfo
from dist_dignn.long_steps import GIB, check_memory
from dist_dignn.models.config import WITH_EMBEDDINGS
from dist_dignn.planning.memory import FLOAT, IDLE_BYTES, weight_bytes
from dist_dignn.tasks.registry import task_of

FULL_GRAPH_MATRICES = 3
EMBEDDING_MATRICES = 3
"""Of nodes × width. No model needs fewer, so nothing is refused that could run."""


def check_fits(config: Plan, graph: GraphInfo) -> None:
    """For workers that are all on this machine."""
    check_memory("Training", task_of(graph).example_bytes(config), "Use a cluster.", config.workers)
    if not config.embeddings:
        return
    precision = 1 + (config.dtype == "float64")
    weights = weight_bytes(config.hidden, config.encoder, graph.features) * precision
    if weights > IDLE_BYTES and (need := IDLE_BYTES + weights) > (room := memory_room(config.workers)):
        raise InputError(
            f"With {graph.features:,} features and hidden={config.hidden}, a worker needs about {need / GIB:,.1f} GiB "
            f"for its weights, but has {room / GIB:,.1f}. Hash the features into fewer columns, or lower hidden."
        )
    matrices = 1 if config.batch_size else FULL_GRAPH_MATRICES
    matrices += EMBEDDING_MATRICES * (config.encoder in WITH_EMBEDDINGS)
    if not config.gpus:
        remedy = f"{'Lower hidden' if config.batch_size else 'Give --batch-size, lower hidden'}, or use a cluster."
        needed = matrices * graph.nodes * config.hidden * FLOAT * precision
        check_memory("Training", needed, remedy, config.workers)
