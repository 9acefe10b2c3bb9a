"""Time and memory of whole commands on large generated graphs.

python -m benchmarks.scale large      5 million nodes and 50 million edges, for one epoch with each sampler
python -m benchmarks.scale growth     1× and 10× Penn94's size
python -m benchmarks.scale workers    full-graph memory on 1, 2 and 4 workers
python -m benchmarks.scale links --edges FILE     the same for an epoch of links
"""

import argparse
import json
import math
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import PENN94, Cost, command, hardware, print_header, print_row

BATCH_SIZE = 1024
PARTS_STEPS = 10


def in_parts(nodes: int) -> tuple[str, ...]:
    """Half of a generated graph's nodes train."""
    return "--set=sampler=parts", f"--batch-size={math.ceil(nodes / 2 / PARTS_STEPS) + 10}"


def generate(folder: Path, nodes: int, edges: int) -> tuple[Path, Cost]:
    graph = folder / f"graph-{nodes}"
    return graph, command("generate", "--nodes", nodes, "--edges", edges, "--out", graph)


def train(folder: Path, graph: object, *options: object) -> tuple[dict[str, Any], Cost]:
    out = folder / uuid.uuid4().hex
    model = "--model", "dignn", "--set", "preset=paper" if graph == "cornell5" else "encoder=mlp"
    cost = command("train", graph, "--out", out, "--experiment", "benchmarks", *model, *options)
    return json.loads((out / "result.json").read_text()), cost


def large(folder: Path, workers: int) -> None:
    print_header("command", "seconds", "largest process (MiB)", "")
    graph, cost = generate(folder, 5_000_000, 50_000_000)
    print_row(["generate", f"{cost.seconds:.0f}", f"{cost.mib:.0f}", ""])
    cost = command("partition", graph, "--parts", workers)
    shards = json.loads(next(graph.glob("partitions/*/partition.json")).read_text())["shards"]
    cut = sum(shard["cut_entries"] for shard in shards) / sum(shard["entries"] for shard in shards)
    print_row([f"partition --parts {workers}", f"{cost.seconds:.0f}", f"{cost.mib:.0f}", f"cut {cut:.1%}"])
    samplers = {"neighbors": ("--batch-size", BATCH_SIZE, "--fanout", "5,5"), "parts": in_parts(5_000_000)}
    for name, options in samplers.items():
        result, cost = train(folder, graph, "--workers", workers, "--epochs", 1, *options)
        note = f"{1000 * result['seconds_per_step']:.0f} ms a step, test accuracy {result['test']:.1%}"
        print_row([f"train --workers {workers}, {name}", f"{cost.seconds:.0f}", f"{cost.mib:.0f}", note])


def growth(folder: Path) -> None:
    figures: list[dict[str, float]] = []
    for factor in (1, 10):
        nodes, edges = (factor * size for size in PENN94)
        graph, generated = generate(folder, nodes, edges)
        costs = {"generate": generated, "partition --parts 2": command("partition", graph, "--parts", 2)}
        sampled, costs["train, one sampled epoch"] = train(folder, graph, "--epochs", 1, "--batch-size", BATCH_SIZE)
        parts, costs["train, two epochs of parts"] = train(folder, graph, "--epochs", 2, *in_parts(nodes))
        full, costs["train, five full-graph epochs"] = train(folder, graph, "--epochs", 5)
        figures.append({f"{name} (s)": cost.seconds for name, cost in costs.items()})
        figures[-1] |= {f"{name} (MiB)": cost.mib for name, cost in costs.items()}
        figures[-1]["a sampled epoch's steps alone (s)"] = sampled["seconds_per_step"] * math.ceil(
            nodes / 2 / BATCH_SIZE
        )
        figures[-1]["an epoch's steps of parts alone (s)"] = parts["seconds_per_step"] * PARTS_STEPS
        figures[-1]["a full-graph step alone (s)"] = full["seconds_per_step"]
    print_header("", "1×", "10×", "ratio")
    for name, small in figures[0].items():
        print_row([name, f"{small:.4g}", f"{figures[1][name]:.4g}", f"{figures[1][name] / small:.1f}"])


def memory_by_workers(run: Callable[[object, int], dict[str, Any]], tiny: Path, graphs: dict[str, object]) -> None:
    def peak(graph: object, count: int) -> float:
        # Ahead of time, so that a worker in the driver's process is not charged for it.
        command("partition", graph, "--parts", count)
        return max(run(graph, count)["peak_rss_mib"])

    idle = {count: peak(tiny, count) for count in (1, 2)}
    print(f"Idle, with 100 nodes: {idle[1]:.0f} MiB in the driver's process, {idle[2]:.0f} MiB as a Ray worker")
    print_header("graph", "workers", "largest worker (MiB)", "above idle", "÷ one worker", "seconds")
    for name, graph in graphs.items():
        above = {}
        for count in (1, 2, 4):
            started = time.perf_counter()
            largest = peak(graph, count)
            above[count] = largest - idle[min(count, 2)]
            figures = f"{largest:.0f}", f"{above[count]:.0f}", f"{above[count] / above[1]:.2f}"
            print_row([name, count, *figures, f"{time.perf_counter() - started:.0f}"])


def workers(folder: Path) -> None:
    def run(graph: object, count: int) -> dict[str, Any]:
        return train(folder, graph, "--workers", count, "--epochs", 3)[0]

    graphs = {"10× Penn94": generate(folder, *(10 * size for size in PENN94))[0], "Cornell5": "cornell5"}
    memory_by_workers(run, generate(folder, 100, 300)[0], graphs)


def links(folder: Path, edges: Path) -> None:
    def run(graph: object, count: int) -> dict[str, Any]:
        out = folder / uuid.uuid4().hex
        command("train", graph, "--task", "link", "--workers", count, "--epochs", 1, "--out", out)
        return json.loads((out / "result.json").read_text())

    np.savetxt(folder / "tiny.txt", np.random.default_rng(0).integers(100, size=(300, 2)), "%d")
    for name, file in (("tiny", folder / "tiny.txt"), ("graph", edges)):
        command("import", "--edges", file, "--out", folder / name)
    run(folder / "tiny", 1)  # It compiles the kernels.
    memory_by_workers(run, folder / "tiny", {edges.name: folder / "graph"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", choices=("large", "growth", "workers", "links"))
    parser.add_argument("--edges", type=Path, help="for `links`")
    parser.add_argument("--workers", type=int, default=2, help="for `large`")
    options = parser.parse_args()
    print(hardware())
    with tempfile.TemporaryDirectory(prefix="dist-dignn-") as scratch:
        folder = Path(scratch)
        # The kernels are compiled on first use, which is no part of what is measured.
        train(folder, generate(folder, 200, 600)[0], "--epochs", 1, "--batch-size", 50)
        train(folder, generate(folder, 2000, 6000)[0], "--epochs", 1, *in_parts(2000))
        {
            "large": lambda: large(folder, options.workers),
            "growth": lambda: growth(folder),
            "workers": lambda: workers(folder),
            "links": lambda: links(folder, options.edges),
        }[options.benchmark]()


if __name__ == "__main__":
    main()
