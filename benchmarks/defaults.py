"""What `train` gives with no settings and no preset, beside simple rivals, and the seconds that a split takes.

python -m benchmarks.defaults DIR DATA [GRAPH...] [--columns C...] [--splits 3]

DATA holds the files that ``GRAPHS`` names, and Twitch DE imported as `twitch`. Each cell is a file in DIR, so the same
command goes on where it was stopped.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import get_scorer

import dist_dignn
from benchmarks import fraud
from benchmarks.depth import BASELINES, CASES, WITH_LABELS, recipe
from benchmarks.harness import command, hardware, print_header, print_row, whole
from dist_dignn.graph.block import TEST, TRAIN, VAL
from dist_dignn.storage import Location
from tests.support.tables import importer

GRAPHS = {
    "tolokers": ("tolokers.npz", "roc_auc"),
    "reddit": ("reddit.npz", "roc_auc"),
    "minesweeper": ("minesweeper", "roc_auc"),
    "pasadena": ("pasadena.npz", "accuracy"),
    "photo": ("photo.npz", "accuracy"),
    "squirrel": ("squirrel_filtered.npz", "accuracy"),
    "cora": ("cora", "accuracy"),
    "twitch": ("twitch", "accuracy"),
    "amherst41": ("amherst41", "accuracy"),
    **{f"bank-{number}": (mark, "pr_auc") for number, mark in enumerate(fraud.BANKS, 1)},
}
SHARED = {"preset": "none", "threads": 1, "experiment": "defaults"}
FOUR_LAYERS = recipe(4, 64, "batch", 0.2, 0.01, 1e-5)
DEPTHS = 4, 6
TUNED = {"minesweeper": "gcn", "pasadena": "sage"}
"""Where the default takes over a minute, the winner of `benchmarks.depth`, whose last recipe sets the time to beat."""
SCORERS = {"pr_auc": "average_precision"}
WIDE = 100
WIDE_BINS = 32
"""With more, boosting on four times a bag of words takes minutes a fit."""


class Cell(NamedTuple):
    val: float
    tests: list[float]
    seconds: float

    def __str__(self) -> str:
        return f"{100 * np.mean(self.tests):.1f} ± {100 * np.std(self.tests):.1f}, {self.seconds:.0f} s"


def trained(graph: str, metric: str, splits: int, **settings: Any) -> Cell:
    clock = time.monotonic if "workers" in settings else time.process_time
    started = clock()
    result = dist_dignn.train(graph, metric=metric, splits=splits, **SHARED, **settings)
    return Cell(result.val, [run.test for run in result.runs], (clock() - started) / splits)


def best_gnn(graph: str, metric: str, splits: int) -> Cell:
    """The time is that of the winner alone."""
    return max(trained(graph, metric, splits, model=model, **FOUR_LAYERS) for model in BASELINES)


def boosted_hops(graph: str, metric: str, splits: int) -> Cell:
    """On the features and the log degree, their mean over one and two hops, and their maximum over one."""
    block = whole(graph)
    settings = {"max_iter": 500, "early_stopping": True, "random_state": 0}
    settings |= {"max_bins": WIDE_BINS} if block.features.shape[1] > WIDE else {}
    shares = np.repeat(1 / np.maximum(block.degrees, 1), block.degrees)
    walk = scipy.sparse.csr_array((shares, block.neighbors, block.offsets), shape=(len(block), len(block)))
    own = np.column_stack([scipy.sparse.csr_array(block.features).toarray(), np.log1p(block.degrees)])
    largest = np.zeros_like(own)
    linked = block.degrees > 0
    largest[linked] = np.maximum.reduceat(own[block.neighbors], block.offsets[:-1][linked])
    # Average precision is that of the class 1.
    labels = block.labels == np.bincount(block.labels).argmin() if metric == "pr_auc" else block.labels
    x = np.hstack([own, walk @ own, walk @ (walk @ own), largest])

    def at_depth(depth: int) -> Cell:
        started = time.process_time()
        scores = []
        for roles in block.roles.T[:splits]:
            train, val, test = ((x[roles == role], labels[roles == role]) for role in (TRAIN, VAL, TEST))
            model = HistGradientBoostingClassifier(max_depth=depth, **settings)
            model.fit(*train, X_val=val[0], y_val=val[1])
            scores.append([get_scorer(SCORERS.get(metric, metric))(model, *examples) for examples in (val, test)])
        vals, tests = np.array(scores).T
        return Cell(vals.mean(), tests.tolist(), (time.process_time() - started) / splits)

    return max(map(at_depth, DEPTHS))


def whole_command(graph: str, metric: str, splits: int, **settings: Any) -> Cell:
    """`dist-dignn train` on the first split, from its start to its end."""
    with tempfile.TemporaryDirectory() as out:
        typed = settings | {"metric": metric, "preset": "none", "splits": 1}
        seconds = command("train", graph, "--out", out, *(f"--set={key}={typed[key]}" for key in typed)).seconds
        result = json.loads(Path(out, "result.json").read_text())
    return Cell(result["val"], [result["test"]], seconds)


def tuned_command(graph: str, metric: str, splits: int) -> Cell | None:
    if (name := Path(graph).stem) not in TUNED:
        return None
    settings = CASES[name].shared | CASES[name].recipes[-1] | WITH_LABELS.get(name, {})
    del settings["splits"]
    return whole_command(graph, settings.pop("metric", metric), splits, model=TUNED[name], **settings)


COLUMNS: dict[str, Callable[[str, str, int], Cell | None]] = {
    "default": trained,
    "command": whole_command,
    "tuned": tuned_command,
    "batches": partial(trained, batch_size=512, fanout="10,10", workers=2),
    "gnn": best_gnn,
    "boosting": boosted_hops,
}


def located(source: str, options: argparse.Namespace) -> str:
    """A bank is generated, as `benchmarks.fraud` has it."""
    if source in fraud.BANKS:
        every, later = fraud.generated(source)
        accounts = later[: fraud.ACCOUNTS]
        imported = importer(Path(tempfile.mkdtemp(dir=options.folder)))
        return str(imported(fraud.among(every, accounts.account), accounts, **fraud.OPTIONS).path)
    return str(options.data / source) if (options.data / source).exists() else source


def cell(name: str, column: str, options: argparse.Namespace) -> str:
    file = options.folder / f"{name}-{column}.json"
    if column in options.columns and not file.exists():
        source, metric = GRAPHS[name]
        graph = located(source, options)
        found = COLUMNS[column](graph, metric, min(options.splits, whole(graph).roles.shape[1]))
        Location.of(file).write_bytes(json.dumps(found).encode())
    stored = file.exists() and json.loads(file.read_text())
    return str(Cell(*stored)) if stored else "not run"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("graphs", nargs="*", default=list(GRAPHS), metavar="GRAPH", help=", ".join(GRAPHS))
    parser.add_argument("--columns", nargs="*", choices=COLUMNS, default=list(COLUMNS), help="run only these")
    parser.add_argument("--splits", type=int, default=3)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    print(hardware())
    print_header("graph", *COLUMNS)
    for name in options.graphs:
        print_row([name, *(cell(name, column, options) for column in COLUMNS)])


if __name__ == "__main__":
    main()
