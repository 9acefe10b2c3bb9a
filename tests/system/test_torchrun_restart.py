"""Two real torchrun agents, on two hosts that each resolve their own name to 127.0.1.1."""

import contextlib

import psutil

from tests.support.hosts import ADDRESSES, two_hosts
from tests.support.processes import BIN, COMMAND, background, run, succeeds, wait_until
from tests.support.runs import LONG_RUN, assert_recorded_once, epochs_done, options, undisturbed_losses

NAMES = "head", "other"


def start_agent(host, name, folder, *arguments):
    entries = [
        f"{'127.0.1.1' if each == name else address} {each}\n" for each, address in zip(NAMES, ADDRESSES, strict=True)
    ]
    (folder / f"{name}.hosts").write_text("127.0.0.1 localhost\n" + "".join(entries))
    succeeds(run(*host, "mount", "--bind", folder / f"{name}.hosts", "/etc/hosts"))
    agent = [BIN / "torchrun", "--nnodes", 2, "--max-restarts", 2, "--local-addr", name]
    agent += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "head:29400", "--rdzv-conf", f"is_host={name == 'head'}"]
    return background(*host, *agent, *COMMAND[1:], "train", *arguments, log=folder / f"{name}.log")


def test_a_killed_worker_is_restarted_and_the_run_finishes(demo_graph, tmp_path):
    out = tmp_path / "run"
    settings = options(LONG_RUN | {"epochs": 8, "threads": 1})
    (tmp_path / "unshared").mkdir()
    with two_hosts(tmp_path / "unshared", tmp_path / "holders") as hosts, contextlib.ExitStack() as stack:
        agents = [
            stack.enter_context(start_agent(host, name, tmp_path, demo_graph, "--out", out, "--resume", *settings))
            for host, name in zip(hosts, NAMES, strict=True)
        ]
        wait_until(lambda: epochs_done(out) or agents[0].poll() is not None, 240)
        (worker,) = psutil.Process(agents[1].pid).children()
        worker.kill()
        statuses = [agent.wait(240) for agent in agents]
    said = "".join((tmp_path / f"{name}.log").read_text() for name in NAMES)
    assert statuses == [0, 0], said
    assert said.count("on 2 workers") == 2
    assert "Resuming from step" in said
    assert_recorded_once(out, undisturbed_losses(demo_graph, epochs=8))
