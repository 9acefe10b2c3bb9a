"""A private Ray's start and end, each time in a new process."""

import json
import sys

from tests.support.processes import run, succeeds

HOME_AND_TOKEN = """
import json, os, pathlib, subprocess, sys, ray
from dist_dignn.runtime.ray.session import private_ray

def cache():
    home = pathlib.Path.home()
    if home.is_dir():
        (home / ".triton").mkdir()
    return str(home)

def refuses_another_token(address):
    script = f"from ray._raylet import GcsClient; GcsClient(address='{address}').internal_kv_get(b'key', None, 5)"
    env = os.environ | {"RAY_AUTH_TOKEN": "another"}
    return b"Authentication" in subprocess.run([sys.executable, "-c", script], env=env, capture_output=True).stderr

for _ in range(int(sys.argv[1])):
    with private_ray(1):
        home = ray.get(ray.remote(cache).remote())
        print(json.dumps([home, refuses_another_token(ray.get_runtime_context().gcs_address)]))
"""
GARBAGE = """
import threading, time, ray
from dist_dignn.runtime.ray.session import private_ray

def leave_cycles_and_allocate():
    while references:
        cycle = [references.pop()]
        cycle.append(cycle)
        del cycle
        [[] for _ in range(1000)]
        time.sleep(0.001)

with private_ray(1):
    references = [ray.put(number) for number in range(3000)]
    threading.Thread(target=leave_cycles_and_allocate, daemon=True).start()
print("alive")
"""


def test_a_new_home_gets_a_token_in_silence_and_keeps_what_workers_cache(tmp_path):
    finished = succeeds(run(sys.executable, "-c", HOME_AND_TOKEN, 1, env={"HOME": str(tmp_path)}))
    assert (json.loads(finished.stdout), finished.stderr) == ([str(tmp_path), True], "")
    assert {path.name for path in tmp_path.rglob("*")} == {".ray", "auth_token", ".triton"}
    assert (tmp_path / ".ray/auth_token").stat().st_mode & 0o777 == 0o600


def test_without_a_home_it_starts_twice_and_still_wants_its_token():
    """Not even the superuser can write below a device file."""
    finished = succeeds(run(sys.executable, "-c", HOME_AND_TOKEN, 2, env={"HOME": "/dev/null/home"}))
    assert list(map(json.loads, finished.stdout.splitlines())) == [["/dev/null/home", True]] * 2
    assert finished.stderr == ""


def test_the_process_outlives_a_shutdown_during_which_another_thread_would_collect_references():
    assert succeeds(run(sys.executable, "-c", GARBAGE)).stdout == "alive\n"
