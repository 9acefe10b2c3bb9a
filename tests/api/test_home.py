"""A user who has no home, or cannot write to it."""

import pwd

import pytest

import dist_dignn
from tests.support.runs import options

SHORT = options({"encoder": "mlp", "hidden": 8, "epochs": 2})


@pytest.fixture(params=["unwritable", "none"], autouse=True)
def homeless(request, tmp_path, monkeypatch):
    if request.param == "none":
        monkeypatch.delenv("HOME")
        monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    else:
        # Permissions would not stop the superuser.
        (tmp_path / "home").touch()
        monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


def test_the_default_places_name_the_variables_that_move_them(demo_graph, cli, monkeypatch):
    def assert_named(variable, *command):
        status, _, said = cli(*command)
        assert status == 1
        assert "Set DIST_DIGNN_HOME to a writable folder" in said.splitlines()[-1]
        assert variable in said.splitlines()[-1]

    assert_named("DIST_DIGNN_CACHE", "info", "demo")
    assert_named("DIST_DIGNN_CACHE", "predict", "models:/churn/1", "--out", "predictions.csv")
    monkeypatch.setenv("DIST_DIGNN_CACHE", "cache")
    assert_named("MLFLOW_TRACKING_URI", "train", demo_graph, "--out", "run", *SHORT)
    with pytest.raises(dist_dignn.DistDignnError, match="Set DIST_DIGNN_HOME"):
        dist_dignn.train(demo_graph)


def test_a_cache_and_a_store_elsewhere_need_no_home(data_root, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("DIST_DIGNN_CACHE", "cache")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    assert cli("train", "cornell5", "--data-root", data_root, "--out", "run", "--register", "m", *SHORT)[0] == 0
    assert cli("predict", "models:/m/1", "--out", "predictions.csv")[0] == 0
