"""A generated shop of several tables."""

import numpy as np
import pandas as pd

START = pd.Timestamp("2025-01-01")
MONTHS = 8
KEYS = {
    "users": {"id": "user_id", "time": "signed_up"},
    "items": {"id": "item_id", "foreign_keys": {"brand": "brands"}},
    "orders": {"id": "order_id", "time": "placed", "foreign_keys": {"user_id": "users", "item_id": "items"}},
    "reviews": {"time": "posted", "foreign_keys": {"user_id": "users", "item_id": "items"}},
}
FORECAST = {"foreign_keys": {"user_id": "users"}, "time": "as_of", "label": "active"}


def day(days):
    return START + pd.to_timedelta(days, "D")


def shop(users=150, seed=0):
    """Each user orders at a rate of their own, and mostly from the brand of their ``taste``.

    ``activity`` says for each month whether a user orders in it. No column of a user tells either.
    """
    rng, items = np.random.default_rng(seed), 30
    names = np.array([f"u-{number}" for number in range(users)])
    signed_up, taste = rng.integers(60, size=users), rng.integers(3, size=users)
    rate = rng.choice([0.004, 0.1], users)

    def events(buyer):
        item = np.where(rng.random(len(buyer)) < 0.9, taste[buyer], rng.integers(3, size=len(buyer)))
        when = day(rng.uniform(signed_up[buyer], 30 * (MONTHS + 1))).round("s")
        return names[buyer], item + 3 * rng.integers(items // 3, size=len(buyer)), when

    buyer, item, placed = events(np.arange(users).repeat(rng.poisson(240 * rate)))
    orders = pd.DataFrame({"order_id": range(len(buyer)), "user_id": buyer, "item_id": item, "placed": placed})
    orders["amount"] = rng.lognormal(3, 1, len(orders)).round(2)
    reviews = pd.DataFrame(dict(zip(("user_id", "item_id", "posted"), events(np.arange(users).repeat(3)), strict=True)))
    reviews["stars"] = rng.integers(1, 6, len(reviews))
    activity = pd.DataFrame(
        [(name, day(30 * m)) for m in range(2, MONTHS + 1) for name in names], columns=["user_id", "as_of"]
    )
    ordered = set(zip(orders.user_id, day((orders.placed - START).dt.days // 30 * 30), strict=True))
    activity["active"] = [int(key in ordered) for key in zip(activity.user_id, activity.as_of, strict=True)]
    people = {"user_id": names, "signed_up": day(signed_up), "age": rng.integers(18, 80, users)}
    goods = {"item_id": range(items), "brand": [f"b{k % 3}" for k in range(items)], "price": rng.lognormal(3, 1, items)}
    return {
        "users": pd.DataFrame(people | {"country": rng.choice(["DE", "FR", "NL"], users)}),
        "items": pd.DataFrame(goods),
        "orders": orders,
        "reviews": reviews,
        "activity": activity,
        "tastes": pd.DataFrame({"user_id": names, "taste": np.array(["x", "y", "z"])[taste]}),
    }


def schema_of(tables, examples="activity", **described):
    """With the ``examples`` of that table, or with none."""
    usual = FORECAST if examples == "activity" else {"foreign_keys": {"user_id": "users"}, "label": "taste"}
    schema = {"tables": {name: keys | {"file": tables[name]} for name, keys in KEYS.items()}}
    return schema | ({"examples": usual | described | {"file": tables[examples]}} if examples else {})
