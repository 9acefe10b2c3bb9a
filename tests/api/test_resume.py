"""``--resume``, as a user meets it."""

import json
import shutil
import signal
import sys

import pytest

import dist_dignn
from dist_dignn import DistDignnError
from dist_dignn.storage import Location
from dist_dignn.training.run_folder import exclusive
from tests.support.graphs import small_data
from tests.support.processes import COMMAND, background, run, wait_until
from tests.support.runs import LONG_RUN, assert_recorded_once, epochs_done, options, undisturbed_losses
from tests.support.tracking import client

SMALL = {"hidden": 8, "epochs": 6, "patience": 0}

KILLED_WHILE_WRITING = """
import os, signal
from dist_dignn.cli import main
from dist_dignn.storage import Location

def write_half_and_die(location, content, whole=Location.write_bytes):
    if location.uri.endswith("checkpoints/000007/rows-0-0.safetensors"):
        with location.create() as file:
            file.write(content[: len(content) // 2])
            os.kill(os.getpid(), signal.SIGKILL)
    whole(location, content)

Location.write_bytes = write_half_and_die
main()
"""


def test_a_driver_killed_while_it_writes_a_checkpoint_ends_with_the_undisturbed_curve(demo_graph, tmp_path, cli):
    arguments = [
        "train",
        demo_graph,
        "--out",
        tmp_path,
        "--resume",
        *options(LONG_RUN | {"checkpoint_seconds": 0, "epochs": 5}),
    ]
    assert run(sys.executable, "-c", KILLED_WHILE_WRITING, *arguments).returncode == -signal.SIGKILL
    assert list(tmp_path.glob("checkpoints/000007/.rows-0-0.*.partial"))
    run_id = json.loads((tmp_path / "run.json").read_text())["mlflow_run_id"]
    status, _, said = cli(*arguments)
    assert status == 0 and "Resuming from step 6 of split 0" in said
    assert assert_recorded_once(tmp_path, undisturbed_losses(demo_graph, epochs=5), tolerance=0) == run_id


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_leaves_a_checkpoint_of_the_last_step(sent, status, demo_graph, tmp_path, cli):
    out = tmp_path / "run"
    arguments = ["train", demo_graph, "--out", out, *options(LONG_RUN)]
    with background(*COMMAND, *arguments, log=tmp_path / "log") as process:
        wait_until(lambda: epochs_done(out) >= 2)
        process.send_signal(sent)
        assert process.wait(60) == status
    said = (tmp_path / "log").read_text()
    assert "--resume" in said and "Traceback" not in said
    assert client().get_run(json.loads((out / "run.json").read_text())["mlflow_run_id"]).info.status == "KILLED"
    newest = json.loads(max(out.glob("checkpoints/*/checkpoint.json")).read_text())
    assert newest["progress"]["epoch"] == epochs_done(out) < LONG_RUN["epochs"]
    assert cli(*arguments, "--resume")[0] == 0
    assert_recorded_once(out, undisturbed_losses(demo_graph), tolerance=0)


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
        (120, {"lr": 0.5, "seed": 3}, r"lr=0.01 \(now 0.5\), seed=0 \(now 3\)"),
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
        patch.setattr("dist_dignn.launch.signals.StopRequest.__bool__", lambda request: True)
        dist_dignn.train(small_data(), out=tmp_path, **SMALL | {"epochs": 6000})
    assert len(dist_dignn.train(small_data(), out=tmp_path, resume=True, **SMALL).runs[0].loss) == 6


def test_two_drivers_cannot_share_a_folder(tmp_path):
    with exclusive(Location.of(tmp_path)), pytest.raises(DistDignnError, match="Another run is using"):
        dist_dignn.train(small_data(), out=tmp_path, resume=True, **SMALL)
