"""The candidates for Penn94's preset, on other Facebook graphs of about its size. The mean validation score decides.

python -m benchmarks.penn94_preset DIR cornell5 Berkeley13.mat Wisconsin87.mat
"""

import argparse
import statistics
from pathlib import Path

import dist_dignn
from benchmarks.harness import hardware, print_header, print_row
from dist_dignn.allocation import reuse_blocks

PAPERS = {"encoder": "linkx", "hidden": 32, "mu": 1.25, "dropout": 0.75, "lr": 0.001, "weight_decay": 0}
CANDIDATES = {
    "the paper's for Penn94": {"preset": "none", "epochs": 1000, "patience": 40, **PAPERS},
    "Cornell5's": {"preset": "cornell5"},
    "Amherst41's": {"preset": "amherst41"},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("graphs", nargs="+", metavar="GRAPH")
    parser.add_argument("--splits", type=int, default=2)
    options = parser.parse_args()
    shared = {"splits": options.splits, "resume": True, "quiet": True, "threads": 1, "experiment": "tables"}
    names = [Path(graph).stem for graph in options.graphs]
    reuse_blocks()
    print(hardware())
    print_header("settings", *names, "mean")
    for number, (title, settings) in enumerate(CANDIDATES.items()):
        scores = [
            100
            * dist_dignn.train(graph, model="dignn", out=options.folder / f"{name}-{number}", **settings, **shared).val
            for name, graph in zip(names, options.graphs, strict=True)
        ]
        print_row([title, *(f"{score:.2f}" for score in (*scores, statistics.fmean(scores)))])


if __name__ == "__main__":
    main()
