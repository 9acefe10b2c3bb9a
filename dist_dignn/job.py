"""What a worker is given, and what passes between it and the driver while it runs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

import torch

from dist_dignn.config import Plan
from dist_dignn.distributed import Group
from dist_dignn.partition import Partition
from dist_dignn.storage import Location


@dataclass(frozen=True)
class Job:
    config: Plan
    partition: Partition
    out: Location
    graph_places: tuple[str, ...] = ()
    """Where the graph can be found again: names, paths, and paths from ``out``."""

    @property
    def eval_budget(self) -> int:
        return int(self.config.eval_memory * 2**20)


@dataclass(frozen=True)
class Epoch:
    split: int
    epoch: int
    """From 1."""
    metrics: dict[str, float]


@dataclass(frozen=True)
class Step:
    """How far a long epoch has come."""

    split: int
    epoch: int
    done: int
    steps: int
    loss: float


@dataclass(frozen=True)
class Started:
    """The workers have started, or started again. Whatever was reported after ``history`` is void."""

    history: list[Epoch]
    split: int
    step: int


@dataclass(frozen=True)
class WarningEvent:
    kind: str
    """Only the first of each kind is shown."""
    text: str


@dataclass(frozen=True)
class Notice:
    """How far a long step outside the epochs has come."""

    text: str


Event = Started | Step | Epoch | WarningEvent | Notice


class Listener(Protocol):
    def report(self, event: Event) -> None:
        """Every worker reports the same events, and those of the first are kept. It must not block."""

    def stop_requested(self) -> bool:
        """If any worker's says so, all write a checkpoint after this step and return."""


@dataclass(frozen=True)
class SilentListener:
    """The listener of work that leaves no record."""

    stop: Callable[[], bool]

    def report(self, event: Event) -> None:
        """The run that follows will give the same warnings."""

    def stop_requested(self) -> bool:
        return self.stop()

    def saved(self, checkpoint: Location) -> None:
        """It keeps none."""


class Reporter(Listener, Protocol):
    def saved(self, checkpoint: Location) -> None:
        """Called on every worker, once a checkpoint is whole."""


T = TypeVar("T")
Work = Callable[[Job, Group, torch.device, Reporter], T]
"""What every worker runs."""
