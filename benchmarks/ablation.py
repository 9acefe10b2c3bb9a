"""What each part contributes: a graph's shipped settings, and one change to them at a time.

python -m benchmarks.ablation DIR [GRAPH...] [--show]

Each row is a run in DIR, so the same command goes on where it was stopped.
"""

import argparse
import json
from pathlib import Path

import dist_dignn
from benchmarks.harness import hardware, print_header, print_row

CHANGES = {
    "none": {},
    "no implicit layer": {"mu": 1e6},
    "the paper's μ": {"mu": 2.1},
    "no table": {"encoder": "neighbors"},
    "no label inputs": {"label_inputs": 0},
    "no linear path": {"linear_path": 0},
    "no contrast": {"head": "linear"},
    "sampled, 1,024 a batch": {"batch_size": 1024, "patience": 5},
}
FACEBOOK = ["no table", "no label inputs", "no linear path"]
GRAPHS = {
    "amherst41": ({"splits": 10}, FACEBOOK),
    "cornell5": ({"splits": 3}, [*FACEBOOK, "sampled, 1,024 a batch"]),
    "squirrel": ({"splits": 3, "model": "dignn-rw"}, ["no contrast"]),
    "citeseer": ({"splits": 10}, ["no linear path"]),
    "cora": ({"splits": 10}, ["the paper's μ"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("graphs", nargs="*", default=list(GRAPHS), metavar="GRAPH")
    parser.add_argument("--show", action="store_true", help="only print what DIR has")
    options = parser.parse_args()
    print(hardware())
    print_header("graph, splits", "change", "validation", "test", "test, against no change")
    for graph in options.graphs:
        (base, changes), unchanged = GRAPHS[graph], None
        for number, change in enumerate(["none", "no implicit layer", *changes]):
            folder = options.folder / f"{graph}-{number}"
            if not options.show:
                shared = {"resume": True, "quiet": True, "threads": 1, "experiment": "ablation"}
                dist_dignn.train(graph, out=folder, **shared, **base, **CHANGES[change])
            if not (folder / "result.json").exists():
                break
            result = json.loads((folder / "result.json").read_text())
            val, test, spread = (100 * result[key] for key in ("val", "test", "test_std"))
            unchanged = test if unchanged is None else unchanged
            gap = f"{test - unchanged:+.1f}".replace("-", "−") if number else ""
            name = "" if number else f"{graph}, {base['splits']}"
            print_row([name, change, f"{val:.1f}", f"{test:.1f} ± {spread:.1f}", gap])


if __name__ == "__main__":
    main()
