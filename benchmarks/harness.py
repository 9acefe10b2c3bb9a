"""What the benchmarks share: timing, a description of the machine, and Markdown tables."""

import ctypes
import functools
import gc
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import torch

from dist_dignn.allocation import peak_rss_mib
from dist_dignn.config import Request
from dist_dignn.graph.block import TEST, TRAIN, VAL, NodeBlock
from dist_dignn.graph.sources import open_graph
from dist_dignn.partition import Partition, ensure_partition
from dist_dignn.planning.presets import with_preset
from dist_dignn.storage import cache_root

PENN94 = 41_554, 1_362_229
PAPERS_MODEL = {"preset": "paper", "hidden": 64, "dropout": 0.5, "patience": 200, "train_tol": 1e-4}
"""For the Facebook graphs, where what is measured should not move with the tuned presets."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    mib: float
    """The peak resident memory of the command's largest process."""


def command(*arguments: object) -> Cost:
    started, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", "dist_dignn", *map(str, arguments)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error, OSError, IndexError):
            for member in [process, *process.children(recursive=True)]:
                # A high-water mark, so that a short peak between two looks is not missed.
                peak = max(peak, int(Path(f"/proc/{member.pid}/status").read_text().partition("VmHWM:")[2].split()[0]))
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit(process.returncode)
    return Cost(time.perf_counter() - started, peak / 2**10)


def median_seconds(tasks: Mapping[str, Callable[[], object]], repeats: int, warmup: int = 3) -> dict[str, float]:
    """The tasks take turns, so that a slow spell of the machine falls on all of them alike."""
    times: dict[str, list[float]] = {name: [] for name in tasks}
    for _ in range(warmup + repeats):
        for name, task in tasks.items():
            started = time.perf_counter()
            task()
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(taken[warmup:]) for name, taken in times.items()}


class PeakMemory:
    """How far the resident memory, or a GPU's, rose inside the block. It needs Linux and glibc."""

    def __init__(self, device: torch.device) -> None:
        self._device = device

    def _peak(self) -> float:
        return peak_rss_mib() if self._device.type == "cpu" else torch.cuda.max_memory_allocated(self._device) / 2**20

    def __enter__(self) -> "PeakMemory":
        gc.collect()
        if self._device.type == "cpu":
            ctypes.CDLL(None).malloc_trim(0)
            Path("/proc/self/clear_refs").write_text("5")
        else:
            torch.cuda.reset_peak_memory_stats(self._device)
        self._before = self._peak()
        return self

    def __exit__(self, *error: object) -> None:
        self.mib = self._peak() - self._before


def preset_request(data_set: str | None, settings: Mapping[str, object]) -> Request:
    """The ``settings`` over the data set's preset. No model is chosen by the graph, so it is `dignn` by default."""
    return with_preset(Request.of(settings), data_set)


@functools.cache
def open_whole(graph: str) -> Partition:
    """In one part. `penn94-sized` is generated, in the layout of Penn94's files."""
    from tests.support.graphs import write_penn94

    with tempfile.TemporaryDirectory() as root:
        if graph == "penn94-sized":
            write_penn94(Path(root), *PENN94)
        store = open_graph("penn94", cache_root(), root) if graph == "penn94-sized" else open_graph(graph, cache_root())
    return ensure_partition(store, 1, cache_root())


def as_pyg(graph: str):
    """Anything that GRAPH can be, as a PyG ``Data`` object with dense features."""
    from torch_geometric.data import Data

    block = whole(graph)
    x = block.features if isinstance(block.features, np.ndarray) else block.features.toarray()
    edges = np.stack([block.neighbors, np.repeat(np.arange(len(block)), block.degrees)])
    masks = {f"{name}_mask": block.roles == role for name, role in (("train", TRAIN), ("val", VAL), ("test", TEST))}
    arrays = {"x": x, "edge_index": edges, "y": block.labels.astype(np.int64), **masks}
    arrays |= {} if block.graphs is None else {"batch": block.graphs.astype(np.int64)}
    return Data(**{name: torch.tensor(array) for name, array in arrays.items()})


def whole(graph: object) -> NodeBlock:
    return NodeBlock.join([block for _, block in open_graph(graph, cache_root()).blocks()])


def hardware(device: torch.device | None = None) -> str:
    """With the name of the GPU, if ``device`` is one."""
    cpuinfo = Path("/proc/cpuinfo")
    models = [line for line in cpuinfo.read_text().splitlines() if "model name" in line] if cpuinfo.exists() else []
    cpu = models[0].partition(":")[2].strip() if models else platform.machine()
    gpu = f"{torch.cuda.get_device_name(device)}, " if device is not None and device.type == "cuda" else ""
    return f"{gpu}{cpu}, {len(psutil.Process().cpu_affinity())} cores, PyTorch {torch.__version__}"


def print_row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*names: str) -> None:
    print()
    print_row(names)
    print_row(["---"] * len(names))
