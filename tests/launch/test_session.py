"""A private Ray and the user's home, each time in a new process."""

import json
import sys

from tests.support.processes import run, succeeds

SCRIPT = """
import json, os, pathlib, ray
from dist_dignn.launch.session import private_ray

def cache():
    home = pathlib.Path.home()
    if home.is_dir():
        (home / ".triton").mkdir()
    return str(home)

def stranger_gets_in(address):
    import subprocess, sys
    script = f"from ray._raylet import GcsClient; GcsClient(address='{address}').internal_kv_get(b'key', None, 5)"
    env = os.environ | {"RAY_AUTH_TOKEN": "another"}
    return b"Authentication" not in subprocess.run([sys.executable, "-c", script], env=env, capture_output=True).stderr

for _ in range(int(os.environ["STARTS"])):
    with private_ray(1):
        home = ray.get(ray.remote(cache).remote())
        print(json.dumps([home, stranger_gets_in(ray.get_runtime_context().gcs_address)]))
"""


def test_a_new_home_gets_a_token_in_silence_and_keeps_what_workers_cache(tmp_path):
    finished = succeeds(run(sys.executable, "-c", SCRIPT, env={"HOME": str(tmp_path), "STARTS": "1"}))
    assert (json.loads(finished.stdout), finished.stderr) == ([str(tmp_path), False], "")
    assert sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*")) == [
        ".ray",
        ".ray/auth_token",
        ".triton",
    ]
    assert (tmp_path / ".ray/auth_token").stat().st_mode & 0o777 == 0o600


def test_without_a_home_it_starts_twice_and_still_wants_its_token():
    """Not even the superuser can write below a device file."""
    finished = succeeds(run(sys.executable, "-c", SCRIPT, env={"HOME": "/dev/null/home", "STARTS": "2"}))
    assert (list(map(json.loads, finished.stdout.splitlines())), finished.stderr) == (
        [["/dev/null/home", False]] * 2,
        "",
    )
