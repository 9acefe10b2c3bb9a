"""Why some published cells are not reached: each is run again under the conditions that its authors had.

python -m benchmarks.causes cornell      GIND on Cornell's edges and splits, with Texas's features and labels
python -m benchmarks.causes amherst41    DIGNN on the splits that its authors' program draws; also cornell5
python -m benchmarks.causes mutag        DIGNN trained and scored as its authors' program does; also ptc_mr, proteins
python -m benchmarks.causes mutag --gind GIND likewise, on any set of graphs
"""

import argparse
import tempfile

import numpy as np
import torch

import dist_dignn
from benchmarks.authors_protocol import test_selected
from benchmarks.harness import as_pyg, hardware
from benchmarks.nine_folds import best_of_mean
from benchmarks.published import GRAPH_SETS, PUBLISHED
from benchmarks.tables import budget
from dist_dignn.allocation import reuse_blocks

AUTHORS_SEED = 42


def with_authors_splits(data):
    """Ten permutations of the labelled nodes by NumPy's legacy generator, each cut 50/25/25."""
    labelled, generator = np.flatnonzero(data.y >= 0), np.random.RandomState(AUTHORS_SEED)
    half, quarter = len(labelled) // 2, len(labelled) // 4
    masks = torch.zeros(3, len(data.y), 10, dtype=torch.bool)
    for split in range(10):
        for mask, nodes in zip(masks, np.split(generator.permutation(labelled), [half, half + quarter]), strict=True):
            mask[nodes, split] = True
    data.train_mask, data.val_mask, data.test_mask = masks
    return data


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("graph", choices=["cornell", "amherst41", "cornell5", *GRAPH_SETS])
    parser.add_argument("--gind", action="store_true", help="on a set of graphs")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="in place of the preset's")
    options = parser.parse_args()
    graph, changes = options.graph, dict(pair.split("=") for pair in options.set)
    reuse_blocks()
    print(hardware())
    if graph in GRAPH_SETS:
        torch.set_num_threads(1)
        return (best_of_mean if options.gind else test_selected)(graph, changes)
    data, model = as_pyg(graph), "gind" if graph == "cornell" else "dignn"
    if graph == "cornell":
        texas = as_pyg("texas")
        data.x, data.y = texas.x, texas.y
    else:
        data = with_authors_splits(data)
    with tempfile.TemporaryDirectory() as out:
        settings = {
            "model": model,
            "preset": graph,
            "experiment": "tables",
            "threads": 1,
            **budget(graph, model),
            **changes,
        }
        result = dist_dignn.train(data, out=out, quiet=True, **settings)
    print(f"{graph}, {model}: {100 * result.test:.1f} ± {100 * result.test_std:.1f}", end="; ")
    print(f"published {PUBLISHED[graph, model]}")


if __name__ == "__main__":
    main()
