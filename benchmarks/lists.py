"""Recommenders with no settings: Recall@20 and NDCG@20 beside simple rivals.

python -m benchmarks.lists DIR DATA [gowalla] [ml100k]

DATA holds gowalla/{train,test}.csv.gz and ml100k/ratings.csv.gz. The row of `predict` is computed here, from
the lists for a graph that is imported from the training edges alone. What DIR holds already is not made again.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import command, hardware, print_header, print_row

K = 20
METRICS = f"recall_at_{K}", f"ndcg_at_{K}"
MONTH = 30 * 86400
ENDS = ["source", "target"]


def list_scores(listed: pd.DataFrame, relevant: pd.DataFrame) -> list[float]:
    """Means over the sources of ``relevant``."""
    counts = relevant.groupby("source").size()
    hits = listed.merge(relevant[ENDS], on=ENDS)
    found = hits.groupby("source").size().reindex(counts.index, fill_value=0)
    gains = (1 / np.log2(1 + hits["rank"])).groupby(hits.source).sum().reindex(counts.index, fill_value=0)
    ideal = np.cumsum(1 / np.log2(2 + np.arange(K)))[counts.clip(upper=K) - 1]
    return [(found / counts).mean(), (gains / ideal).mean()]


def most_popular(counted: pd.DataFrame, training: pd.DataFrame, sources: np.ndarray) -> pd.DataFrame:
    """For each source, the targets that it lacks and that are commonest in ``counted``."""
    every = pd.merge(pd.Series(sources, name="source"), counted.target.value_counts().reset_index(), how="cross")
    lacking = every.merge(training[ENDS], on=ENDS, how="left", indicator=True).query("_merge == 'left_only'")
    return lacking.assign(rank=lacking.groupby("source").cumcount() + 1).query("rank <= @K")


def made(out: Path, *words: object) -> Path:
    """Run the command that writes ``out``, unless it has."""
    if not (out / "result.json" if words[0] == "train" else out).exists():
        cost = command(*words, "--out", out, *["--resume"] * (words[0] == "train"))
        print(f"{words[0]}: {cost.seconds:.0f} s, {cost.mib / 2**10:.1f} GiB")
    return out


def imported(folder: Path, edges: pd.DataFrame, *options: object) -> Path:
    table = folder.with_suffix(".parquet")
    edges.to_parquet(table, index=False)
    return made(folder, "import", "--edges", table, "--bipartite", *options)


def listed_by(run: Path, graph: Path) -> pd.DataFrame:
    return pd.read_parquet(made(run.parent / "top.parquet", "predict", run, "--graph", graph, "--top-k", K))


def show(name: str, run: Path, more: dict[str, list[float]]) -> None:
    scores = json.loads((run / "result.json").read_text())["scores"]
    printed = {method: [own[metric] for metric in METRICS] for method, own in scores.items() if METRICS[0] in own}
    print_header(name, *METRICS)
    for method, own in (printed | more).items():
        print_row([method, *(f"{score:.4f}" for score in own)])


def gowalla(folder: Path, data: Path) -> None:
    """The published split has no validation edges, so the last epoch is kept."""
    training, test = (pd.read_csv(data / f"{name}.csv.gz", header=0, names=ENDS) for name in ("train", "test"))
    edges = pd.concat([training.assign(split="train"), test.assign(split="test")])
    run = made(folder / "run", "train", imported(folder / "whole", edges, "--edge-split", "split"), "--task", "link")
    listed = listed_by(run, imported(folder / "past", training))
    show("Gowalla", run, {"`predict`": list_scores(listed, test)})


def ml100k(folder: Path, data: Path) -> None:
    """`train` cuts the ratings by time. The users' ids come as a node table, so that the new ones get lists too."""
    edges = pd.read_csv(data / "ratings.csv.gz", header=0, names=[*ENDS, "rating", "time"]).drop(columns="rating")
    run = made(folder / "run", "train", imported(folder / "whole", edges, "--time", "time"), "--task", "link")
    held_out = pd.read_parquet(run / "model/predictions.parquet").query("label == 1")
    edges = edges.merge(held_out[[*ENDS, "split"]], on=ENDS, how="left")
    training = edges[edges.split.isna()].drop(columns="split")
    test = edges.query("split == 'test'")
    edges.source.drop_duplicates().to_frame("id").to_parquet(users := folder / "users.parquet", index=False)
    past = imported(folder / "past", training, "--time", "time", "--nodes", users, "--node-side", "source")
    last_month = most_popular(training[training.time > training.time.max() - MONTH], training, test.source.unique())
    more = {"the last 30 days": list_scores(last_month, test), "`predict`": list_scores(listed_by(run, past), test)}
    show("MovieLens 100k", run, more)


GRAPHS = {"gowalla": gowalla, "ml100k": ml100k}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("graphs", nargs="*", default=list(GRAPHS), metavar="GRAPH")
    options = parser.parse_args()
    print(hardware())
    for name in options.graphs:
        (options.folder / name).mkdir(parents=True, exist_ok=True)
        GRAPHS[name](options.folder / name, options.data / name)


if __name__ == "__main__":
    main()
