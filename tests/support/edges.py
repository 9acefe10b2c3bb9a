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
