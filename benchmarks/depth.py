"""`dignn-deep` beside deep GCN, GraphSAGE and GAT. Every model tries the same recipes, and validation chooses.

python -m benchmarks.depth DIR DATA [GRAPH...] [--models M...] [--show]

DATA holds pasadena.npz, photo.npz, chameleon_filtered.npz, squirrel_filtered.npz, and Twitch DE imported as `twitch`.
Each try is a run in DIR, so the same command goes on where it was stopped.
"""

import argparse
import json
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import dist_dignn
from benchmarks.harness import hardware, print_header, print_row

Settings = dict[str, Any]
BASELINES, DEEP = ("gcn", "sage", "gat"), "dignn-deep"
SHARED = {"resume": True, "quiet": True, "threads": 1, "experiment": "depth", "preset": "none"}


def recipe(layers: int, hidden: int, norm: str, dropout: float, lr: float, decay: float, **more: Any) -> Settings:
    shape = {"layers": layers, "hidden": hidden, "norm": norm, "residual": norm != "none"}
    return shape | {"dropout": dropout, "lr": lr, "weight_decay": decay} | more


@dataclass(frozen=True)
class Case:
    """`dignn-deep` tries the recipes with ``deep`` and the best baseline's convolution."""

    source: str
    shared: Settings
    recipes: list[Settings]
    deep: Settings = field(default_factory=lambda: {"ranges": 1, "label_propagation": False})
    seeds: int = 1


# Where Luo, Shi and Wu (2024) have the graph, the first recipe is their winner's.
CASES = {
    "minesweeper": Case(
        "minesweeper",
        {"splits": 3, "metric": "roc_auc", "epochs": 1000, "patience": 0, "eval_every": 10},
        [recipe(15, 64, "batch", 0.2, 0.01, 0)],
    ),
    "photo": Case(
        "photo.npz",
        {"epochs": 500, "patience": 0, "eval_every": 4, "normalize_features": True},
        [recipe(6, 64, "layer", 0.2, 0.001, 5e-5)],
        seeds=3,
    ),
    "chameleon": Case(
        "chameleon_filtered.npz",
        {"splits": 10, "epochs": 200, "patience": 50},
        [recipe(5, 512, "none", 0.2, 0.005, 1e-3), recipe(2, 64, "batch", 0.7, 0.01, 1e-3)],
    ),
    "squirrel": Case(
        "squirrel_filtered.npz",
        {"splits": 10, "patience": 40},
        [recipe(4, 256, "batch", 0.7, 0.01, 5e-4)],
    ),
    "cora": Case(
        "cora",
        {"splits": 10, "patience": 40},
        [recipe(2, 256, "none", 0.7, 0.003, 5e-4), recipe(3, 256, "none", 0.7, 0.003, 5e-4)],
    ),
    "twitch": Case(
        "twitch",
        {"splits": 5, "patience": 40},
        [recipe(2, 64, "none", 0.5, 0.01, 5e-4), recipe(4, 64, "batch", 0.7, 0.01, 5e-4)],
    ),
    "pasadena": Case(
        "pasadena.npz",
        {"splits": 3, "epochs": 300, "eval_every": 2},
        [recipe(layers, 64, "batch", 0.2, 0.01, 1e-5) for layers in (4, 16)],
        deep={},
    ),
}
WITH_LABELS = {"pasadena": {"label_inputs": 0.5}}
"""What the baselines add to each recipe, where `dignn-deep` has label propagation."""


@dataclass(frozen=True)
class Score:
    val: float
    tests: list[float]
    settings: Settings

    def __str__(self) -> str:
        return f"{100 * np.mean(self.tests):.1f} ± {100 * np.std(self.tests):.1f}"


def score(graph: str, settings: Settings, options: argparse.Namespace) -> Score | None:
    """Of all splits and seeds. It is trained first, unless only what is there should be shown."""
    case, runs = CASES[graph], []
    source = options.data / case.source if (options.data / case.source).exists() else case.source
    digest = zlib.crc32(json.dumps(case.shared | settings, sort_keys=True).encode())
    for seed in range(case.seeds):
        folder = options.folder / f"{graph}-{settings['model']}-{digest:08x}-{seed}"
        if not (options.show or (folder / "result.json").exists()) and settings["model"] in options.models:
            dist_dignn.train(source, out=folder, seed=seed, **SHARED, **case.shared | settings)
        if not (folder / "result.json").exists():
            return None
        runs += json.loads((folder / "result.json").read_text())["runs"]
    return Score(float(np.mean([run["val"] for run in runs])), [run["test"] for run in runs], settings)


def best(scores: list[Score | None]) -> Score | None:
    return max(filter(None, scores), key=lambda found: found.val, default=None)


def tuned(graph: str, model: str, more: Settings, options: argparse.Namespace) -> Score | None:
    return best([score(graph, {"model": model} | each | more, options) for each in CASES[graph].recipes])


def ablate(graph: str, deep: Score, rival: Score, options: argparse.Namespace) -> None:
    rows = {
        "`dignn-deep`": deep,
        "without label propagation": deep.settings | {"label_propagation": False},
        "without the blocks' ranges": deep.settings | {"ranges": 0, "label_propagation": True},
        "without either": deep.settings | {"ranges": 0},
        "`label-propagation`": {"model": "label-propagation", "epochs": 1},
        "the best baseline": rival,
        "the same, with label propagation": rival.settings | {"label_inputs": 0, "label_propagation": True},
    }
    print_header(graph, "validation", "test")
    for name, row in rows.items():
        if found := row if isinstance(row, Score) else score(graph, row, options):
            print_row([name, f"{100 * found.val:.1f}", found])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("graphs", nargs="*", default=list(CASES), metavar="GRAPH")
    parser.add_argument("--models", nargs="+", default=[*BASELINES, DEEP, "label-propagation"], help="train only these")
    parser.add_argument("--show", action="store_true", help="only print what DIR has")
    options, ablations = parser.parse_args(), []
    print(hardware())
    print_header("graph", *BASELINES, DEEP, "its convolution, layers")
    for graph in options.graphs:
        baselines = [tuned(graph, model, WITH_LABELS.get(graph, {}), options) for model in BASELINES]
        if not (rival := best(baselines)):
            continue
        deep = tuned(graph, DEEP, CASES[graph].deep | {"convolution": rival.settings["model"]}, options)
        chosen = deep and f"{deep.settings['convolution']}, {deep.settings['layers']}"
        print_row([graph, *(found or "not run" for found in (*baselines, deep)), chosen or ""])
        ablations += [(graph, deep, rival)] if deep and graph in WITH_LABELS else []
    for ablation in ablations:
        ablate(*ablation, options)


if __name__ == "__main__":
    main()
