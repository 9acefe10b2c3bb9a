"""The DIGNN paper's figures. Each point is a run in DIR, so the same command goes on where it was stopped.

python -m benchmarks.figures DIR 1    accuracy by depth, of DIGNN, GCN and APPNP
python -m benchmarks.figures DIR 2    the learned W_ij / χ_i beside the random walk's A_ij / D_i
python -m benchmarks.figures DIR 3    DIGNN's accuracy by the cap on the paper's iteration
"""

import argparse
import logging
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import dist_dignn

GRAPHS = {
    1: ["cora", "citeseer", "pubmed"],
    2: ["cora", "citeseer", "chameleon", "squirrel"],
    3: ["cora", "citeseer", "pubmed", "chameleon", "squirrel"],
}
DEPTHS, CAPS = (2, 4, 8, 16, 32, 64), (1, 2, 4, 10, 20)


class Runs:
    def __init__(self, folder: Path, shared: dict[str, Any]) -> None:
        self._folder, self._shared = folder, shared

    def __call__(self, graph: str, **settings: Any) -> Any:
        name = "-".join(map(str, [graph, *settings.values()]))
        settings |= {"out": self._folder / name, "resume": True, "experiment": "figures", "quiet": True}
        return dist_dignn.train(graph, **self._shared, **settings)

    def picard(self, graph: str, iterations: int) -> float:
        """NaN where the paper's iteration diverges, as it may with the paper's own μ."""
        try:
            return 100 * self(graph, preset="paper", solver="picard", picard_iterations=iterations).test
        except dist_dignn.DistDignnError as error:
            if "diverges" not in str(error):
                raise
            logging.warning("%s, %d iterations: %s", graph, iterations, error)
            return np.nan


def by_depth(axes: Axes, graph: str, runs: Runs) -> None:
    axes.plot(DEPTHS, [runs.picard(graph, depth) for depth in DEPTHS], "o-", label="DIGNN")
    for label, model in (("GCN", "kipf-gcn"), ("APPNP", "appnp")):
        axes.plot(DEPTHS, [100 * runs(graph, model=model, layers=depth).test for depth in DEPTHS], "o-", label=label)
    axes.set(xscale="log", xlabel="layers or iterations", ylabel="test accuracy (%)")
    axes.set_xticks(DEPTHS, map(str, DEPTHS), minor=False)
    axes.minorticks_off()


def learned_weights(axes: Axes, graph: str, runs: Runs) -> None:
    edges, nodes = (table.to_pandas() for table in dist_dignn.load(runs(graph, preset="paper").out).geometry())
    targets, bins = edges["target"].to_numpy(), np.linspace(0, 1, 41)
    axes.hist(1 / np.bincount(targets)[targets], bins, alpha=0.5, label="A / D")
    axes.hist((edges["weight"] / nodes["chi"].to_numpy()[targets]).clip(upper=1), bins, alpha=0.5, label="W / χ")
    axes.set(xlabel="weight", ylabel="edges")


def by_cap(axes: Axes, graph: str, runs: Runs) -> None:
    axes.plot(list(map(str, CAPS)), [runs.picard(graph, cap) for cap in CAPS], "o-", label="DIGNN")
    axes.set(xlabel="most iterations", ylabel="test accuracy (%)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("figure", type=int, choices=GRAPHS)
    parser.add_argument("--graphs", nargs="+")
    parser.add_argument("--splits", type=int, default=1)
    parser.add_argument("--patience", type=int, default=50)
    options = parser.parse_args()
    graphs, runs = (
        options.graphs or GRAPHS[options.figure],
        Runs(options.folder, {"splits": options.splits, "patience": options.patience}),
    )
    figure, file = Figure((3.6 * len(graphs), 3), layout="constrained"), options.folder / f"figure-{options.figure}.png"
    for axes, graph in zip(figure.subplots(1, len(graphs), squeeze=False)[0], graphs, strict=True):
        {1: by_depth, 2: learned_weights, 3: by_cap}[options.figure](axes, graph, runs)
        axes.set_title(graph)
        axes.legend(frameon=False)
        figure.savefig(file, dpi=110)
    print(file)


if __name__ == "__main__":
    main()
