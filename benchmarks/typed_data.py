"""The schemas of the typed and relational data sets, whose files lie below one folder."""

from pathlib import Path
from typing import Any

import pandas as pd

FROZEN_AT = "2010-01-01"
F1_TASKS = {"driver-dnf": "did_not_finish", "driver-top3": "qualifying"}
TRAVEL_TASKS = {"user-engagement": "contribution", "user-badge": "WillGetBadge"}
Schema = dict[str, Any]


def _links(folder: Path, first: str, others: list[str]) -> Schema:
    return {
        f"{first}_{other}": {"file": folder / f"{first}_{other}.csv.gz", "foreign_keys": {first: first, other: other}}
        for other in others
    }


def dblp(root: Path) -> Schema:
    folder = root / "typed/dblp"
    tables = {
        "author": {"file": folder / "author.csv.gz", "id": "id", "features": folder / "author_features.npz"},
        "paper": {"features": folder / "paper_features.npz"},
        "term": {"features": folder / "term_features_dense.npz"},
    }
    examples = {"file": folder / "author.csv.gz", "foreign_keys": {"id": "author"}, "label": "label", "split": "split"}
    return {"tables": tables | _links(folder, "paper", ["author", "term", "venue"]), "examples": examples}


def imdb(root: Path) -> Schema:
    folder = root / "typed/imdb"
    movies = folder / "movie.csv.gz"
    genres = [name for name in pd.read_csv(movies, nrows=0) if name.startswith("is_")]
    tables = {"movie": {"file": movies, "id": "id"}} | _links(folder, "movie", ["actor", "director", "keyword"])
    examples = {"file": movies, "foreign_keys": {"id": "movie"}, "label": genres, "split": "split"}
    return {"tables": tables, "examples": examples}


def aifb(root: Path) -> Schema:
    nodes = root / "typed/aifb/nodes.csv.gz"
    edges = {"file": nodes.with_name("edges.csv.gz"), "foreign_keys": {"src": "nodes", "dst": "nodes"}}
    tables = {"nodes": {"file": nodes, "id": "id", "exclude": "term"}, "edges": edges | {"relation": "relation"}}
    examples = {"file": nodes, "foreign_keys": {"id": "nodes"}, "label": "label", "split": "split"}
    return {"tables": tables, "examples": examples}


def formula_1(root: Path, task: str, frozen: bool) -> Schema:
    """Under the ``frozen`` protocol, which is RelBench's, no example sees a row from after 2010."""
    folder = root / "relational/f1"
    keys = {"raceId": "races", "driverId": "drivers", "constructorId": "constructors", "circuitId": "circuits"}
    tables = {}
    for file in sorted(folder.glob("*.csv.gz")):
        rows = pd.read_csv(file)
        own = rows.columns[0]
        table = {"id": own, "foreign_keys": {key: keys[key] for key in rows if key in keys and key != own}}
        if "date" in rows:
            rows = rows[rows.date <= FROZEN_AT] if frozen else rows
            table["time"] = "date"
        tables[file.name.partition(".")[0]] = table | {"file": rows}
    examples = {"file": folder / f"tasks/{task}.csv.gz", "foreign_keys": {"driverId": "drivers"}, "time": "date"}
    return {"tables": tables, "examples": examples | {"label": F1_TASKS[task], "split": "split"}}


def travel(root: Path, task: str) -> Schema:
    folder = root / "relational/travel"
    keys = dict.fromkeys(["UserId", "OwnerUserId"], "users")
    keys |= dict.fromkeys(["PostId", "ParentId", "RelatedPostId"], "posts")
    tables = {}
    for file in sorted(folder.glob("*.csv.gz")):
        header = pd.read_csv(file, nrows=0).columns
        table = {"file": file, "id": "Id", "time": "Date" if "Date" in header else "CreationDate"}
        tables[file.name.partition(".")[0]] = table | {
            "foreign_keys": {key: keys[key] for key in header if key in keys}
        }
    examples = {"file": folder / f"tasks/{task}.csv.gz", "foreign_keys": {"UserId": "users"}, "time": "timestamp"}
    return {"tables": tables, "examples": examples | {"label": TRAVEL_TASKS[task], "split": "split"}}
