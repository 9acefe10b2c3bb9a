"""Our training steps beside DGL's, on one thread and at width 64. Ours go through the real command.

python -m benchmarks.versus_dgl PYTHON [full] [sampled]

PYTHON is the interpreter of an environment that has DGL, which docs/benchmarks.md tells how to make. Each side is
pinned to one core, so that no sampling thread gets a second one.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import command, hardware, print_header, print_row, whole
from dist_dignn.graph.block import TRAIN, VAL

Epochs = list[dict[str, float]]

PEER = Path(__file__).with_name("dgl_peer.py")
FULL = {"preset": "none", "encoder": "mlp", "hidden": 64, "epochs": 60, "patience": 0}
LARGE_GRAPH = "--nodes", 500_000, "--edges", 10_000_000, "--features", 64
SAMPLED = {"batch_size": 1024, "fanout": "10,10", "hidden": 64, "epochs": 3}


def on_one_core(*arguments: object) -> str:
    core = {max(os.sched_getaffinity(0))}
    environment = os.environ | {"DGLBACKEND": "pytorch", "OMP_NUM_THREADS": "1"}
    words = list(map(str, arguments))
    ran = subprocess.run(
        words, env=environment, text=True, capture_output=True, preexec_fn=lambda: os.sched_setaffinity(0, core)
    )
    if ran.returncode:
        raise SystemExit(ran.stderr)
    return ran.stdout


def export(graph: object, file: Path) -> int:
    """Write the graph's first split for the peer, and return the number of training nodes."""
    block = whole(graph)
    arrays = {
        "offsets": block.offsets.astype(np.int32),
        "neighbors": block.neighbors,
        "labels": block.labels.astype(np.int64),
        "train": np.flatnonzero(block.roles[:, 0] == TRAIN),
        "val": np.flatnonzero(block.roles[:, 0] == VAL),
    }
    if isinstance(block.features, np.ndarray):
        arrays["features"] = block.features
    else:
        arrays["feature_offsets"] = block.features.indptr.astype(np.int32)
        arrays["feature_columns"] = block.features.indices.astype(np.int32)
        arrays["feature_values"] = block.features.data
    np.savez(file, **arrays)
    return len(arrays["train"])


def theirs(python: str, file: Path, kind: str, epochs: object) -> Epochs:
    return [json.loads(line) for line in on_one_core(python, PEER, file, kind, epochs).splitlines()]


def ours(graph: object, settings: dict[str, object], folder: Path) -> Epochs:
    out = Path(tempfile.mkdtemp(dir=folder), "run")
    options = [f"--set={name}={value}" for name, value in (settings | {"threads": 1}).items()]
    on_one_core(sys.executable, "-m", "dist_dignn", "train", graph, "--out", out, "--experiment=benchmarks", *options)
    return [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]


def step_seconds(epochs: Epochs) -> float:
    """The first epoch is left out, since it loads and warms up."""
    return statistics.median(epoch["seconds_per_step"] for epoch in epochs[1:])


def seconds_to(score: float, epochs: Epochs, steps: int) -> str:
    """The steps and evaluations up to the first epoch that validates at ``score``."""
    spent = 0.0
    for epoch in epochs:
        spent += steps * epoch["seconds_per_step"] + epoch["eval_seconds"]
        if epoch["val_accuracy"] >= score:
            return f"{spent:.0f}"
    return "not reached"


def best_val(epochs: Epochs) -> float:
    return max(epoch["val_accuracy"] for epoch in epochs)


def cells(name: str, epochs: Epochs, peer: Epochs) -> list[str]:
    step = step_seconds(epochs)
    return [name, f"{1000 * step:.1f}", f"{step / step_seconds(peer):.2f}", f"{100 * best_val(epochs):.1f}"]


def full(python: str, folder: Path) -> None:
    export("cornell5", folder / "graph.npz")
    peer = theirs(python, folder / "graph.npz", "gcn", FULL["epochs"])
    print_header("Cornell5, the full graph", "step (ms)", "÷ DGL", "val (%)")
    print_row(cells("DGL's GCN", peer, peer))
    for model in ("kipf-gcn", "dignn-rw", "dignn"):
        print_row(cells(f"`{model}`", ours("cornell5", FULL | {"model": model}, folder), peer))


def sampled(python: str, folder: Path) -> None:
    graph = folder / "graph"
    command("generate", *LARGE_GRAPH, "--out", graph)
    steps = -(-export(str(graph), folder / "graph.npz") // SAMPLED["batch_size"])
    loaders = {"`DataLoader`": "dataloader", "GraphBolt": "graphbolt"}
    runs = {
        f"DGL's GraphSAGE, with {name}": theirs(python, folder / "graph.npz", kind, SAMPLED["epochs"])
        for name, kind in loaders.items()
    }
    peer = min(runs.values(), key=step_seconds)
    runs["`sage`"] = ours(graph, SAMPLED | {"model": "sage"}, folder)
    runs["The default model"] = ours(graph, SAMPLED, folder)
    print_header("500,000 nodes, sampled", "step (ms)", "÷ DGL", "val (%)", "to DGL's best val (s)")
    for name, epochs in runs.items():
        print_row([*cells(name, epochs, peer), seconds_to(best_val(peer), epochs, steps)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("python", metavar="PYTHON")
    parser.add_argument("cases", nargs="*", default=["full", "sampled"], metavar="CASE", help="full, sampled")
    options = parser.parse_args()
    print(hardware())
    for name in options.cases:
        with tempfile.TemporaryDirectory() as scratch:
            {"full": full, "sampled": sampled}[name](options.python, Path(scratch))


if __name__ == "__main__":
    main()
