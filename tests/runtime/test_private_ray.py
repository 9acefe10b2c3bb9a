"""Real Ray Train workers, on a Ray that the command starts for itself. tests/system has all other runs on Ray."""

from unittest.mock import patch

import psutil
import pytest

from dist_dignn.errors import TrainingError
from dist_dignn.runtime.ray.session import private_ray
from tests.support.processes import COMMAND, background, marked_processes, wait_until
from tests.support.runs import LONG_RUN, assert_recorded_once, options, undisturbed_losses


def test_two_workers_give_the_losses_of_one_stay_on_loopback_and_leave_nothing_behind(demo_graph, tmp_path):
    work = tmp_path / "work"
    work.mkdir()
    command = [*COMMAND, "train", demo_graph, "--workers", 2, "--out", "run", *options(LONG_RUN | {"epochs": 5})]
    with background(*command, log=tmp_path / "log", cwd=work, env={"TEST_MARK": str(tmp_path)}) as process:
        wait_until(lambda: (work / "run/metrics.jsonl").exists() or process.poll() is not None, 300)
        sockets = [each for member in marked_processes(str(tmp_path)) for each in member.net_connections()]
        assert process.wait(300) == 0, (tmp_path / "log").read_text()
    listening = {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}
    assert listening and listening <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert "on 2 workers" in (tmp_path / "log").read_text()
    assert_recorded_once(work / "run", undisturbed_losses(demo_graph, epochs=5))
    assert [path.name for path in work.iterdir()] == ["run"]
    wait_until(lambda: not marked_processes(str(tmp_path)), 30)


def test_a_ray_that_does_not_start_is_explained():
    timed_out = Exception("The current node timed out during startup.")
    with (
        patch("ray.init", side_effect=timed_out),
        pytest.raises(TrainingError, match=r"timed out.*--workers 1"),
        private_ray(1),
    ):
        pass
