"""The papers' tables, cell by cell. Each cell is a run in DIR, so the same command goes on where it was stopped.

python -m benchmarks.tables DIR                  every cell but Penn94's and PPI's, within the budgets below
python -m benchmarks.tables DIR cora:gind mutag  some cells, graphs or models
python -m benchmarks.tables DIR --full           ten splits of each, for as long as its preset says
python -m benchmarks.tables DIR --show           only print what DIR has
"""

import argparse
import json
import statistics
from pathlib import Path
from typing import Any

import dist_dignn
from benchmarks.harness import hardware, print_header, print_row
from benchmarks.published import FACEBOOK, GRAPH_SETS, PUBLISHED, WEBKB
from dist_dignn.allocation import reuse_blocks

SMALL_SETS = ("mutag", "ptc_mr")
THREE_SPLITS = {
    ("squirrel", "gind"),
    ("pubmed", "gind"),
    ("cornell5", "gind"),
    ("cornell5", "gcn"),
    ("cornell5", "linkx"),
    ("nci1", "gind"),
    ("nci1", "dignn"),
    ("nci1", "dignn-rw"),
}


def budget(graph: str, model: str) -> dict[str, Any]:
    """What two cores allow: fewer splits or less patience than the preset's."""
    settings: dict[str, Any] = {"splits": 3 if (graph, model) in THREE_SPLITS else 10}
    if model == "dignn-deep" or graph in FACEBOOK:
        return settings
    if graph in SMALL_SETS:
        return settings | ({"patience": 300} if model == "gind" else {})
    if graph in GRAPH_SETS:
        slow = (graph, model) == ("nci1", "gind")
        patience = 50 if (graph, model) == ("proteins", "gind") else 100
        return settings | {"patience": patience} | ({"eval_every": 4} if slow else {})
    if model.startswith("dignn"):  # The other presets stop early themselves.
        patience = 100 if graph == "pubmed" else 200 if (graph, model) == ("cora", "dignn-rw") else None
        return settings | ({"patience": patience} if patience else {})
    return settings | {"patience": 200 if graph in WEBKB else 25}


def show(folder: Path, graph: str, model: str) -> None:
    result = json.loads((folder / "result.json").read_text())
    epochs = round(statistics.mean(len(run["loss"]) for run in result["runs"]))
    measured = f"{100 * result['test']:.1f}" + (f" ± {100 * result['test_std']:.1f}" if len(result["runs"]) > 1 else "")
    compared, theirs = result["test"], ""
    if model != "dignn-deep" and (selected := result.get("test_selected")):
        compared = selected["each_fold" if model.startswith("dignn") else "fold_mean"]
        theirs = f"{100 * compared:.1f}"
    gap = f"{100 * compared - PUBLISHED[graph, model]:+.1f}".replace("-", "−")
    print_row([graph, f"`{model}`", measured, theirs, PUBLISHED[graph, model], gap, len(result["runs"]), epochs])


def is_named(cell: tuple[str, str], names: list[str]) -> bool:
    """The two largest graphs run only if they are named themselves."""
    graph, model = cell
    return (
        graph in names or f"{graph}:{model}" in names or (graph not in ("penn94", "ppi") and model in (names or cell))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("cells", nargs="*", metavar="GRAPH:MODEL")
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--show", action="store_true")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    order = list(dict.fromkeys(graph for graph, _ in PUBLISHED))
    cells = [cell for cell in sorted(PUBLISHED, key=lambda cell: order.index(cell[0])) if is_named(cell, options.cells)]
    if not cells:
        parser.error(f"no published cell is named {' or '.join(options.cells)}")
    reuse_blocks()  # As the command line does.
    print(hardware())
    print_header("graph", "model", "measured", "test-selected", "published", "difference", "splits", "epochs")
    for graph, model in cells:
        folder = options.folder / f"{graph}-{model}{'-full' * options.full}"
        if not options.show:
            full = {"splits": {"penn94": 5, "ppi": 1}.get(graph, 10)}
            settings = {**(full if options.full else budget(graph, model)), "threads": options.threads}
            dist_dignn.train(graph, model=model, out=folder, resume=True, experiment="tables", quiet=True, **settings)
        if (folder / "result.json").exists():
            show(folder, graph, model)


if __name__ == "__main__":
    main()
