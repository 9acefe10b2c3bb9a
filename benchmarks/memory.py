"""The memory estimates beside the measured peaks, on a generated graph.

python -m benchmarks.memory [--nodes 400000] [--edges 4000000] [--eval-memory 256]
"""

import argparse
import json
import tempfile
from pathlib import Path

import torch

from benchmarks.harness import PeakMemory, command, hardware, open_whole, print_header, print_row
from dist_dignn.config import Request
from dist_dignn.distributed import Group
from dist_dignn.graph.store import GraphStore
from dist_dignn.loaders.worker_data import load_worker_data
from dist_dignn.models.layerwise import infer, plan_evaluation
from dist_dignn.planning.advice import feature_bytes
from dist_dignn.planning.memory import Share, step_bytes
from dist_dignn.planning.plan import make_plan
from dist_dignn.storage import Location
from dist_dignn.tasks.registry import task_of

CPU, MIB = torch.device("cpu"), 2**20
EVALUATED = {
    "`kipf-gcn`, 16 layers": {"model": "kipf-gcn", "layers": 16},
    "`kipf-gcn`, 4 layers": {"model": "kipf-gcn", "layers": 4},
    "`appnp`": {"model": "appnp"},
    "`dignn`": {"model": "dignn"},
}


def evaluation(graph, budget):
    partition = open_whole(graph)
    info = partition.info.graph
    print_header("evaluation", "estimate (MiB)", "measured (MiB)", "÷ estimate", "a plain pass (MiB)")
    for name, settings in EVALUATED.items():
        config = make_plan(Request.of(settings), info)
        batch = load_worker_data(partition, config, Group(), CPU).whole
        model, peaks = task_of(info).build(config, batch.ids, 0).network, []
        for allowed in (budget, budget, 2**50):  # The first pass reads the shard from its file, and loads the kernels.
            with PeakMemory(CPU) as peak:
                for _ in infer(model, batch, allowed, info.nodes):
                    pass
            peaks.append(peak.mib)
        edges = 3 * 4 * info.entries * (config.model == "dignn")  # Its scores, as docs/scale.md says.
        told = (plan_evaluation(model, info.nodes, 4, budget).peak_bytes + edges) / MIB
        print_row([name, f"{told:.0f}", f"{peaks[1]:.0f}", f"{peaks[1] / told:.2f}", f"{peaks[2]:.0f}"])


def training(graph, folder):
    store = GraphStore.open(Location.of(graph))
    print_header("training `dignn`", "estimate (MiB)", "measured (MiB)", "÷ estimate")
    for encoder in ("mlp", "neighbors", "linkx"):
        out = folder / encoder
        model = "--model", "dignn", "--set", f"encoder={encoder}"
        command("train", graph, "--out", out, "--experiment", "benchmarks", "--epochs", 3, *model)
        (peak,) = json.loads((out / "result.json").read_text())["peak_rss_mib"]
        told = (
            step_bytes(
                Share.of(store.info.nodes, store.info.entries, 1),
                64,
                encoder,
                feature_bytes(store),
                store.info.features,
            )
            / MIB
        )
        print_row([f"`{encoder}`", f"{told:,.0f}", f"{peak:,.0f}", f"{peak / told:.2f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--nodes", type=int, default=400_000)
    parser.add_argument("--edges", type=int, default=4_000_000)
    parser.add_argument("--eval-memory", type=int, default=256)
    options = parser.parse_args()
    print(f"{hardware()}; width 64, eval_memory {options.eval_memory}")
    with tempfile.TemporaryDirectory() as scratch:
        graph = f"{scratch}/graph"
        command("generate", "--nodes", options.nodes, "--edges", options.edges, "--out", graph)
        evaluation(graph, options.eval_memory * MIB)
        training(graph, Path(scratch))


if __name__ == "__main__":
    main()
