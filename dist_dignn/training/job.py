"""What a worker is given, and what it tells the driver while it runs."""

from dataclasses import dataclass
from typing import Protocol

from dist_dignn.config import Config
from dist_dignn.partition import Partition
from dist_dignn.storage import Location


@dataclass(frozen=True)
class Job:
    config: Config
    partition: Partition
    out: Location


@dataclass(frozen=True)
class Epoch:
    split: int
    epoch: int
    """From 1."""
    metrics: dict[str, float]


@dataclass(frozen=True)
class Caution:
    text: str


Event = Epoch | Caution


class Reporter(Protocol):
    def report(self, event: Event) -> None:
        """Every worker reports the same events, and those of the first are kept. It must not block."""
