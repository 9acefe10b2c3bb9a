"""Starting a private Ray on this machine, or joining a cluster."""

import logging
import os
import socket
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import ray
from ray._private import ray_constants
from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled
from ray._private.state import actors

from dist_dignn.allocation import HUGE_PAGES
from dist_dignn.errors import InputError, first_line

CONNECT_TIMEOUT_S = 5
ACTORS_END_S = 3
OBJECT_STORE_BYTES = 2**29
"""Only the partitioner's result passes through it: shards go through files, and halos through the process group."""
BOOTSTRAP_FILE = "ray_bootstrap_config.yaml"

PRIVATE_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_GRAFANA_HOST": "DISABLED",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # One more actor to start, for notices that only a cloud sends.
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
}
"""A private Ray stays on loopback, and reports to nobody."""


@contextmanager
def private_ray(cpus: int) -> Iterator[Path]:
    """Yields a scratch folder that lasts as long as this Ray."""
    with ExitStack() as stack:
        stack.enter_context(environment({HUGE_PAGES[0]: os.environ.get(*HUGE_PAGES), **PRIVATE_ENVIRONMENT}))
        stack.enter_context(patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dist-dignn-")))
        stand_in = _home_with_bootstrap_file(scratch / "home")
        stack.callback(ray.shutdown)
        with environment({"HOME": str(stand_in)}):
            _init(address="local", num_cpus=cpus, include_dashboard=False, object_store_memory=OBJECT_STORE_BYTES)
        yield scratch


def let_actors_end() -> None:
    """If the news of an actor's end reaches this process while Ray shuts down, Ray ends the whole process."""
    deadline, ended = time.monotonic() + ACTORS_END_S, False
    while ray.is_initialized() and not ended and time.monotonic() < deadline:
        job = ray.get_runtime_context().get_job_id()
        # Named actors are Ray's own, and outlast a run.
        ended = all(a["State"] == "DEAD" or a["Name"] for a in actors().values() if a["JobID"] == job)
        time.sleep(0.1)


def _home_with_bootstrap_file(stand_in: Path) -> Path:
    """Unless HOME holds the bootstrap file, Ray asks cloud metadata addresses where it is, even with no dashboard.

    So Ray gets a HOME of links to all that is in the real one, plus that file.
    """
    home = Path.home()
    stand_in.mkdir()
    if os.access(home, os.W_OK):
        ensure_token_if_auth_enabled()  # In the real home, so that the token outlasts the stand-in.
    for entry in home.iterdir() if home.is_dir() else ():
        if entry.name != BOOTSTRAP_FILE:
            (stand_in / entry.name).symlink_to(entry)
    (stand_in / BOOTSTRAP_FILE).write_text("{}\n")
    return stand_in


@contextmanager
def joined_ray(address: str) -> Iterator[None]:
    remedy = "Give the head's HOST:PORT (or 'auto') on a machine of the cluster, or send the run with `ray job submit`."
    if "://" in address:
        raise InputError(f"Training cannot be driven through {address}, from outside the cluster. {remedy}")
    try:
        if address != "auto":
            # Ray itself would retry a dead address for minutes.
            head = urlsplit(f"//{address}")
            if head.port is None:
                raise ValueError("the address has no port")
            socket.create_connection((head.hostname, head.port), CONNECT_TIMEOUT_S).close()
        _init(address=address)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        ray.shutdown()
        raise InputError(f"Cannot join a Ray cluster at {address}: {first_line(error)}. {remedy}") from error
    try:
        yield
    finally:
        ray.shutdown()


def _init(**options: Any) -> None:
    # What workers have to say arrives as events; their raw output stays in Ray's log files.
    with warnings.catch_warnings(action="ignore"):
        ray.init(log_to_driver=False, logging_level=logging.ERROR, **options)


@contextmanager
def environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
