"""Starting a private Ray on this machine, or joining a cluster."""

import gc
import logging
import os
import secrets
import site
import socket
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import ray

from dist_dignn.allocation import HUGE_PAGES
from dist_dignn.errors import InputError, TrainingError, first_line
from dist_dignn.runtime.ray.internals import on_loopback

CONNECT_TIMEOUT_S = 5
OBJECT_STORE_BYTES = 2**29
"""Training sends little through it: shards go through files, and halos through the process group."""
BOOTSTRAP_FILE = "ray_bootstrap_config.yaml"

PRIVATE_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_GRAFANA_HOST": "DISABLED",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "NCCL_SOCKET_IFNAME": "lo",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # One more actor to start, for notices that only a cloud sends.
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
}
"""A private Ray stays on loopback, and reports to nobody."""


@contextmanager
def private_ray(cpus: int, gpus: int = 0, object_store: int | None = OBJECT_STORE_BYTES) -> Iterator[Path]:
    """Yields a scratch folder that lasts as long as this Ray. Without a size, Ray chooses that of its object store."""
    with ExitStack() as stack:
        stack.enter_context(environment({HUGE_PAGES[0]: os.environ.get(*HUGE_PAGES), **PRIVATE_ENVIRONMENT}))
        stack.enter_context(environment(_token()))
        stack.enter_context(on_loopback())
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dist-dignn-")))
        # Unless HOME holds this file, Ray asks cloud metadata addresses where it is, even with no dashboard. So Ray's
        # own processes get the scratch folder as HOME. Workers keep the real one, for their caches and credentials.
        (scratch / BOOTSTRAP_FILE).write_text("{}\n")
        home = os.path.expanduser("~")
        stack.callback(_shut_down)
        with environment({"PYTHONUSERBASE": site.getuserbase(), "HOME": str(scratch)}):
            sizes = {"num_cpus": cpus, "num_gpus": gpus, "object_store_memory": object_store}
            try:
                _init(address="local", include_dashboard=False, runtime_env={"env_vars": {"HOME": home}}, **sizes)
            except Exception as error:  # A start that times out is a plain Exception.
                raise TrainingError(
                    f"Ray did not start: {first_line(error)}. Try again when the machine is less busy, check the "
                    "free space in TMPDIR, or pass --workers 1, which needs no Ray."
                ) from error
        yield scratch


def _token() -> dict[str, str]:
    """The variables that lead Ray to the user's token. Ray would make a missing one too, but print a raw log line."""
    if os.environ.get("RAY_AUTH_TOKEN") or os.environ.get("RAY_AUTH_TOKEN_PATH"):
        return {}
    file = Path(os.path.expanduser("~/.ray/auth_token"))
    token = secrets.token_hex(32)
    with suppress(OSError):
        file.parent.mkdir(exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=file.parent, buffering=0) as new:
            new.write(token.encode())
            os.link(new.name, file)  # It fails if there is one already, which a cluster may be using.
    if os.access(file, os.R_OK) and file.stat().st_size:
        return {"RAY_AUTH_TOKEN_PATH": str(file)}
    os.environ["RAY_AUTH_TOKEN"] = token  # For good, since Ray keeps the first token that a process has read.
    return {}


def _shut_down() -> None:
    """If another thread frees an ``ObjectRef`` while Ray shuts down, Ray ends the whole process.

    Tune leaves some in reference cycles, which any thread that allocates may collect, such as MLflow's sender.
    """
    collecting = gc.isenabled()
    gc.disable()
    gc.collect()
    try:
        ray.shutdown()
    finally:
        if collecting:
            gc.enable()


@contextmanager
def joined_ray(address: str) -> Iterator[None]:
    remedy = "Give the head's HOST:PORT (or 'auto') on a machine of the cluster, or send the run with `ray job submit`."
    if "://" in address:
        raise InputError(f"A command cannot be driven through {address}, from outside the cluster. {remedy}")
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
        _shut_down()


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
