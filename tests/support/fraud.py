"""Accounts and transactions, of which some are fraud: half in rings, and half marked by amount and type."""

import numpy as np
import pandas as pd

TYPES = {"card": 0.55, "transfer": 0.3, "cash": 0.1, "wire": 0.05}
MARKS = {
    "large wires": ("wire", lambda rng, count: rng.lognormal(7.5, 0.6, count), 3),
    "cash below a limit": ("cash", lambda rng, count: rng.uniform(900, 999, count), 3),
    "tiny card payments": ("card", lambda rng, count: rng.uniform(0.5, 3, count), 6),
}
"""The type, the amounts, and the mean number of a marked account's own transactions."""
START = pd.Timestamp("2026-01-01")


def bank(accounts=8000, seed=0, mark="large wires", share=0.02, ring_payments=3, new=0):
    """Transactions, accounts, and each account's ring or -1. A ring's payments look like any other.

    The last ``new`` accounts were opened on the last day. No account's own columns tell anything.
    """
    rng, total = np.random.default_rng(seed), accounts + new
    activity = rng.lognormal(0, 0.7, total)
    popularity = activity * np.where(rng.random(total) < 0.01, 20, 1)
    payer, payee = (rng.choice(total, 8 * total, p=chance / chance.sum()) for chance in (activity, popularity))
    fraud = rng.permutation(total)[: round(share * total)]
    ringed, marked = np.array_split(fraud, 2)
    rings = np.full(total, -1)
    for number, members in enumerate(np.array_split(ringed, max(len(ringed) // 8, 1))):
        rings[members], own = number, np.arange(len(members)).repeat(ring_payments)
        others = (own + rng.integers(1, len(members), len(own))) % len(members)
        payer, payee = np.append(payer, members[own]), np.append(payee, members[others])
    kind, amount = rng.choice(list(TYPES), len(payer), p=list(TYPES.values())), rng.lognormal(4, 1.3, len(payer))
    own_type, own_amounts, mean = MARKS[mark]
    own = marked.repeat(1 + rng.poisson(mean - 1, len(marked)))
    payer, payee = np.append(payer, own), np.append(payee, rng.integers(total, size=len(own)))
    kind, amount = np.append(kind, [own_type] * len(own)), np.append(amount, own_amounts(rng, len(own)))

    opened = np.append(np.sort(rng.integers(300, size=accounts)), np.full(new, 300))
    day = np.maximum(opened[payer], opened[payee]) + rng.integers(3, size=len(payer))
    ids = np.array([f"a-{number}" for number in range(total)])
    transactions = {"payer": ids[payer], "payee": ids[payee], "amount": amount.round(2), "type": kind}
    transactions["date"] = START + pd.to_timedelta(day, "D")
    columns = {"account": ids, "age": rng.integers(18, 80, total), "balance": rng.lognormal(7, 2, total).round(2)}
    columns["country"], columns["opened"] = (
        rng.choice(["DE", "FR", "NL", "PL"], total),
        START + pd.to_timedelta(opened, "D"),
    )
    columns["status"] = np.where(np.isin(np.arange(total), fraud), "fraud", "ok")
    return pd.DataFrame(transactions).sample(frac=1, random_state=seed), pd.DataFrame(columns), rings
