"""MLflow's own web pages, for the store that runs are logged to."""

import os
import socket
import sys
from typing import NoReturn

from mlflow import MlflowClient

from dist_dignn.errors import InputError, first_line
from dist_dignn.report.sqlite_store import check_revision, is_missing
from dist_dignn.report.store import artifact_root, tracking_uri, without_passwords
from dist_dignn.storage import Location, home

HOST = "127.0.0.1"
LOG_FILE = "ui.log"


def serve(port: int) -> NoReturn:
    """Becomes the server, so that Ctrl-C and SIGTERM reach it."""
    uri = tracking_uri()
    if is_missing(uri):
        raise InputError(f"There is no MLflow store at {uri} yet. Train something first, or set MLFLOW_TRACKING_URI.")
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Choose another --port."
        ) from error
    try:
        check_revision(uri)
        MlflowClient(uri).search_experiments(max_results=1)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            without_passwords(f"Cannot open the MLflow store at {uri}: {first_line(error)}. Check MLFLOW_TRACKING_URI.")
        ) from error
    with Location.of(home()).accessing():
        home().mkdir(parents=True, exist_ok=True)
        log = (home() / LOG_FILE).open("w")
    print(f"Serving {without_passwords(uri)} until Ctrl-C, with the server's messages in {home() / LOG_FILE}")
    print(f"http://{HOST}:{port}/#/experiments?workflowType=machine_learning", flush=True)
    with log:
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
    options = ["--host", HOST, "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    options += ["--default-artifact-root", root.as_uri()] if (root := artifact_root(uri)) else []
    # The address may hold a password, so it is no argument. Jobs are for language models, and slow to start.
    settings = {"MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    command = [sys.executable, "-m", "mlflow", "server", *options, "--uvicorn-opts", "--log-level warning"]
    os.execve(sys.executable, command, os.environ | settings)
