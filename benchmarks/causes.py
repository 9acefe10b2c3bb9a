"""Why some published cells are not reached: each is run again under the conditions that its authors had.

python -m benchmarks.causes wisconsin    GIND with its authors' choice of an epoch, beside ours; also texas
python -m benchmarks.causes cornell      the same on Cornell's edges and splits, with Texas's features and labels
python -m benchmarks.causes amherst41    DIGNN on the splits that its authors' program draws; also cornell5
python -m benchmarks.causes mutag        DIGNN on its authors' folds, and run their way; also ptc_mr, proteins
python -m benchmarks.causes mutag --gind GIND likewise, on any set of graphs
"""

import argparse
import tempfile
from typing import Any

import numpy as np
import torch

import dist_dignn
from benchmarks.authors import dignn, gind, splits
from benchmarks.harness import as_pyg, hardware, open_whole, preset_request
from benchmarks.published import GRAPH_SETS, PUBLISHED, WEBKB
from dist_dignn.allocation import reuse_blocks
from dist_dignn.graph.derived import as_undirected
from dist_dignn.graph.sources import open_graph
from dist_dignn.partition import ensure_partition
from dist_dignn.planning.plan import make_plan
from dist_dignn.storage import cache_root


def settings_of(graph: str, model: str, changes: dict[str, str]):
    return make_plan(preset_request(graph, {"model": model, **changes}), open_whole(graph).info.graph)


def run_on_graphs(graph: str, model: str, changes: dict[str, Any]) -> tuple[np.ndarray, float]:
    """The paper's figure after each number of epochs, and the accuracy at the last.

    GIND's figure is the best epoch of the folds' mean, and DIGNN's the mean of each fold's best.
    """
    config = settings_of(graph, model, changes)
    if model == "gind":
        curves = gind.on_graphs(open_whole(graph), config)
        return np.maximum.accumulate(curves.mean(0)), curves[:, -1].mean()
    curves = dignn.on_graphs(as_pyg(graph), config)
    return np.maximum.accumulate(curves, 1).mean(0), curves[:, -1].mean()


def on_graphs(graph: str, model: str, changes: dict[str, str]) -> str:
    best, last = run_on_graphs(graph, model, changes)
    lengths = sorted({min(epochs, len(best)) for epochs in (100, 200, len(best))})
    scores = ", ".join(f"{best[epochs - 1]:.1f} of {epochs}" for epochs in lengths)
    return f"the best epoch scores {scores} epochs, and the last {last:.1f}"


def searched(graph: str, trials: int, changes: dict[str, str]) -> str:
    generator, scores = np.random.default_rng(0), []
    for trial in range(trials):
        drawn = {key: values[generator.integers(len(values))] for key, values in dignn.GRID.items()} | {"seed": trial}
        best, last = run_on_graphs(graph, "dignn", drawn | changes)
        scores.append(best[-1])
        print(f"{drawn}: {best[-1]:.1f} at the best epoch, and {last:.1f} at the last", flush=True)
    return f"the trials score from {min(scores):.1f} to {max(scores):.1f}"


def on_webkb(graph: str, changes: dict[str, str]) -> str:
    data, config = as_pyg(graph), settings_of(graph, "gind", changes)
    if graph == "cornell":
        texas = as_pyg("texas")
        data.x, data.y = texas.x, texas.y
    store = as_undirected(open_graph(data, cache_root()), cache_root())
    ours, theirs = gind.on_nodes(ensure_partition(store, 1, cache_root()), config).mean(0)
    return f"{ours:.1f} at our epoch, and {theirs:.1f} at the authors'"


def on_facebook(graph: str, changes: dict[str, str]) -> str:
    settings = {"model": "dignn", "preset": graph, "experiment": "tables", "threads": 1, "splits": 10} | changes
    with tempfile.TemporaryDirectory() as out:
        result = dist_dignn.train(splits.with_node_splits(as_pyg(graph)), out=out, quiet=True, **settings)
    return f"{100 * result.test:.1f} ± {100 * result.test_std:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("graph", choices=[*WEBKB, "amherst41", "cornell5", *GRAPH_SETS])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="in place of the preset's")
    on_sets = parser.add_argument_group("on a set of graphs").add_mutually_exclusive_group()
    on_sets.add_argument("--gind", action="store_true")
    on_sets.add_argument("--search", type=int, metavar="TRIALS", help="DIGNN with settings drawn from its paper's grid")
    options = parser.parse_args()
    graph, changes = options.graph, dict(pair.split("=") for pair in options.set)
    model = "gind" if options.gind or graph in WEBKB else "dignn"
    if (graph, model) not in PUBLISHED or (graph not in GRAPH_SETS and (options.gind or options.search)):
        parser.error(f"{graph} has no such experiment")
    reuse_blocks()
    torch.set_num_threads(1)
    print(hardware())
    if options.search:
        outcome = searched(graph, options.search, changes)
    elif graph in GRAPH_SETS:
        outcome = on_graphs(graph, model, changes)
    else:
        outcome = (on_webkb if graph in WEBKB else on_facebook)(graph, changes)
    print(f"{graph}, {model}: {outcome}; published {PUBLISHED[graph, model]}")


if __name__ == "__main__":
    main()
