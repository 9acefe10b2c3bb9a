"""The memory of a full-graph step of ``dignn``, from sizes alone. ``benchmarks/memory.py`` checks it."""

import math
from dataclasses import dataclass

FLOAT = 4
IDLE_BYTES = 680 * 2**20
"""A worker's process before it has a graph, and what its allocator keeps between steps."""
MATRICES = {"linkx": 26, "table": 18, "neighbors": 13}
"""Of nodes × width, by the encoder."""
WEIGHT_COPIES = 17
"""With the gradient, Adam's state, the best epoch's, and a checkpoint of them all as it is written."""
MAX_WORKERS = 1024


@dataclass(frozen=True)
class Share:
    """What one worker holds."""

    nodes: float
    entries: float
    halo: float

    @classmethod
    def of(cls, nodes: int, entries: int, workers: int, cut: float = 1) -> "Share":
        """If the share ``cut`` of the edges leads to another part, at random. A random partition cuts the most."""
        own = nodes / workers
        others = nodes - nodes / workers
        leaving = min(cut, 1 - 1 / workers) * entries / workers
        return cls(own, entries / workers, others * -math.expm1(-leaving / others) if others else 0)


def weight_bytes(width: int, encoder: str, features: int) -> float:
    """Of the layers that read the features. Every worker holds them whole."""
    return FLOAT * WEIGHT_COPIES * width * features * (1 + (encoder == "neighbors"))


def step_bytes(share: Share, width: int, encoder: str, feature_bytes: float, features: int = 0) -> float:
    """At the peak of backward. ``feature_bytes`` are those of a node."""
    rows = MATRICES.get(encoder, 12) * share.nodes + 4 * share.halo
    return (
        IDLE_BYTES
        + weight_bytes(width, encoder, features)
        + FLOAT * (width * rows + 7 * share.entries)
        + 2 * feature_bytes * share.nodes
    )


def workers_needed(
    nodes: int,
    entries: int,
    memory: float,
    cut: float,
    width: int,
    encoder: str,
    feature_bytes: float,
    features: int = 0,
) -> int | None:
    """The fewest workers of ``memory`` bytes each, if any number will do."""
    counts = range(1, min(nodes, MAX_WORKERS) + 1)
    sizes = (
        (count, step_bytes(Share.of(nodes, entries, count, cut), width, encoder, feature_bytes, features))
        for count in counts
    )
    return next((count for count, size in sizes if size <= memory), None)
