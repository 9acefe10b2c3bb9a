"""Which DIGNN to train on sampled batches: the validation score of each.

python -m benchmarks.batches FOLDER [GRAPH ...]

FOLDER holds the files that ``GRAPHS`` names.
"""

import argparse
from pathlib import Path

import dist_dignn
from benchmarks.harness import hardware, print_header, print_row

SHARED = {"preset": "none", "boosting": False, "batch_size": 512, "fanout": "10,10", "epochs": 40, "patience": 10}
MODELS = {
    "`dignn`": {"model": "dignn"},
    "`dignn-rw` at μ = 2.1": {"model": "dignn-rw", "mu": 2.1, "learn_mu": False},
    "the default": {},
}
GRAPHS = {
    "cora": ("cora", {"splits": 5}),
    "amherst41": ("amherst41", {"splits": 3}),
    "squirrel": ("other/heterophilous/squirrel_filtered.npz", {"splits": 5}),
    "pasadena": ("other/cities/pasadena.npz", {}),
    "photo": ("other/amazon/photo.npz", {}),
    "tolokers": ("other/tabular/tolokers.npz", {"splits": 2, "metric": "roc_auc"}),
    "minesweeper": ("minesweeper", {"splits": 2, "metric": "roc_auc"}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("graphs", nargs="*", default=list(GRAPHS), metavar="GRAPH", help=", ".join(GRAPHS))
    options = parser.parse_args()
    print(hardware())
    print_header("graph", *MODELS)
    for name in options.graphs:
        source, own = GRAPHS[name]
        graph = options.folder / source if "/" in source else source
        runs = (
            dist_dignn.train(graph, experiment="benchmarks", quiet=True, threads=1, **SHARED | own | model)
            for model in MODELS.values()
        )
        print_row([name, *(f"{100 * run.val:.1f}" for run in runs)])


if __name__ == "__main__":
    main()
