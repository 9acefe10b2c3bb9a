"""Graphs whose edges carry data, or are worth predicting."""

import numpy as np
import pandas as pd


def payments(accounts=400, seed=0):
    """Edges and nodes. An account is flagged if its wires out are large and its card payments small, or the reverse.

    Either column alone says nothing, nor does who pays whom.
    """
    rng = np.random.default_rng(seed)
    flagged = rng.random(accounts) < 0.5
    payer, payee = rng.integers(accounts, size=(2, 12 * accounts))
    kind = rng.choice(["wire", "card", "cash"], len(payer))
    shift = np.select([kind == "wire", kind == "card"], [1, -1]) * np.where(flagged[payer], 1, -1)
    amount = np.exp(rng.normal(5 + shift, 0.8)).round(2)
    edges = pd.DataFrame({"source": payer, "target": payee, "amount": amount, "type": kind})
    return edges, pd.DataFrame({"id": np.arange(accounts), "label": np.where(flagged, "flagged", "clear")})


def circles(people=400, seed=0):
    """People on a ring, who know some of the twelve on either side. The rows are in random order."""
    rng = np.random.default_rng(seed)
    first, step = np.divmod(rng.permutation(12 * people)[: 5 * people], 12)
    return "p-" + pd.DataFrame({"source": first, "target": (first + step + 1) % people}).astype(str)


def purchases(users=300, items=200, seed=0):
    """Purchases and items, whose ids both count from 0. A user mostly buys the one of five genres that the id gives."""
    rng = np.random.default_rng(seed)
    user = np.arange(users).repeat(8)
    genre = np.where(rng.random(len(user)) < 0.95, user % 5, rng.integers(5, size=len(user)))
    day = pd.Timestamp("2026-01-01") + pd.to_timedelta(rng.integers(300, size=len(user)), "D")
    bought = pd.DataFrame({"user": user, "item": 5 * rng.integers(items // 5, size=len(user)) + genre, "date": day})
    genres = np.array(["jazz", "rock", "folk", "soul", "pop"])[np.arange(items) % 5]
    return bought, pd.DataFrame(
        {"item": np.arange(items), "genre": genres, "price": rng.uniform(5, 30, items).round(2)}
    )
