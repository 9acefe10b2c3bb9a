"""The time and the bytes of a full-graph step of ``dignn``, from sizes alone. ``workers.py`` sets them beside runs."""

from dataclasses import dataclass

from dist_dignn.models.config import ONE_HOP
from dist_dignn.planning.memory import FLOAT, Share

REDUCTIONS = 10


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
