"""A SQLite store is made whole beside its place, and then moved there.

MLflow creates one by dozens of migrations, and cannot go on from where one was interrupted.
"""

import logging
import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from mlflow.store.db.utils import _get_latest_schema_revision, _initialize_tables
from sqlalchemy import NullPool, create_engine

from dist_dignn.tracking.store import SQLITE

log = logging.getLogger(__name__)
VERSIONS = "alembic_version"
Schema = dict[str, list[str]]


def _schema(file: Path) -> Schema:
    """Each table's columns."""
    with closing(sqlite3.connect(file, timeout=60)) as db:
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return {
            name: [row[0] for row in db.execute("SELECT name FROM pragma_table_info(?)", [name])] for name in tables
        }


def _first(file: Path, schema: Schema, table: str) -> object:
    """The first value of one of MLflow's own tables."""
    with closing(sqlite3.connect(file, timeout=60)) as db:
        return ((table in schema and db.execute(f"SELECT * FROM {table} LIMIT 1").fetchone()) or [None])[0]


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def prepare(file: Path, *, own: bool) -> None:
    """Create or mend it; the caller holds its lock. Unless it is our ``own``, one with runs is left as it is."""
    old = _schema(file) if file.exists() else {}
    if old and _first(file, old, VERSIONS) == _get_latest_schema_revision():
        return
    has_runs = bool(old and _first(file, old, "runs"))
    if old and not own and (has_runs or "runs" not in old):
        return
    new = file.with_name(f".{file.name}.new")
    for left in new.parent.glob(f"{new.name}*"):
        left.unlink()
    _initialize_tables(create_engine(f"{SQLITE}{new}", poolclass=NullPool))
    if has_runs and not _copied(file, old, new):
        return new.unlink()
    if old:
        os.link(file, kept := file.with_name(f"{file.name}.{time.time_ns()}.old"))
        log.warning(
            "The MLflow store was incomplete or outdated. It is rebuilt with its runs; the old one is %s.", kept
        )
    os.replace(new, file)


def _copied(file: Path, old: Schema, new: Path) -> bool:
    """Not if it has a column that would be lost, as the store of a later MLflow may."""
    schema, kept = (
        _schema(new),
        {name: columns for name, columns in old.items() if not name.startswith(("sqlite_", "_alembic"))},
    )
    if any(set(columns) - set(schema.get(name, ())) for name, columns in kept.items()):
        return False
    with closing(sqlite3.connect(new)) as db, db:
        db.execute("ATTACH ? AS old", [str(file)])
        for name in kept.keys() - {VERSIONS}:
            table, columns = _quoted(name), ", ".join(map(_quoted, kept[name]))
            db.execute(f"INSERT OR REPLACE INTO {table} ({columns}) SELECT {columns} FROM old.{table}")
    return True
