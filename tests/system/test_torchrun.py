"""`train` in the processes of torchrun, on two hosts."""

import contextlib
import signal
import sys

import pytest

from tests.support.hosts import ADDRESSES, two_hosts
from tests.support.processes import BIN, COMMAND, background, run, succeeds, wait_until
from tests.support.runs import LONG_RUN, assert_recorded_once, epochs_done, options, undisturbed_losses


@pytest.fixture
def hosts(tmp_path):
    (tmp_path / "unshared").mkdir()
    with two_hosts(tmp_path / "unshared", tmp_path / "holders") as hosts:
        yield hosts


@contextlib.contextmanager
def ranks_on(hosts, folder, *arguments):
    """A process on each host, with torchrun's variables. Ray cannot start there."""
    meeting = {"WORLD_SIZE": "2", "MASTER_ADDR": ADDRESSES[0], "MASTER_PORT": "29500"}
    program = [sys.executable, "-c", "import sys; sys.modules['ray'] = None; from dist_dignn.cli import main; main()"]

    def start(host, rank):
        env = meeting | {"RANK": str(rank)}
        return background(*host, *program, "train", *arguments, log=folder / f"{rank}.log", env=env)

    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(start(host, rank)) for rank, host in enumerate(hosts)]


def test_a_run_that_one_host_stops_is_continued_under_torchrun_as_one_worker_would(hosts, demo_graph, tmp_path):
    out = tmp_path / "run"
    arguments = [demo_graph, "--out", out, "--resume", *options(LONG_RUN)]
    with ranks_on(hosts, tmp_path, *arguments, "--epochs", 10_000, "--set", "checkpoint_seconds=1000") as ranks:
        wait_until(lambda: epochs_done(out) or ranks[0].poll() is not None)
        ranks[1].send_signal(signal.SIGTERM)
        assert all(rank.wait(60) for rank in ranks)
    said = (tmp_path / "0.log").read_text() + (tmp_path / "1.log").read_text()
    assert "on 2 workers" in said and "give the same command with --resume" in said and "Traceback" not in said

    epochs = epochs_done(out) + 2
    torchrun = [BIN / "torchrun", "--nproc-per-node", 2, "--master-addr", "127.0.0.1", *COMMAND[1:], "train"]
    finished = succeeds(run(*hosts[0], *torchrun, *arguments, "--epochs", epochs))
    assert "Resuming from step" in finished.stderr and finished.stdout.count("test accuracy") == 1
    assert_recorded_once(out, undisturbed_losses(demo_graph, epochs=epochs))


def test_the_first_workers_refusal_ends_the_others(hosts, demo_graph, tmp_path):
    with ranks_on(hosts, tmp_path, demo_graph, "--out", tmp_path / "unshared/run") as ranks:
        assert [rank.wait(120) for rank in ranks] == [1, 1]
    for said in ((tmp_path / f"{rank}.log").read_text() for rank in (0, 1)):
        assert "does not share with this one" in said and "Traceback" not in said
