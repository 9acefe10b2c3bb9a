"""Full-graph beside sampled training, with the paper's widths and μ.

python -m benchmarks.accuracy [GRAPH ...] [--splits N]
"""

import argparse
import statistics

import dist_dignn
from benchmarks.harness import PAPERS_MODEL, hardware, print_header, print_row

BASE = {"cornell5": PAPERS_MODEL | {"hidden": 32}, "cora": {"preset": "paper"}}
# A sampled epoch has several steps, so it is given fewer of them.
SAMPLED = {
    "cornell5": {"batch_size": 1024, "patience": 20},
    "cora": {"batch_size": 512, "epochs": 400},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=list(SAMPLED))
    parser.add_argument("--splits", type=int, default=3)
    options = parser.parse_args()
    print(hardware())
    print_header("graph", "training", "val (%)", "test (%)", "best epoch", "step (ms)")
    for graph in options.graphs:
        for settings in ({}, SAMPLED.get(graph, {"batch_size": 1024})):
            shared = {"splits": options.splits, "experiment": "benchmarks", "quiet": True, **BASE.get(graph, {})}
            result = dist_dignn.train(graph, **shared | settings)
            scores = f"{100 * result['val']:.1f}", f"{100 * result['test']:.1f} ± {100 * result['test_std']:.1f}"
            best = round(statistics.mean(run.best_epoch for run in result.runs))
            training = " ".join(f"{key}={value}" for key, value in settings.items()) or "full graph"
            print_row([graph, training, *scores, best, f"{1000 * result.seconds_per_step:.0f}"])


if __name__ == "__main__":
    main()
