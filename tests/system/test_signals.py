"""A run of one worker that is killed or signalled, and then resumed."""

import json
import signal
import sys

import pytest

from tests.support.processes import COMMAND, background, run, wait_until
from tests.support.runs import LONG_RUN, assert_recorded_once, epochs_done, options, undisturbed_losses
from tests.support.tracking import client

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
