"""Untuned `dignn`, beside logistic regression and the baselines, each with a sweep of its own.

python -m benchmarks.rivals DIR GRAPH... [--splits N] [--models M...] [--show]

Each cell is a run in DIR, so the same command goes on where it was stopped.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import scipy.sparse
from sklearn.linear_model import LogisticRegression

import dist_dignn
from benchmarks.harness import hardware, print_header, print_row, whole
from dist_dignn.graph.block import TEST, TRAIN, VAL
from dist_dignn.storage import Location

BASELINES = "mlp", "appnp", "linkx"
SWEEP = {"trials": 10, "max_concurrent": 1, "patience": 50}
SHARED = {"resume": True, "quiet": True, "threads": 1, "experiment": "rivals"}


def logistic_regression(graph: str, splits: int) -> dict[str, float]:
    """On the rows of D^-½ A, beside a quarter of the features."""
    block = whole(graph)
    values = np.repeat(np.maximum(block.degrees, 1) ** -0.5, block.degrees)
    rows = scipy.sparse.csr_array((values, block.neighbors, block.offsets), shape=(len(block), len(block)))
    x, scores = scipy.sparse.hstack([rows, 0.25 * scipy.sparse.csr_array(block.features)], "csr"), []
    for roles in block.roles.T[:splits]:
        model = LogisticRegression(C=10, max_iter=1000).fit(x[roles == TRAIN], block.labels[roles == TRAIN])
        scores.append([model.score(x[roles == role], block.labels[roles == role]) for role in (VAL, TEST)])
    val, test = np.array(scores).T
    return {"val": val.mean(), "test": test.mean(), "test_std": test.std()}


def run(graph: str, model: str, splits: int, folder: Path) -> None:
    if model == "dignn":
        dist_dignn.train(graph, model=model, out=folder, splits=splits, **SHARED)
    elif model in BASELINES:
        dist_dignn.tune(graph, model=model, out=folder, splits=splits, **SWEEP, **SHARED)
    else:
        with Location.of(folder / "result.json").create() as file:
            file.write(json.dumps(logistic_regression(graph, splits)).encode())


def cell(folder: Path) -> str:
    if not (folder / "result.json").exists():
        return ""
    result = json.loads((folder / "result.json").read_text())
    return f"{100 * result['test']:.1f} ± {100 * result['test_std']:.1f}"


def main() -> None:
    columns = "logistic", *BASELINES, "dignn"
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("graphs", nargs="+", metavar="GRAPH")
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--models", nargs="+", choices=columns, default=columns)
    parser.add_argument("--show", action="store_true", help="only print what DIR has")
    options = parser.parse_args()
    print(hardware())
    print_header("graph", *columns)
    for graph in options.graphs:
        folders = {model: options.folder / f"{Path(graph).stem}-{model}" for model in columns}
        for model in () if options.show else options.models:
            run(graph, model, options.splits, folders[model])
        print_row([Path(graph).stem, *map(cell, folders.values())])


if __name__ == "__main__":
    main()
