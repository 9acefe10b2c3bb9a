"""What a full-graph step of ``dignn`` costs each worker, from sizes alone. ``benchmarks/workers.py`` checks it."""

import math
from dataclasses import dataclass

from dist_dignn.config import ONE_HOP

FLOAT = 4
IDLE_BYTES = 680 * 2**20
"""A worker's process before it has a graph, and what its allocator keeps between steps."""
REDUCTIONS = 10
MOST_WORKERS = 1024


@dataclass(frozen=True)
class Machine:
    """One worker's rates, each a second."""

    gathered_bytes: float
    """Of neighbors' rows, in a sweep."""
    streamed_bytes: float
    flops: float
    sent_bytes: float
    latency: float
    """The seconds that a collective call takes when it carries nothing."""


@dataclass(frozen=True)
class Share:
    """What one worker holds."""

    nodes: float
    entries: float
    halo: float

    @classmethod
    def of(cls, nodes: int, entries: int, workers: int, cut: float = 1) -> "Share":
        """If the share ``cut`` of the edges leads to another part, at random. A random partition cuts the most."""
        own, others = nodes / workers, nodes - nodes / workers
        leaving = min(cut, 1 - 1 / workers) * entries / workers
        return cls(own, entries / workers, others * -math.expm1(-leaving / others) if others else 0)


@dataclass(frozen=True)
class StepCost:
    share: Share
    width: int
    encoder: str
    feature_bytes: float
    """Of a node."""
    sweeps: int = 5
    """Of each solve."""

    @property
    def _encoder_products(self) -> int:
        return 2 * (self.encoder in ONE_HOP)

    @property
    def exchanges(self) -> int:
        """The sweeps; X̃ for the scores; Z and its adjoint for their gradient; and the encoder's."""
        return 2 * self.sweeps + 3 + self._encoder_products

    @property
    def halo_bytes(self) -> float:
        return self.exchanges * self.share.halo * self.width * FLOAT

    def compute_seconds(self, machine: Machine) -> float:
        share, row, linkx = self.share, self.width * FLOAT, self.encoder == "linkx"
        gathers = 2 * self.sweeps + 4 + self._encoder_products
        streamed = row * ((110 if linkx else 60) * share.nodes + 20 * share.halo) + 30 * FLOAT * share.entries
        # Square matrices, each multiplied once forward and twice backward.
        flops = 2 * self.width**2 * (3 * (10 if linkx else 3) * share.nodes + 3 * share.halo)
        flops += 4 * self.width * share.nodes * self.feature_bytes / FLOAT
        return (
            gathers * share.entries * row / machine.gathered_bytes
            + streamed / machine.streamed_bytes
            + flops / machine.flops
        )

    def network_seconds(self, machine: Machine) -> float:
        calls = (self.exchanges + REDUCTIONS) * (self.share.halo > 0)
        return self.halo_bytes / machine.sent_bytes + calls * machine.latency

    @property
    def memory(self) -> float:
        """In bytes, at the peak of backward."""
        share, matrices = self.share, {"linkx": 26, "table": 18, "neighbors": 13}.get(self.encoder, 12)
        rows = matrices * share.nodes + 4 * share.halo
        return IDLE_BYTES + FLOAT * (self.width * rows + 7 * share.entries) + 2 * self.feature_bytes * share.nodes


def workers_needed(
    nodes: int, entries: int, memory: float, cut: float, width: int, encoder: str, feature_bytes: float
) -> int | None:
    """The fewest workers of ``memory`` bytes each, if any number will do."""
    counts = range(1, min(nodes, MOST_WORKERS) + 1)
    costs = ((count, StepCost(Share.of(nodes, entries, count, cut), width, encoder, feature_bytes)) for count in counts)
    return next((count for count, cost in costs if cost.memory <= memory), None)
