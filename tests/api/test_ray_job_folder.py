"""Nothing is stored in a Ray job's working directory, which Ray deletes."""

import pytest

from dist_dignn.errors import InputError
from dist_dignn.prediction.prediction_files import check_target
from dist_dignn.report.experiment import Experiment
from dist_dignn.storage import Location


@pytest.fixture(autouse=True)
def upload(tmp_path, monkeypatch):
    folder = tmp_path / "session_latest/runtime_resources/working_dir_files/_ray_pkg_0123"
    folder.mkdir(parents=True)
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.parametrize("command", ["train demo", "train demo --resume", "tune demo", "generate --nodes 9 --edges 9"])
def test_a_relative_out_is_refused_before_anything_is_written(command, cli, upload):
    status, _, said = cli(*command.split(), "--out", "runs/first")
    assert status == 1
    assert "which Ray deletes after the job. Give --out an absolute path" in said
    assert not list(upload.iterdir())


def test_predictions_are_refused_too():
    with pytest.raises(InputError, match="which Ray deletes"):
        check_target(Location.of("predictions.csv"), overwrite=True)


def test_a_relative_mlflow_store_is_refused(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///mlflow.db")
    with pytest.raises(InputError, match="Give MLFLOW_TRACKING_URI"):
        Experiment("lost")


def test_a_relative_path_that_leads_outside_is_taken(cli, upload, tmp_path):
    (upload / "shared").symlink_to(tmp_path)
    assert cli("generate", "--nodes", 50, "--edges", 100, "--out", "shared/graph")[0] == 0
    assert (tmp_path / "graph/graph.json").is_file()
