"""A SQLite store is created in one transaction. One that exists is never replaced or migrated."""

import shlex
import sqlite3
import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path

import mlflow
from mlflow.store.db.utils import _get_latest_schema_revision, _initialize_tables
from sqlalchemy import NullPool, create_engine, make_url

from dist_dignn.errors import InputError
from dist_dignn.report.store import SQLITE

BUSY_TIMEOUT_S = 60
_latest_revision = cache(_get_latest_schema_revision)  # It loads every migration script.


def _file(uri: str) -> Path | None:
    """The file of a SQLite address. A ``file:`` name has options that only SQLite reads."""
    name = make_url(uri).database if uri.startswith(SQLITE) else None
    return Path(name) if name and not name.startswith(("file:", ":memory:")) else None


def _tables(file: Path) -> set[str]:
    if not file.exists():
        return set()
    with closing(sqlite3.connect(file, BUSY_TIMEOUT_S)) as db:
        return {name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}


def is_missing(uri: str) -> bool:
    """Whether it is the address of a SQLite store that has not been created yet."""
    file = _file(uri)
    return file is not None and not (file.exists() and file.stat().st_size)


def create_if_missing(uri: str) -> None:
    """The caller holds the store's lock.

    MLflow creates a store by dozens of migrations, and cannot go on from where one was interrupted.
    """
    file = _file(uri)
    if file is None or _tables(file):
        return
    with tempfile.TemporaryDirectory() as scratch:
        new = Path(scratch, "mlflow.db")
        _initialize_tables(create_engine(f"{SQLITE}{new}", poolclass=NullPool))
        with closing(sqlite3.connect(new)) as source, closing(sqlite3.connect(file, BUSY_TIMEOUT_S)) as target:
            source.backup(target)


def check_revision(uri: str) -> None:
    """Call this before opening a client, which would migrate an older store in place and with no backup."""
    file = _file(uri)
    if file is None or not (tables := _tables(file)) & {"alembic_version", "experiments"}:
        return
    revision = "none"
    if "alembic_version" in tables:
        with closing(sqlite3.connect(file, BUSY_TIMEOUT_S)) as db:
            (revision,) = db.execute("SELECT version_num FROM alembic_version").fetchone() or (revision,)
    if revision != (latest := _latest_revision()):
        raise InputError(
            f"The MLflow store {file} has the schema revision {revision}, but MLflow {mlflow.__version__} needs "
            f"{latest}. It was left as it is. Back it up and run `mlflow db upgrade {shlex.quote(uri)}`, or install "
            "the MLflow that wrote it, or set MLFLOW_TRACKING_URI to another store."
        )
