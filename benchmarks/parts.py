"""Batches of a tenth of the graph beside full-graph training, with the model that `train` chooses.

python -m benchmarks.parts pasadena.npz [--splits 3]
"""

import argparse
import math
import tempfile
from pathlib import Path

import numpy as np

import dist_dignn
from benchmarks.harness import hardware, print_header, print_row, whole
from dist_dignn.data.block import TRAIN
from tests.support.chains import LENGTH, far_half_accuracy

STEPS, CHAINS = 10, 80
EPOCHS = {"epochs": 60, "patience": 20}
"""For batches, whose epoch has ten steps."""


def in_parts(training_nodes: int) -> dict[str, object]:
    return {"sampler": "parts", "batch_size": math.ceil(training_nodes / STEPS), **EPOCHS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("graph")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--only-parts", action="store_true")
    options = parser.parse_args()

    def chains(out: Path, **settings) -> list[float]:
        return [far_half_accuracy(out / str(seed), CHAINS, seed, **settings) for seed in range(options.splits)]

    def roads(out: Path, **settings) -> list[float]:
        shared = {"splits": options.splits, "threads": 1, "quiet": True, "experiment": "benchmarks"}
        return [run.test for run in dist_dignn.train(options.graph, out=out, **shared, **settings).runs]

    print(hardware())
    print_header("graph", "training", "test (%)")
    cases = {
        "The far half of unseen chains": (chains, CHAINS * LENGTH // 2),
        Path(options.graph).stem: (roads, int((whole(options.graph).roles[:, 0] == TRAIN).sum())),
    }
    for name, (train, nodes) in cases.items():
        for way, settings in [("parts", in_parts(nodes)), ("full graph", {})][: 2 - options.only_parts]:
            with tempfile.TemporaryDirectory(prefix="dist-dignn-") as scratch:
                scores = train(Path(scratch), **settings)
            print_row([name, way, f"{100 * np.mean(scores):.1f} ± {100 * np.std(scores):.1f}"])


if __name__ == "__main__":
    main()
