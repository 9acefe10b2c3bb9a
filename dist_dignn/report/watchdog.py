"""A driver that is killed outright cannot say so. This small process outlives it, and marks its runs as KILLED."""

import json
import subprocess
import sys
from contextlib import suppress
from typing import Any

ATTEMPT = "dist_dignn.attempt"
"""A tag that changes when a run is resumed, so that the watchdog of an earlier driver leaves it alone."""


class Watchdog:
    def __init__(self, uri: str, run_id: str, attempt: str) -> None:
        # In a session of its own, so that it survives a signal to the driver's whole group.
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__], 0, stdin=subprocess.PIPE, start_new_session=True, **quiet
        )  # type: ignore[call-overload]
        with suppress(BrokenPipeError):  # The address may hold a password, so it is not among the arguments.
            self._process.stdin.write(json.dumps([uri, run_id, attempt]).encode())

    def stop(self) -> None:
        self._process.kill()
        self._process.communicate()


def children_of(client: Any, parent: Any) -> list[Any]:
    query = [parent.info.experiment_id], f"tags.mlflow.parentRunId = '{parent.info.run_id}'"
    pages = [client.search_runs(*query)]
    while pages[-1].token:
        pages.append(client.search_runs(*query, page_token=pages[-1].token))
    return [run for page in pages for run in page]


def kill_children(client: Any, parent: Any) -> None:
    for child in children_of(client, parent):
        if child.info.status == "RUNNING":
            client.set_terminated(child.info.run_id, "KILLED")


def _watch() -> None:
    uri, run_id, attempt = json.load(sys.stdin)  # This returns when the driver's end of the pipe closes.
    from mlflow import MlflowClient

    client = MlflowClient(uri)
    run = client.get_run(run_id)
    if run.info.status == "RUNNING" and run.data.tags.get(ATTEMPT) == attempt:
        kill_children(client, run)
        client.set_terminated(run_id, "KILLED")


if __name__ == "__main__":
    _watch()
