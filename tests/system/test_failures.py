"""Ray workers and their driver, killed and signalled for real."""

import json

from tests.support.processes import COMMAND, background, marked_processes, ray_workers, wait_until
from tests.support.runs import LONG_RUN, assert_recorded_once, epochs_done, options, undisturbed_losses


def newest_progress(out):
    return json.loads(max(out.glob("checkpoints/*/checkpoint.json")).read_text())["progress"]


def test_a_run_outlives_a_killed_worker_a_sigterm_and_a_killed_driver(demo_graph, cli, tmp_path):
    out, log, mark = tmp_path / "run", tmp_path / "log", {"TEST_MARK": str(tmp_path)}
    command = [*COMMAND, "train", demo_graph, "--out", out, "--resume", *options(LONG_RUN)]

    # The only checkpoint so far is that of step 1, so the group restarts in the middle of the first epoch.
    with background(*command, "--workers", 2, "--set", "checkpoint_seconds=3600", log=log, env=mark) as driver:
        wait_until(lambda: epochs_done(out) >= 2, 300)
        ray_workers(str(tmp_path))[-1].kill()
        wait_until(lambda: "Ray has restarted the group, which goes on from step 1 " in log.read_text(), 300)
        wait_until(lambda: epochs_done(out) >= 4)
        driver.terminate()
        assert driver.wait(120) == 143
    assert newest_progress(out)["epoch"] == epochs_done(out) >= 4
    wait_until(lambda: not marked_processes(str(tmp_path)), 30)

    stopped_at = epochs_done(out)
    with background(*command, "--workers", 2, "--set", "checkpoint_seconds=0", log=log, env=mark) as driver:
        wait_until(lambda: epochs_done(out) > stopped_at, 300)
        driver.kill()
        wait_until(lambda: not marked_processes(str(tmp_path)), 120)
    assert "Traceback" not in log.read_text() and not (out / "result.json").exists()

    status, _, said = cli(*command[len(COMMAND) :])
    assert status == 0 and "Resuming from step" in said
    assert_recorded_once(out, undisturbed_losses(demo_graph))
