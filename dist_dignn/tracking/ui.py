"""MLflow's own web pages, for the store that runs are logged to."""

import os
import socket
import sys
from typing import NoReturn

from dist_dignn.errors import InputError
from dist_dignn.tracking.store import SQLITE, artifact_root, tracking_uri, without_passwords

HOST = "127.0.0.1"


def is_served_already() -> bool:
    return tracking_uri().startswith(("http://", "https://"))


def serve(port: int) -> NoReturn:
    """Becomes the server, so that Ctrl-C and SIGTERM reach it."""
    uri = tracking_uri()
    if uri.startswith(SQLITE) and not os.path.exists(uri.removeprefix(SQLITE)):
        raise InputError(f"There is no MLflow store at {uri} yet. Train something first, or set MLFLOW_TRACKING_URI.")
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Choose another --port."
        ) from error
    print(f"Serving {without_passwords(uri)} at http://{HOST}:{port} until Ctrl-C", flush=True)
    options = ["--host", HOST, "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    options += ["--default-artifact-root", root.as_uri()] if (root := artifact_root(uri)) else []
    # The address may hold a password, so it is no argument. Jobs are for language models, and slow to start.
    settings = {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    command = [sys.executable, "-m", "mlflow", "server", *options, "--uvicorn-opts", "--log-level warning"]
    os.execve(sys.executable, command, os.environ | settings)
