"""Typed graphs, forecasts and text, with no settings.

python -m benchmarks.typed DIR DATA [CASE ...] [--seeds 3] [--threads N]

DATA holds typed/, relational/ and tabular/facebook_pages. The graphs and the runs are kept in DIR, and reused.
"""

import argparse
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import dist_dignn
from benchmarks import typed_data
from benchmarks.harness import command, hardware, print_header, print_row

DIFFUSION_OFF = "--set", "ranges=0"


def from_schema(schema: Callable[..., typed_data.Schema], *arguments: object) -> Callable[[Path, Path], object]:
    return lambda data, out: dist_dignn.import_graph(schema=schema(data, *arguments), out=out, quiet=True)


def pages(columns: list[str], data: Path, out: Path) -> None:
    folder = data / "tabular/facebook_pages"
    nodes = pd.read_csv(folder / "nodes.csv.gz")[["id", "page_type", *columns]]
    dist_dignn.import_graph(folder / "edges.csv.gz", nodes, label="page_type", out=out, quiet=True)


CASES = {
    "dblp": (from_schema(typed_data.dblp), ()),
    "dblp-off": (from_schema(typed_data.dblp), DIFFUSION_OFF),
    "imdb": (from_schema(typed_data.imdb), ()),
    "imdb-off": (from_schema(typed_data.imdb), DIFFUSION_OFF),
    "aifb": (from_schema(typed_data.aifb), ()),
    **{task: (from_schema(typed_data.travel, task), ()) for task in typed_data.TRAVEL_TASKS},
    **{
        f"{task}-{protocol}": (from_schema(typed_data.formula_1, task, protocol == "frozen"), ())
        for task in typed_data.F1_TASKS
        for protocol in ("frozen", "rolling")
    },
    "pages-text": (partial(pages, ["page_name"]), ()),
    "pages-none": (partial(pages, []), ()),
}


def measured(graph: Path, run: Path, *options: object) -> dict:
    """The run's result, with what its command took."""
    if not (file := run.with_suffix(".json")).exists():
        cost = command("train", graph, "--out", run, "--resume", "--experiment", "benchmarks", *options)
        file.write_text(json.dumps(json.loads((run / "result.json").read_text()) | vars(cost)))
    return json.loads(file.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("cases", nargs="*", default=list(CASES), metavar="CASE")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    print(hardware())
    print_header("case", "metric", "val", "test", "test, of each scorer alone", "longest run", "most memory")
    for name in options.cases:
        make, settings = CASES[name]
        if not (graph := options.folder / name).exists():
            make(options.data, graph)
        runs = [
            measured(graph, graph.with_name(f"{name}-{seed}"), "--seed", seed, "--threads", options.threads, *settings)
            for seed in range(options.seeds)
        ]
        val, test = (100 * np.array([run[split] for run in runs]) for split in ("val", "test"))
        scorers = pd.DataFrame([{key: own["test"] for key, own in run["scorers"].items()} for run in runs]).mean()
        alone = ", ".join(f"{key} {100 * score:.1f}" for key, score in scorers.items())
        cost = f"{max(run['seconds'] for run in runs):.0f} s", f"{max(run['mib'] for run in runs) / 2**10:.1f} GiB"
        print_row([name, runs[0]["metric"], f"{val.mean():.1f}", f"{test.mean():.2f} ± {test.std():.2f}", alone, *cost])


if __name__ == "__main__":
    main()
