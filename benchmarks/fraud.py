"""From generated transactions to decisions, with no settings, beside gradient boosting.

python -m benchmarks.fraud [--splits N]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import average_precision_score

import dist_dignn
from benchmarks.boosting import boosted
from benchmarks.harness import hardware, print_header, print_row
from dist_dignn.graph.block import TRAIN
from tests.support.fraud import bank
from tests.support.tables import importer

BANKS = {"large wires": 3, "cash below a limit": 2, "tiny card payments": 12}
"""What marks half of the fraud, and how many payments each member of a ring makes within it."""
OPTIONS = {"id": "account", "label": "status", "directed": True, "edge_features": ["amount", "type"]}
ACCOUNTS, NEW, EXPLAINED = 8000, 2000, 20


def among(transactions: pd.DataFrame, accounts: pd.Series) -> pd.DataFrame:
    return transactions[transactions[["payer", "payee"]].astype(object).isin(set(accounts)).all(axis=1)]


def generated(mark: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The transactions and the accounts, with those of the next day."""
    return bank(ACCOUNTS, 10 + list(BANKS).index(mark), mark, ring_payments=BANKS[mark], new=NEW)[:2]


def measure(folder: Path, mark: str, splits: int) -> list[str]:
    every, later = generated(mark)
    imported, accounts, random = importer(folder), later[:ACCOUNTS], np.random.default_rng(0)
    transactions, fraud = among(every, accounts.account), (later.status == "fraud").to_numpy()
    graph = imported(transactions, accounts, **OPTIONS)
    result = dist_dignn.train(graph.path, out=folder / "run", splits=splits, quiet=True, threads=1, experiment="fraud")
    rival = np.mean([boosted(transactions, accounts, graph.block.roles[:, split])[1] for split in range(splits)])

    model = dist_dignn.load(result.out)
    tested = model.predict(precision=0.8).to_pandas().assign(fraud=fraud[:ACCOUNTS]).query("split == 'test'")
    tomorrow = imported(every, later.assign(status=later.status.where(later.index < ACCOUNTS)), **OPTIONS)
    new = model.predict(tomorrow.path, precision=0.8, unlabelled=True).to_pandas()

    known = accounts.assign(status=accounts.status.where(graph.block.roles[:, 0] == TRAIN))

    def without(node: str, others: list[str]) -> float:
        rest = imported(among(transactions, accounts.account[~accounts.account.isin(others)]), known, **OPTIONS)
        return model.predict(rest.path, threads=1).to_pandas().set_index("id").probability_fraud[node]

    wins = []
    for node in tested.id[tested.flagged][:EXPLAINED]:
        causes = model.explain(node).to_pandas().query("kind in ('neighbor', 'far node')").id[:5].tolist()
        neighbors = np.setdiff1d(transactions.query("payer == @node or payee == @node")[["payer", "payee"]], [node])
        if len(neighbors) > 5:  # Else the random five would be all of them.
            wins.append(without(node, causes) < without(node, random.permutation(neighbors)[:5].tolist()))
    figures = [
        result.test,
        rival,
        tested.fraud[tested.flagged].mean(),
        tested.probability_fraud.mean() / tested.fraud.mean(),
    ]
    figures += [average_precision_score(fraud[ACCOUNTS:], new.probability_fraud), fraud[ACCOUNTS:][new.flagged].mean()]
    return [mark, *(f"{figure:.3f}" for figure in figures), f"{sum(wins)} of {len(wins)}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=5)
    splits = parser.parse_args().splits
    torch.set_num_threads(1)
    print(hardware())
    columns = "precision at 0.8", "mean probability / rate", "PR-AUC, new accounts", "their precision", "causes win"
    print_header("marked by", "PR-AUC", "boosting", *columns)
    for mark in BANKS:
        with tempfile.TemporaryDirectory() as folder:
            print_row(measure(Path(folder), mark, splits))


if __name__ == "__main__":
    main()
