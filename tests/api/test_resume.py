"""``--resume``, as a user meets it."""

import shutil

import pytest

import dist_dignn
from dist_dignn import DistDignnError
from dist_dignn.storage import Location
from dist_dignn.training.run_folder import exclusive
from tests.support.graphs import small_data
from tests.support.runs import assert_recorded_once
from tests.support.tracking import client

SMALL = {"hidden": 8, "epochs": 6, "patience": 0}


def test_a_finished_run_is_returned_as_it_is_and_can_be_made_longer(tmp_path):
    first = dist_dignn.train(small_data(), out=tmp_path, resume=True, **SMALL)
    assert dist_dignn.train(small_data(), out=tmp_path, resume=True, workers=2, **SMALL) == first
    dist_dignn.train(small_data(), out=tmp_path, resume=True, **SMALL | {"epochs": 9})
    expected = dist_dignn.train(small_data(), **SMALL | {"epochs": 9}).runs[0].loss
    assert assert_recorded_once(tmp_path, expected, tolerance=0) == first.mlflow_run_id


def test_a_store_that_lacks_the_run_gets_its_whole_history(tmp_path, capsys):
    first = dist_dignn.train(small_data(), out=tmp_path, **SMALL)
    client().delete_run(first.mlflow_run_id)
    dist_dignn.train(small_data(), out=tmp_path, resume=True, **SMALL)
    assert "does not have the run" in capsys.readouterr().err
    assert assert_recorded_once(tmp_path, first.runs[0].loss, tolerance=0) != first.mlflow_run_id


@pytest.mark.parametrize(
    ("nodes", "changes", "message"),
    [
        (121, {}, "other content under that name"),
        (120, {"model": "dignn-rw"}, r"model=dignn \(now dignn-rw\)"),
        (120, {"lr": 0.5, "seed": 3}, r"seed=0 \(now 3\), lr=0.01 \(now 0.5\)"),
        (120, {"epochs": 2}, r"epochs=6 \(now 2\)"),
    ],
)
def test_resuming_with_another_graph_or_model_is_refused_and_changes_nothing(nodes, changes, message, tmp_path):
    dist_dignn.train(small_data(), out=tmp_path, **SMALL)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with pytest.raises(DistDignnError, match=message):
        dist_dignn.train(small_data(nodes), out=tmp_path, resume=True, **SMALL | changes)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_a_finished_run_without_checkpoints_is_never_started_over(tmp_path):
    first = dist_dignn.train(small_data(), out=tmp_path, **SMALL)
    shutil.rmtree(tmp_path / "checkpoints")
    client().delete_run(first.mlflow_run_id)
    assert dist_dignn.train(small_data(), out=tmp_path, resume=True, **SMALL) == first
    with pytest.raises(DistDignnError, match="no checkpoint to go on from"):
        dist_dignn.train(small_data(), out=tmp_path, resume=True, **SMALL | {"epochs": 9})


def test_a_run_that_was_made_too_long_can_be_cut_back(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("dist_dignn.runtime.signals.StopRequest.__bool__", lambda request: True)
        dist_dignn.train(small_data(), out=tmp_path, **SMALL | {"epochs": 6000})
    assert len(dist_dignn.train(small_data(), out=tmp_path, resume=True, **SMALL).runs[0].loss) == 6


def test_two_drivers_cannot_share_a_folder(tmp_path):
    with exclusive(Location.of(tmp_path)), pytest.raises(DistDignnError, match="Another run is using"):
        dist_dignn.train(small_data(), out=tmp_path, resume=True, **SMALL)
