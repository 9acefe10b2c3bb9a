"""One MLflow run. A thread sends metrics in batches, so that training never waits for the store."""

import logging
import tempfile
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from dist_dignn.errors import InputError, first_line
from dist_dignn.storage import Location
from dist_dignn.tracking.store import artifact_root, tracking_uri, without_passwords

log = logging.getLogger(__name__)
SEND_EVERY_S = 2
BATCH = 1000
"""The most metrics that MLflow takes in one call."""


class Experiment:
    """Opening one shows at once whether the store can be reached."""

    def __init__(self, name: str) -> None:
        self.uri = tracking_uri()
        try:
            if (artifacts := artifact_root(self.uri)) is None:
                self._open(name, None)
            else:
                artifacts.mkdir(parents=True, exist_ok=True)
                # Two first runs at once would both try to create the tables.
                with FileLock(artifacts / ".lock", timeout=120):
                    self._open(name, artifacts.as_uri())
        except InputError:
            raise
        except Exception as error:
            raise self.unusable(error) from error

    def _open(self, name: str, artifacts: str | None) -> None:
        self.client = MlflowClient(self.uri)
        found = self.client.get_experiment_by_name(name)
        if found is not None and found.lifecycle_stage != "active":
            raise InputError(f"The MLflow experiment {name!r} was deleted. Restore it, or choose another --experiment.")
        try:
            self.id = found.experiment_id if found else self.client.create_experiment(name, artifacts)
        except MlflowException as error:
            # Another job may have made it meanwhile.
            if (found := self.client.get_experiment_by_name(name)) is None:
                raise error
            self.id = found.experiment_id

    def status_of(self, run_id: str) -> str | None:
        """Nothing if the store does not have that run, or no longer has."""
        try:
            info = self.client.get_run(run_id).info
        except MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                return None
            raise self.unusable(error) from error
        return info.status if info.lifecycle_stage == "active" else None

    def unusable(self, error: Exception) -> InputError:
        return InputError(
            without_passwords(f"Cannot use the MLflow store at {self.uri}: {first_line(error)}. ")
            + "Start it, correct MLFLOW_TRACKING_URI, or unset that to use the local store."
        )


class MlflowRun:
    """Continues the run ``earlier`` if the store has it, and otherwise starts one."""

    def __init__(
        self,
        experiment: Experiment,
        name: str,
        parameters: Mapping[str, Any],
        tags: dict[str, str],
        earlier: str | None,
    ) -> None:
        self._client = experiment.client
        self._logged: dict[str, int] = {}
        """The last step of each family of curves."""
        if earlier and experiment.status_of(earlier) is None:
            log.warning("This MLflow store does not have the run %s, so the whole history goes to a new one.", earlier)
            earlier = None
        try:
            self.id: str = earlier or self._client.create_run(experiment.id, run_name=name, tags=tags).info.run_id
            self._open({key: str(value) for key, value in parameters.items()})
        except Exception as error:
            raise experiment.unusable(error) from error
        self._unsent: list[Metric] = []
        self._closing, self._down = threading.Event(), False
        self._sender = threading.Thread(target=self._keep_sending, name="mlflow", daemon=True)
        self._sender.start()

    def _open(self, parameters: dict[str, str]) -> None:
        known = self._client.get_run(self.id).data
        # MLflow cannot change a parameter, so one that changes on resuming becomes a tag.
        changed = [
            RunTag(f"resumed.{key}", new) for key, new in parameters.items() if known.params.get(key, new) != new
        ]
        new_ones = [Param(key, value) for key, value in parameters.items() if key not in known.params]
        self._client.log_batch(self.id, params=new_ones, tags=changed)
        self._client.update_run(self.id, "RUNNING")
        for key in known.metrics:
            if key.rpartition("/")[2] == "loss":
                history = self._client.get_metric_history(self.id, key)
                self._logged[key.removesuffix("loss")] = max(point.step for point in history)

    def log_curves(self, prefix: str, metrics: Mapping[str, float], step: int) -> None:
        """Steps that are repeated after a restart have the same values again, and are logged once."""
        if step > self._logged.get(prefix, 0):
            self._logged[prefix] = step
            self.log({prefix + name: value for name, value in metrics.items()}, step)

    def log(self, metrics: Mapping[str, float], step: int = 0) -> None:
        now = int(time.time() * 1000)
        self._unsent.extend([Metric(name, value, now, step) for name, value in metrics.items()])

    def _send(self) -> None:
        # Only this method removes items, and only from the front, so `log` needs no lock.
        while batch := self._unsent[:BATCH]:
            self._client.log_batch(self.id, metrics=batch)
            del self._unsent[: len(batch)]

    def _keep_sending(self) -> None:
        while not self._closing.wait(SEND_EVERY_S):
            try:
                self._send()
                self._down = False
            except Exception as error:
                if not self._down:
                    cause = without_passwords(first_line(error))
                    log.warning("MLflow does not answer (%s). Training goes on, and metrics wait for it.", cause)
                self._down = True

    def close(self, status: str, artifacts: list[Location]) -> None:
        """Send what is left, and the files and folders ``artifacts``. A failure here costs no result."""
        self._closing.set()
        self._sender.join()
        try:
            self._send()
            try:
                for artifact in artifacts:
                    self._upload(artifact, None)
            finally:
                self._client.set_terminated(self.id, status)
        except Exception as error:
            cause = without_passwords(first_line(error))
            log.warning("The MLflow run is incomplete (%s). Everything is in the run's own folder.", cause)

    def _upload(self, artifact: Location, folder: str | None) -> None:
        if not artifact.is_file():
            for child in artifact.children():
                self._upload(child, artifact.name)
        elif artifact.is_local:
            self._client.log_artifact(self.id, artifact.uri, folder)
        else:
            with tempfile.TemporaryDirectory() as scratch:
                Path(scratch, artifact.name).write_bytes(artifact.read_bytes())
                self._upload(Location.of(scratch) / artifact.name, folder)
