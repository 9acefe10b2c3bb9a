"""Train with the defaults on 85% of a graph's nodes, and predict the others on the whole graph.

python -m benchmarks.next_graph FOLDER [GRAPH ...] [--draws 3]

FOLDER holds pyg/amherst41, other/cities/pasadena.npz and other/twitch/DE.
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse

import dist_dignn
from benchmarks.harness import command, hardware, print_header, print_row

NEW_SHARE = 0.15


class Tables(NamedTuple):
    """A node's id is its row in ``nodes``, whose column ``label`` is predicted."""

    nodes: pd.DataFrame
    edges: np.ndarray


def amherst41(folder: Path) -> Tables:
    content = scipy.io.loadmat(folder / "pyg/amherst41/raw/data.mat")
    profile = content["local_info"]
    nodes = pd.DataFrame({f"c{k}": [f"v{value}" for value in profile[:, k]] for k in (0, 2, 3, 4, 5, 6)})
    nodes["label"] = pd.Series(profile[:, 1]).map({1: "a", 2: "b"})
    return Tables(nodes, np.stack(scipy.sparse.triu(content["A"]).nonzero(), 1))


def pasadena(folder: Path) -> Tables:
    content = np.load(folder / "other/cities/pasadena.npz")
    nodes = pd.DataFrame(content["node_features"]).add_prefix("f")
    nodes["label"] = [f"c{label}" for label in content["node_labels"]]
    return Tables(nodes, content["edges"])


def twitch(folder: Path) -> Tables:
    files = folder / "other/twitch/DE"
    streamers = pd.read_csv(files / "musae_DE_target.csv").set_index("new_id").sort_index()
    games = json.loads((files / "musae_DE_features.json").read_text())
    nodes = streamers[["days", "views", "partner"]].reset_index(drop=True)
    nodes["games"] = [[f"g{game}" for game in games[str(node)]] for node in nodes.index]
    nodes["label"] = streamers["mature"].map({True: "mature", False: "other"})
    return Tables(nodes, pd.read_csv(files / "musae_DE_edges.csv").to_numpy())


GRAPHS = {"amherst41": amherst41, "pasadena": pasadena, "twitch": twitch}


def import_part(tables: Tables, kept: np.ndarray, hidden: np.ndarray, out: Path) -> Path:
    """The subgraph of the ``kept`` nodes, without the labels of the ``hidden`` ones."""
    nodes = tables.nodes.assign(label=tables.nodes["label"].mask(hidden))[kept]
    edges = pd.DataFrame(tables.edges[kept[tables.edges].all(1)], columns=["source", "target"])
    nodes.rename_axis("id").reset_index().to_parquet(out.with_suffix(".nodes.parquet"))
    edges.to_parquet(out.with_suffix(".edges.parquet"))
    files = "--nodes", out.with_suffix(".nodes.parquet"), "--edges", out.with_suffix(".edges.parquet")
    command("import", *files, "--label", "label", "--out", out)
    return out


def one_draw(tables: Tables, draw: int, scratch: Path) -> list[float]:
    """The printed test accuracy, and the new nodes' accuracy and mean confidence."""
    new = np.random.default_rng(draw).random(len(tables.nodes)) < NEW_SHARE
    this_month = import_part(tables, ~new, new, scratch / "this")
    next_month = import_part(tables, np.ones_like(new), new, scratch / "next")
    result = dist_dignn.train(this_month, out=scratch / "run", threads=1, experiment="benchmarks", quiet=True)
    predicted = dist_dignn.load(scratch / "run").predict(next_month, threads=1).to_pandas()
    predicted = predicted[new & tables.nodes["label"].notna()]
    right = predicted["prediction"] == tables.nodes["label"][predicted.index]
    confidence = predicted.filter(like="probability").max(axis=1)
    return [result.test, right.mean(), confidence.mean()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("graphs", nargs="*", default=list(GRAPHS))
    parser.add_argument("--draws", type=int, default=3)
    options = parser.parse_args()
    print(hardware())
    print_header("graph", "draw", "printed test accuracy", "new nodes' accuracy", "their mean confidence")
    for name in options.graphs:
        tables = GRAPHS[name](options.folder)
        rows = []
        for draw in range(options.draws):
            with tempfile.TemporaryDirectory(prefix="dist-dignn-") as scratch:
                rows.append(one_draw(tables, draw, Path(scratch)))
            print_row([name, draw, *(f"{100 * score:.1f}" for score in rows[-1])])
        print_row([name, "mean", *(f"{100 * score:.1f}" for score in np.mean(rows, 0))])


if __name__ == "__main__":
    main()
