"""What is interrupted or lost does not block the next command, and a refusal loses nothing."""

import sqlite3
from unittest.mock import patch

import pytest
from alembic.runtime.migration import HeadMaintainer

import dist_dignn
from dist_dignn.errors import DamagedError, InputError
from dist_dignn.report.experiment import Experiment
from tests.support.graphs import small_data


def interrupted_after(migrations):
    def update(maintainer, step, done=[], real=HeadMaintainer.update_to_step):  # noqa: B006
        done.append(step)
        if len(done) > migrations:
            raise KeyboardInterrupt
        real(maintainer, step)

    return patch.object(HeadMaintainer, "update_to_step", update)


def test_an_interrupted_first_run_leaves_no_store(tmp_path, monkeypatch):
    monkeypatch.setenv("DIST_DIGNN_HOME", str(tmp_path))
    with interrupted_after(20), pytest.raises(KeyboardInterrupt):
        Experiment("first")
    assert not (tmp_path / "mlflow.db").exists()
    assert Experiment("second").id and not list(tmp_path.glob(".mlflow.db*"))


def test_a_full_disk_is_named():
    assert "free space" in str(Experiment("any").unusable(sqlite3.OperationalError("database or disk is full")))


def test_a_run_whose_checkpoints_are_damaged_is_not_made_longer_and_stays_finished(tmp_path):
    first = dist_dignn.train(small_data(), out=tmp_path, epochs=3, quiet=True)
    for file in tmp_path.glob("checkpoints/*/weights.safetensors"):
        file.write_bytes(b"short")
    with pytest.raises(DamagedError, match="cannot be made longer"):
        dist_dignn.train(small_data(), out=tmp_path, epochs=5, resume=True)
    assert dist_dignn.train(small_data(), out=tmp_path, epochs=3, resume=True) == first


@pytest.mark.parametrize("lost", ["model.json", "weights.safetensors"])
def test_resuming_writes_a_lost_model_again_or_says_where_it_is(lost, tmp_path):
    def train(name, **more):
        return dist_dignn.train(small_data(), out=tmp_path / name, epochs=3, resume=True, quiet=True, **more)

    before, run = dist_dignn.load(train("one").out).predict(), train("two", splits=2).mlflow_run_id
    for name in ("one", "two"):
        (tmp_path / name / "model" / lost).unlink()
    assert dist_dignn.load(train("one").out).predict() == before
    with pytest.raises(InputError, match=f"Use runs:/{run} in its place"):
        train("two", splits=2)
