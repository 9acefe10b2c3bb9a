"""One-thread workers under Ray, through the real command.

python -m benchmarks.workers [CASE...] [--workers 2 4 8] [--rounds 1]

Each worker is pinned to a core, if there are enough.
With more workers than cores, only the CPU time and the bytes mean anything.
"""

import argparse
import itertools
import json
import os
import statistics
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks import versus_dgl
from benchmarks.cost import Machine, StepCost
from benchmarks.harness import PENN94, command, hardware, preset_request, print_header, print_row
from dist_dignn.graph.sources import open_graph
from dist_dignn.partition import ensure_partition
from dist_dignn.planning.advice import feature_bytes
from dist_dignn.planning.memory import Share
from dist_dignn.storage import cache_root

PAST_THE_CACHE = Machine(gathered_bytes=29e9, streamed_bytes=6e9, flops=75e9, sent_bytes=0.6e9, latency=2e-4)
"""One core of the machine in docs/benchmarks.md, with its loopback, on a graph that exceeds the cache."""


@dataclass(frozen=True)
class Case:
    title: str
    epochs: int
    settings: dict
    generated: tuple = ()
    """The options of `generate`. Without any, the graph is Cornell5."""
    machine: Machine | None = None
    """For the cost model, which knows `dignn` with the solve shared by rows."""


CASES = {
    "dignn": Case("Cornell5, `dignn`", 60, versus_dgl.FULL | {"model": "dignn"}),
    "preset": Case("Cornell5, the preset", 60, {}),
    "sage": Case("500,000 nodes, sampled `sage`", 1, versus_dgl.SAMPLED | {"model": "sage"}, versus_dgl.LARGE_GRAPH),
    "sampled": Case("500,000 nodes, the sampled default", 1, versus_dgl.SAMPLED, versus_dgl.LARGE_GRAPH),
    "large": Case(
        "10× Penn94",
        6,
        {"model": "dignn", "encoder": "mlp"},
        ("--nodes", 10 * PENN94[0], "--edges", 10 * PENN94[1]),
        PAST_THE_CACHE,
    ),
    "roads": Case(
        "A million road nodes",
        4,
        {"model": "dignn-deep", "label_propagation": False},
        ("--kind=roads", "--nodes=1000000"),
    ),
}


def pin(driver: psutil.Popen, workers: int) -> None:
    """Wait for the workers to start, and give all threads of each one core. A single worker is the driver itself."""
    cores = sorted(os.sched_getaffinity(0))
    found = [driver] if workers == 1 else []
    while len(found) < workers <= len(cores) and driver.poll() is None:
        time.sleep(1)
        with suppress(psutil.Error):
            found = [child for child in driver.children(recursive=True) if child.name().startswith("ray::RayTrainW")]
    for process, core in zip(found, cores, strict=False):
        for thread in process.threads():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(thread.id, {core})


def train(graph, case, workers, out):
    """What a step costs: the medians of all epochs but the first, or of the only one."""
    values = {**case.settings, "epochs": case.epochs, "eval_every": case.epochs, "workers": workers, "threads": 1}
    options = "--out", out, "--experiment", "benchmarks", *(f"--set={k}={v}" for k, v in values.items())
    # Not by `command`, whose looks at the memory would take CPU time from the workers.
    arguments = [sys.executable, "-m", "dist_dignn", "train", graph, *options]
    log = out.with_suffix(".log")
    with log.open("w") as file, psutil.Popen(arguments, stdout=file, stderr=file) as driver:
        pin(driver, workers)
    if driver.returncode:
        raise SystemExit(log.read_text())
    history = [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
    seen = {key: statistics.median(epoch[key] for epoch in history[1:] or history) for key in history[0]}
    training = open_graph(graph, cache_root()).info.splits[0].train
    steps = -(-training // case.settings.get("batch_size", training))
    return seen | {key: seen[key] / steps for key in ("cpu_seconds", "halo_seconds", "waiting_seconds")}


def predicted_step(graph, case, workers, sweeps):
    store, config = open_graph(graph, cache_root()), preset_request(None, case.settings).as_plan()
    shard = max(ensure_partition(store, workers, cache_root()).info.shards, key=lambda shard: shard.entries)
    share = Share(shard.nodes, shard.entries, shard.halo)
    cost = StepCost(share, config.hidden, config.encoder, feature_bytes(store), sweeps)
    return cost.compute_seconds(case.machine) + cost.network_seconds(case.machine)


def measure(folder, case, counts, rounds):
    """The numbers of workers take turns, and each one's fastest run counts."""
    graph, alone = str(folder / "graph") if case.generated else "cornell5", None
    if case.generated:
        command("generate", *case.generated, "--out", graph)
    runs = {workers: [] for workers in (1, *counts)}
    for number, workers in itertools.product(range(rounds), runs):
        runs[workers].append(train(graph, case, workers, folder / f"run-{workers}-{number}"))
    for workers, each in runs.items():
        seen = min(each, key=lambda run: run["seconds_per_step"])
        alone, step = alone or seen, seen["seconds_per_step"]
        told = case.machine and f" ({1000 * predicted_step(graph, case, workers, seen['forward_sweeps']):,.0f})"
        speed = f"{1000 * step:,.0f}{told or ''}", f"{alone['seconds_per_step'] / step:.2f}"
        cpu = f"{1000 * seen['cpu_seconds']:,.0f}", f"{workers * seen['cpu_seconds'] / alone['cpu_seconds']:.2f}"
        waits = f"{1000 * (seen['halo_seconds'] + seen['waiting_seconds']):,.0f}"
        print_row([case.title, workers, *speed, waits, *cpu, f"{seen['halo_bytes_per_step'] / 1e6:,.0f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(CASES), metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--workers", type=int, nargs="+", default=[2], help="besides one")
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    print(f"{hardware()}; the cost model's figures are in brackets")
    times = "step (ms)", "speed-up", "exchange and waiting (ms)", "busiest worker's CPU (ms)", "÷ an even share"
    print_header("graph", "workers", *times, "sent (MB a step)")
    for name in options.cases:
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch), CASES[name], options.workers, options.rounds)


if __name__ == "__main__":
    main()
