"""The accuracy of `--task link` and `--task edge`, with no settings but the papers' uniform negatives.

python -m benchmarks.pairs DATA [small] [citeseer] [bitcoin] [transactions] [--splits N] [--set KEY=VALUE]...

DATA holds USAir_split_1.mat and the like, citeseer/ with HeaRT's files, and bitcoin_alpha.csv.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.io
from sklearn.metrics import roc_auc_score

import dist_dignn
from benchmarks.harness import as_pyg, command, hardware, print_header, print_row
from dist_dignn.api.prediction import Model
from dist_dignn.training.result import Result
from tests.support.edges import payments

Settings = dict[str, Any]
SEAL = {"USAir": 96.62, "PB": 94.72, "Yeast": 97.91, "Power": 87.61}
AS_PUBLISHED: Settings = {"task": "link", "matched_negatives": False}


def imported(folder: Path, edges: pd.DataFrame, *options: object, nodes: pd.DataFrame | None = None) -> Path:
    folder = Path(tempfile.mkdtemp(dir=folder))
    edges.to_csv(folder / "edges.csv", index=False)
    if nodes is not None:
        nodes.to_csv(folder / "nodes.csv", index=False)
        options += ("--nodes", folder / "nodes.csv")
    command("import", "--edges", folder / "edges.csv", "--out", folder / "graph", *options)
    return folder / "graph"


def trained(graph: Path, **settings: Any) -> Result:
    return dist_dignn.train(graph, out=tempfile.mkdtemp(dir=graph.parent), quiet=True, experiment="pairs", **settings)


def percent(values: list[float]) -> str:
    return f"{100 * np.mean(values):.2f} ± {100 * np.std(values):.2f}"


def as_edges(pairs: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(pairs, columns=["source", "target"])


def small(data: Path, folder: Path, splits: int, settings: Settings) -> None:
    """On a published split, only its training links are imported, and its test pairs go through `predict`."""
    print_header("graph", "published splits", "SEAL, published", "own splits", "Adamic-Adar", "own validation")
    for name, seal in SEAL.items():
        scores = []
        for number in range(1, splits + 1):
            split = scipy.io.loadmat(data / f"{name}_split_{number}.mat")
            links = np.vstack([split["train_pos"], split["test_pos"]])
            graph = imported(folder, as_edges(split["train_pos"]), nodes=pd.DataFrame({"id": np.unique(links)}))
            pairs = as_edges(np.vstack([split["test_pos"], split["test_neg"]]))
            found = dist_dignn.load(trained(graph, **AS_PUBLISHED | settings).out).predict(pairs=pairs)["score"]
            scores.append(roc_auc_score(np.arange(len(pairs)) < len(split["test_pos"]), found))
        own = trained(imported(folder, as_edges(links)), splits=splits, **AS_PUBLISHED | settings)
        tests, vals = ([getattr(run, role) for run in own.runs] for role in ("test", "val"))
        rival = f"{100 * own.scores['adamic_adar']['roc_auc']:.2f}"
        print_row([name, percent(scores), seal, percent(tests), rival, percent(vals)])


def citeseer(data: Path, folder: Path, splits: int, settings: Settings) -> None:
    """As in HeaRT, the validation and test links are scored on the graph of the training links."""

    def read(name: str) -> np.ndarray:
        return np.loadtxt(data / "citeseer" / f"{name}.txt", np.int64)

    def scores(model: Model, role: str) -> tuple[float, float]:
        hard = np.load(data / "citeseer" / f"heart_{role}_samples.npy")
        asked = [read(f"{role}_pos"), read(f"{role}_neg"), hard.reshape(-1, 2)]
        found = model.predict(past, pairs=as_edges(np.vstack(asked)))["score"].to_numpy()
        links, plain, others = np.split(found, np.cumsum([len(asked[0]), len(asked[1])]))
        others = others.reshape(len(links), -1)
        ranks = 1 + ((others > links[:, None]).sum(1) + (others >= links[:, None]).sum(1)) / 2
        return (1 / ranks).mean(), (links > np.sort(plain)[-100]).mean()

    np.save(folder / "x.npy", as_pyg("citeseer").x.numpy())
    options = "--features", folder / "x.npy"
    train, val = as_edges(read("train_pos")).assign(split="train"), as_edges(read("valid_pos")).assign(split="val")
    graph = imported(folder, pd.concat([train, val]), *options, "--edge-split", "split")
    past = imported(folder, train[["source", "target"]], *options)
    models = [dist_dignn.load(trained(graph, seed=seed, **AS_PUBLISHED | settings).out) for seed in range(splits)]
    print_header("CiteSeer", "MRR, hard negatives", "Hits@100, plain ones")
    for role in ("valid", "test"):
        print_row([role, *map(percent, zip(*(scores(model, role) for model in models), strict=True))])


def bitcoin(data: Path, folder: Path, splits: int, settings: Settings) -> None:
    ratings = pd.read_csv(data / "bitcoin_alpha.csv", names=["source", "target", "rating"])
    edges = ratings.assign(sign=np.where(ratings.pop("rating") > 0, "trust", "distrust"))
    print_header("Bitcoin Alpha", "test ROC-AUC")
    for name, options in (("directed", ["--directed"]), ("undirected", [])):
        result = trained(imported(folder, edges, "--edge-label", "sign", *options), splits=splits, **settings)
        print_row([name, percent([run.scores["model"]["roc_auc"] for run in result.runs])])


def transactions(data: Path, folder: Path, splits: int, settings: Settings) -> None:
    edges, nodes = payments(4000)
    print_header("accounts", "test accuracy", "validation")
    for name, columns in (("with the edges' columns", ["amount", "type"]), ("without", [])):
        graph = imported(folder, edges, "--directed", *(f"--edge-features={c}" for c in columns), nodes=nodes)
        result = trained(graph, splits=splits, **settings)
        print_row([name, *(percent([getattr(run, role) for run in result.runs]) for role in ("test", "val"))])


def main() -> None:
    cases = {case.__name__: case for case in (small, citeseer, bitcoin, transactions)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", default=list(cases))
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    print(hardware())
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.cases:
            cases[name](arguments.data, Path(folder), arguments.splits, dict(s.split("=") for s in arguments.set))


if __name__ == "__main__":
    main()
