"""Commands and servers in processes of their own."""

import contextlib
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil

REPOSITORY = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
COMMAND = [sys.executable, "-m", "dist_dignn"]


def run(*command, env=None, cwd=None, timeout=500):
    merged = {**os.environ, **(env or {})}
    return subprocess.run(list(map(str, command)), env=merged, cwd=cwd, timeout=timeout, capture_output=True, text=True)


def succeeds(finished):
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert "Traceback" not in finished.stdout + finished.stderr
    return finished


def fails(finished, message):
    assert finished.returncode != 0 and message in finished.stderr, finished.stdout + finished.stderr
    assert "Traceback" not in finished.stdout + finished.stderr


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return outcome


def listens(port, host="127.0.0.1"):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


@contextlib.contextmanager
def background(*command, log, env=None, cwd=None):
    """A process that is ended, with all of its descendants, when the block is left."""
    with open(log, "a") as output:
        merged = {**os.environ, **(env or {})}
        process = subprocess.Popen(list(map(str, command)), env=merged, cwd=cwd, stdout=output, stderr=output)
    try:
        yield process
    finally:
        kill_tree(process)


def kill_tree(process):
    if process.poll() is None:
        for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


def marked_processes(mark):
    """The live processes that inherited TEST_MARK=mark. Ray's overwrite their environment unless SPT_NOENV is set."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("TEST_MARK") == mark:
                found.append(process)
    return found


def ray_workers(mark):
    return [process for process in marked_processes(mark) if "RayTrainWorker" in " ".join(process.cmdline())]
