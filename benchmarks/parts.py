"""Batches of a tenth of the graph, where range matters. `chains` and `depth` have the full graph's scores.

python -m benchmarks.parts pasadena.npz [--splits 3]
"""

import argparse
import math
import tempfile
from pathlib import Path

import numpy as np

import dist_dignn
from benchmarks.harness import hardware, print_header, print_row, whole
from dist_dignn.graph.block import TRAIN
from tests.support.chains import LENGTH, far_half_accuracy

STEPS, CHAINS = 10, 80
EPOCHS = {"epochs": 100, "patience": 30}
"""For batches, whose epoch has ten steps."""


def in_parts(training_nodes: int) -> dict[str, object]:
    return {"sampler": "parts", "batch_size": math.ceil(training_nodes / STEPS), **EPOCHS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("graph")
    parser.add_argument("--splits", type=int, default=3)
    options = parser.parse_args()

    def chains(out: Path, **settings) -> list[float]:
        return [far_half_accuracy(out / str(seed), CHAINS, seed, **settings) for seed in range(options.splits)]

    def roads(out: Path, **settings) -> list[float]:
        shared = {"splits": options.splits, "boosting": False, "threads": 1, "quiet": True, "experiment": "benchmarks"}
        return [run.test for run in dist_dignn.train(options.graph, out=out, **shared, **settings).runs]

    print(hardware())
    print_header("graph", "test (%)")
    name, batches = Path(options.graph).stem, in_parts(int((whole(options.graph).roles[:, 0] == TRAIN).sum()))
    cases = {
        "The far half of unseen chains": (chains, in_parts(CHAINS * LENGTH // 2)),
        name: (roads, batches),
        f"{name}, without label propagation": (roads, batches | {"model": "dignn-deep", "label_propagation": False}),
    }
    for title, (train, settings) in cases.items():
        with tempfile.TemporaryDirectory(prefix="dist-dignn-") as scratch:
            scores = train(Path(scratch), **settings)
        print_row([title, f"{100 * np.mean(scores):.1f} ± {100 * np.std(scores):.1f}"])


if __name__ == "__main__":
    main()
