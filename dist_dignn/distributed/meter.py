"""What a worker's step costs in time and in bytes."""

import time
from dataclasses import dataclass, field
from typing import Any, Self

import torch


class Stopwatch:
    """A timer. The host only queues a GPU's work, so on a GPU the start and the end are events in that queue."""

    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.current_stream(device) if device.type == "cuda" else None

    def __enter__(self) -> Self:
        self._start = self._mark()
        return self

    def __exit__(self, *error: object) -> None:
        self._end = self._mark()

    def _mark(self) -> "float | torch.cuda.Event":
        if self._stream is None:
            return time.perf_counter()
        event = torch.cuda.Event(enable_timing=True)
        event.record(self._stream)
        return event

    @property
    def seconds(self) -> float:
        if isinstance(self._start, float) or isinstance(self._end, float):
            return self._end - self._start  # type: ignore[operator]
        self._end.synchronize()
        return self._start.elapsed_time(self._end) / 1000


@dataclass
class Meter:
    halo_bytes: int = 0
    cpu_seconds: float = 0
    """The CPU time of all threads of the process."""
    exchanges: list[Stopwatch] = field(default_factory=list)
    """The time spent waiting for each exchange."""
    reductions: list[Stopwatch] = field(default_factory=list)
    solves: dict[str, list[Any]] = field(default_factory=lambda: {"forward": [], "backward": []})
    """The ``SolveStats`` of every implicit layer."""
