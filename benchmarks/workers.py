"""One-thread workers under Ray beside the cost model, and that model's projection.

python -m benchmarks.workers measure [--workers 1 2]    Cornell5, and a generated graph of 10× Penn94's size
python -m benchmarks.workers project                    100 million nodes on GPUs
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from benchmarks.harness import PENN94, command, hardware, print_header, print_row
from dist_dignn.config import resolve_config
from dist_dignn.data.sources import data_set_name, open_graph
from dist_dignn.partition import ensure_partition
from dist_dignn.storage import cache_root
from dist_dignn.training.advice import feature_bytes
from dist_dignn.training.cost import Machine, Share, StepCost

CORE = Machine(gathered_bytes=40e9, streamed_bytes=15e9, flops=75e9, sent_bytes=1.5e9, latency=2e-4)
"""One core of the machine in docs/benchmarks.md, with its loopback."""
GPU = Machine(gathered_bytes=1e12, streamed_bytes=1e12, flops=10e12, sent_bytes=12.5e9, latency=5e-5)
"""Assumed: half the memory bandwidth and the float32 rate that an A100's data sheet gives, and 100 Gbit/s a GPU."""


def measure(folder, graph, name, epochs, counts, **settings):
    store, config, alone = open_graph(graph, cache_root()), resolve_config(data_set_name(graph), None, settings), None
    for workers in counts:
        shard = max(ensure_partition(store, workers, cache_root()).info.shards, key=lambda shard: shard.entries)
        out, values = folder / f"{name}-{workers}", {**settings, "epochs": epochs, "eval_every": epochs}
        options = (part for key, value in values.items() for part in ("--set", f"{key}={value}"))
        command(
            "train", graph, "--out", out, "--workers", workers, "--threads", 1, "--experiment", "benchmarks", *options
        )
        result = json.loads((out / "result.json").read_text())
        epochs_run = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
        sweeps = round(statistics.median(epoch["forward_sweeps"] for epoch in epochs_run))
        share, step = Share(shard.nodes, shard.entries, shard.halo), result["seconds_per_step"]
        cost, alone = StepCost(share, config.hidden, config.encoder, feature_bytes(store), sweeps), alone or step
        pairs = [
            (1000 * step, 1000 * (cost.compute_seconds(CORE) + cost.network_seconds(CORE))),
            (result["halo_bytes_per_step"] / 1e6, workers * cost.halo_bytes / 1e6),
            (max(result["peak_rss_mib"]), cost.memory / 2**20),
        ]
        print_row([name, workers, f"{alone / step:.2f}", *(f"{seen:,.0f} ({told:,.0f})" for seen, told in pairs)])


def project():
    print_header("edges cut", "GPUs", "compute (s)", "network (s)", "halo (GB a GPU)", "memory (GiB a GPU)")
    for cut in (0.01, 0.05, 0.3):
        for workers in (16, 32, 64):
            cost = StepCost(Share.of(10**8, 2 * 16 * 10**8, workers, cut), 64, "neighbors", 4 * 128)
            times = f"{cost.compute_seconds(GPU):.2f}", f"{cost.network_seconds(GPU):.2f}"
            print_row([f"{cut:.0%}", workers, *times, f"{cost.halo_bytes / 1e9:.0f}", f"{cost.memory / 2**30:.0f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["measure", "project"])
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    options = parser.parse_args()
    if options.what == "project":
        return project()
    print(f"{hardware()}; the cost model's figures are in brackets")
    print_header("graph", "workers", "speed-up", "step (ms)", "halo (MB a step)", "largest worker (MiB)")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        measure(folder, "cornell5", "Cornell5", 40, options.workers)
        command("generate", "--nodes", 10 * PENN94[0], "--edges", 10 * PENN94[1], "--out", folder / "large")
        measure(folder, str(folder / "large"), "10× Penn94", 5, options.workers, encoder="mlp")


if __name__ == "__main__":
    main()
