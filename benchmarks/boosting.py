"""The rival on tables of accounts: gradient boosting on sums of their transactions and on known-fraud neighbors."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score

from dist_dignn.graph.block import TEST, TRAIN, VAL

RECIPES = [
    {"max_depth": depth, "learning_rate": rate, "min_samples_leaf": leaf, "l2_regularization": 1}
    for depth, rate, leaf in ((None, 0.1, 20), (3, 0.1, 20), (3, 0.05, 5), (2, 0.2, 10))
]


def sums(transactions: pd.DataFrame, accounts: pd.DataFrame) -> pd.DataFrame:
    """In each direction, over all transactions and over those of each type."""
    parts, figures = [accounts.set_index("account")[["age", "balance"]]], ["count", "sum", "mean", "max", "min"]
    for end in ("payer", "payee"):
        parts.append(transactions.groupby(end).amount.agg(figures))
        parts.append(transactions.groupby([end, "type"]).amount.agg(figures).unstack())
    return pd.concat(parts, axis=1, ignore_index=True).reindex(accounts.account).fillna(0)


def boosted(transactions: pd.DataFrame, accounts: pd.DataFrame, roles: np.ndarray) -> tuple[float, float]:
    """The validation and the test PR-AUC of the recipe that is best on validation."""
    fraud = (accounts.status == "fraud").to_numpy()
    pairs = transactions[["payer", "payee"]].query("payer != payee").to_numpy()
    pairs, columns = pd.DataFrame(np.vstack([pairs, pairs[:, ::-1]])), [sums(transactions, accounts)]
    for some in (pairs, pairs.drop_duplicates()):
        known = some[1].isin(accounts.account[fraud & (roles == TRAIN)]).groupby(some[0]).agg(["sum", "mean"])
        columns.append(known.reindex(accounts.account).fillna(0))
    x = np.hstack(columns)
    models = (HistGradientBoostingClassifier(max_iter=200, early_stopping=False, **recipe) for recipe in RECIPES)
    found = (model.fit(x[roles == TRAIN], fraud[roles == TRAIN]).predict_proba(x)[:, 1] for model in models)
    scores = [[average_precision_score(fraud[roles == r], p[roles == r]) for r in (VAL, TEST)] for p in found]
    return tuple(max(scores, key=lambda both: both[0]))
