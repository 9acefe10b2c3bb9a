"""What the benchmarks share: timing, a description of the machine, and Markdown tables."""

import platform
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import torch

from dist_dignn.launch.resources import this_machine


def median_seconds(tasks: Mapping[str, Callable[[], object]], repeats: int, warmup: int = 3) -> dict[str, float]:
    """The tasks take turns, so that a slow spell of the machine falls on all of them alike."""
    times: dict[str, list[float]] = {name: [] for name in tasks}
    for _ in range(warmup + repeats):
        for name, task in tasks.items():
            started = time.perf_counter()
            task()
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(taken[warmup:]) for name, taken in times.items()}


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    models = [line for line in cpuinfo.read_text().splitlines() if "model name" in line] if cpuinfo.exists() else []
    cpu = models[0].partition(":")[2].strip() if models else platform.machine()
    return f"{cpu}, {this_machine().cpus:g} cores, PyTorch {torch.__version__}"


def print_row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*names: str) -> None:
    print()
    print_row(names)
    print_row(["---"] * len(names))
