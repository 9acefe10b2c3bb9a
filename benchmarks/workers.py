"""One-thread workers under Ray beside the cost model, on Cornell5 and on a generated graph of 10× Penn94's size.

python -m benchmarks.workers
"""

import json
import statistics
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import torch

from benchmarks.cost import Machine, StepCost
from benchmarks.harness import PAPERS_MODEL, PENN94, command, hardware, print_header, print_row
from dist_dignn.allocation import reuse_blocks
from dist_dignn.config import resolve_config
from dist_dignn.data.sources import data_set_name, open_graph
from dist_dignn.job import Epoch, Job
from dist_dignn.partition import ensure_partition
from dist_dignn.planning.advice import feature_bytes
from dist_dignn.planning.defaults import fit_to_graph
from dist_dignn.planning.memory import Share, step_bytes
from dist_dignn.storage import Location, cache_root
from dist_dignn.training.worker import run_worker
from tests.support.workers import Listener, Workers

CORE = Machine(gathered_bytes=40e9, streamed_bytes=15e9, flops=75e9, sent_bytes=0.6e9, latency=2e-4)
"""One core of the machine in docs/benchmarks.md, with its loopback."""
PAST_THE_CACHE = replace(CORE, gathered_bytes=29e9, streamed_bytes=6e9)


def on_ray(graph, partition, settings, out):
    options = (part for key, value in settings.items() for part in ("--set", f"{key}={value}"))
    command("train", graph, "--out", out, "--experiment", "benchmarks", *options)
    epochs = [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
    return epochs, max(json.loads((out / "result.json").read_text())["peak_rss_mib"])


def _bare_worker(group, job):
    reuse_blocks(beside_halos=True)
    listener = Listener()
    result = run_worker(job, group, torch.device("cpu"), listener)
    return [event.metrics for event in listener.events if isinstance(event, Epoch)], max(result.peak_rss_mib)


def without_ray(graph, partition, settings, out):
    """The same workers as plain processes, so that Ray's own processes take none of the cores."""
    out.mkdir()
    config = fit_to_graph(resolve_config(data_set_name(graph), None, settings), partition.info.graph)
    with closing(Workers(config.workers, out)) as workers:
        return workers.call(_bare_worker, Job(config, partition, Location.of(out)))[0]


def measure(folder, graph, name, machine, epochs, **settings):
    store, config, alone = open_graph(graph, cache_root()), resolve_config(data_set_name(graph), None, settings), None
    for label, workers, run in (("1", 1, on_ray), ("2", 2, on_ray), ("2, without Ray", 2, without_ray)):
        partition = ensure_partition(store, workers, cache_root())
        values = {**settings, "epochs": epochs, "eval_every": epochs, "workers": workers, "threads": 1}
        history, mib = run(graph, partition, values, folder / f"{name}-{label}")
        seen = {key: statistics.median(epoch[key] for epoch in history[1:]) for key in history[0]}
        shard = max(partition.info.shards, key=lambda shard: shard.entries)
        share, step = Share(shard.nodes, shard.entries, shard.halo), seen["seconds_per_step"]
        cost = StepCost(share, config.hidden, config.encoder, feature_bytes(store), seen["forward_sweeps"])
        pairs = [
            (1000 * seen["compute_seconds"], 1000 * cost.compute_seconds(machine)),
            (1000 * (seen["halo_seconds"] + seen["waiting_seconds"]), 1000 * cost.network_seconds(machine)),
            (seen["halo_bytes_per_step"] / 1e6, workers * cost.halo_bytes / 1e6),
            (mib, step_bytes(share, cost.width, cost.encoder, cost.feature_bytes) / 2**20),
        ]
        alone = alone or step
        beside = (f"{measured:,.0f} ({told:,.0f})" for measured, told in pairs)
        print_row([name, label, f"{1000 * step:,.0f}", f"{alone / step:.2f}", *beside])


def main() -> None:
    print(f"{hardware()}; the cost model's figures are in brackets")
    print_header(
        "graph",
        "workers",
        "step (ms)",
        "speed-up",
        "compute (ms)",
        "exchange and waiting (ms)",
        "halo (MB a step)",
        "largest worker (MiB)",
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        measure(folder, "cornell5", "Cornell5", CORE, 60, **PAPERS_MODEL)
        command("generate", "--nodes", 10 * PENN94[0], "--edges", 10 * PENN94[1], "--out", folder / "large")
        measure(folder, str(folder / "large"), "10× Penn94", PAST_THE_CACHE, 7, encoder="mlp")


if __name__ == "__main__":
    main()
