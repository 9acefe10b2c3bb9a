"""Links of a large graph: the time and memory to train and to list ten for each node, and a pair's cost beside SEAL.

python -m benchmarks.recommend EDGES DIR

EDGES is a table that `import` reads with no options. What DIR holds already is not made again.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse

import dist_dignn
from benchmarks.harness import command, hardware, print_header, print_row, whole
from benchmarks.seal import Seal
from dist_dignn.graph.store import GraphStore
from dist_dignn.storage import Location

SAMPLED_NODES, PAIRS, SEAL_PAIRS = 100, 10**7, 5000
UNIFORM_NEGATIVES = "--set", "matched_negatives=false"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("edges")
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    graph, run, top = (arguments.folder / name for name in ("graph", "run", "top.parquet"))
    print(hardware())
    print_header("command", "seconds", "GiB")
    for done, *words in (
        (graph, "import", "--edges", arguments.edges, "--out", graph),
        (run / "result.json", "train", graph, "--task", "link", *UNIFORM_NEGATIVES, "--out", run, "--resume"),
        (top, "predict", run, "--top-k", 10, "--out", top),
    ):
        if not done.exists():
            cost = command(*words)
            print_row([words[0], f"{cost.seconds:.0f}", f"{cost.mib / 2**10:.1f}"])
    scores = json.loads((run / "result.json").read_text())["scores"]
    print_header("test", *scores["model"])
    for name, found in scores.items():
        print_row([name, *(f"{100 * score:.2f}" for score in found.values())])

    block, ids = whole(graph), GraphStore.open(Location.of(graph)).ids().to_numpy(zero_copy_only=False)
    adjacency = scipy.sparse.csr_array((np.ones(len(block.neighbors)), block.neighbors, block.offsets))
    model, random, nodes = dist_dignn.load(run), np.random.default_rng(0), len(ids)

    def scored(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return model.predict(pairs={"source": ids[sources], "target": ids[targets]})["score"].to_numpy()

    sampled, listed = random.choice(nodes, SAMPLED_NODES, replace=False), pd.read_parquet(top)
    every = scored(sampled.repeat(nodes), np.tile(np.arange(nodes), len(sampled))).reshape(-1, nodes)
    every = np.where((adjacency[sampled].toarray() > 0) | (sampled[:, None] == np.arange(nodes)), -1, every)
    found = [
        np.isin(ids[np.argsort(-row)[:10]], listed.target[listed.source == ids[node]]).mean()
        for node, row in zip(sampled, every, strict=True)
    ]
    print(f"\nOf the exact top 10 of {SAMPLED_NODES} nodes, the lists hold {np.mean(found):.1%}.")

    pairs = random.integers(nodes, size=(PAIRS, 2))
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    seal = Seal().eval()
    seal.score(adjacency, pairs[:100])
    print_header("uniform pairs", "count", "seconds", "µs a pair")
    for name, count, score in (
        ("SEAL", SEAL_PAIRS, lambda some: seal.score(adjacency, some)),
        *(("predict", count, lambda some: scored(*some.T)) for count in (1, PAIRS // 10, PAIRS)),
    ):
        started = time.perf_counter()
        score(pairs[:count])
        seconds = time.perf_counter() - started
        print_row([name, f"{count:,}", f"{seconds:.1f}", f"{1e6 * seconds / count:,.1f}"])


if __name__ == "__main__":
    main()
