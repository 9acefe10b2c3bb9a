"""A SQLite store that exists is never replaced or migrated."""

import shutil
import sqlite3
from contextlib import closing

import pytest

import dist_dignn
from dist_dignn.errors import InputError
from dist_dignn.report.experiment import Experiment
from dist_dignn.report.store import SQLITE
from dist_dignn.report.ui import serve

CHANGES = {
    "older": "UPDATE alembic_version SET version_num = '451aebb31d03'; DROP TABLE registered_model_aliases",
    "newer": "UPDATE alembic_version SET version_num = 'ffffffffffff'",
    "unversioned": "DROP TABLE alembic_version",
}
OPENERS = {
    "train": lambda: Experiment("kept"),
    "load": lambda: dist_dignn.load("models:/kept/1"),
    "ui": lambda: serve(0),
}


@pytest.fixture(scope="module")
def store_without_runs(tmp_path_factory):
    """It is made through a link to a file that does not exist yet."""
    folder = tmp_path_factory.mktemp("store")
    (folder / "link.db").symlink_to("real.db")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"{SQLITE}{folder}/link.db")
        Experiment("kept").client.create_registered_model("kept")
    return folder / "real.db"


def test_a_new_store_is_written_through_a_link(store_without_runs):
    assert store_without_runs.with_name("link.db").is_symlink()
    with closing(sqlite3.connect(store_without_runs)) as db:
        assert db.execute("SELECT name FROM registered_models").fetchall() == [("kept",)]


@pytest.mark.parametrize("opener", OPENERS)
@pytest.mark.parametrize("options", [None, "", "?timeout=5"], ids=["default", "given", "with options"])
@pytest.mark.parametrize("change", CHANGES)
def test_another_revision_is_refused_and_untouched(change, options, opener, store_without_runs, tmp_path, monkeypatch):
    file = shutil.copy(store_without_runs, tmp_path / "mlflow.db")
    with closing(sqlite3.connect(file)) as db:
        db.executescript(CHANGES[change])
    before = file.read_bytes()
    monkeypatch.setenv("DIST_DIGNN_HOME", str(tmp_path))
    monkeypatch.setattr("dist_dignn.report.ui.home", lambda: pytest.fail("The server would start."))
    if options is not None:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"{SQLITE}{file}{options}")
    with pytest.raises(InputError, match=r"mlflow db upgrade '?sqlite:///"):
        OPENERS[opener]()
    assert file.read_bytes() == before


def test_loading_a_model_creates_no_store(tmp_path, monkeypatch):
    monkeypatch.setenv("DIST_DIGNN_HOME", str(tmp_path))
    with pytest.raises(InputError, match=r"mlflow\.db does not exist"):
        dist_dignn.load("models:/kept/1")
    assert not (tmp_path / "mlflow.db").exists()
