"""An experiment in the MLflow store."""

import logging
import os
import re

import mlflow
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.exceptions import MlflowException

from dist_dignn.errors import InputError, first_line
from dist_dignn.prediction.model_store import MODEL_FOLDER
from dist_dignn.report.sqlite_store import check_revision, create_if_missing
from dist_dignn.report.store import (
    artifact_root,
    remedy_for,
    tracking_uri,
    uses_default_store,
    without_passwords,
)
from dist_dignn.report.watchdog import children_of, kill_children
from dist_dignn.storage import Location

log = logging.getLogger(__name__)
FOR_TRAINING = {"mlflow.experimentKind": "custom_model_development"}
"""Without this tag, MLflow's UI opens an experiment on the pages for language models."""


_served: set[str] = set()
# It would print a traceback for every error that it then raises, and a line for a new store.
logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)


def _serve_own_calls(uri: str) -> None:
    """So that ``mlflow.pyfunc.load_model`` finds the run, unless the caller has a store of their own."""
    if mlflow.is_tracking_uri_set() and mlflow.get_tracking_uri() not in _served:
        return
    if uses_default_store() and not any(map(os.path.exists, ("mlflow.db", "mlruns"))):
        mlflow.set_tracking_uri(uri)
        os.environ.pop("MLFLOW_TRACKING_URI", None)  # Which that call has set too.
        _served.add(uri)


class Experiment:
    """Opening one shows at once whether the store can be reached."""

    def __init__(self, name: str) -> None:
        self.uri = tracking_uri()
        try:
            check_revision(os.environ.get("MLFLOW_REGISTRY_URI", ""))
            if (artifacts := artifact_root(self.uri)) is None:
                self._open(name, None)
            else:
                Location.of(artifacts.parent).check_lasting("MLFLOW_TRACKING_URI or DIST_DIGNN_HOME")
                artifacts.mkdir(parents=True, exist_ok=True)
                # Two first runs at once would both try to create the tables.
                with FileLock(artifacts / ".lock", timeout=120):
                    create_if_missing(self.uri)
                    check_revision(self.uri)
                    self._open(name, artifacts.as_uri())
                _serve_own_calls(self.uri)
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
            self.id = found.experiment_id if found else self.client.create_experiment(name, artifacts, FOR_TRAINING)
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

    def children(self, run_id: str) -> list[Run]:
        return children_of(self.client, self.client.get_run(run_id))

    def kill_children(self, run_id: str) -> None:
        kill_children(self.client, self.client.get_run(run_id))

    def is_registered(self, run_id: str) -> bool:
        """Whether a model version reads the run's artifacts. A version holds their address, and no copy."""
        # A version that was made by hand may name the run only in its source.
        queries = f"run_id = '{run_id}'", f"source_path LIKE '%/{run_id}/%'"
        return any(self.client.search_model_versions(query) for query in queries)

    def register(self, run_id: str, name: str | None) -> None:
        """Make the run's model a version of the registered model ``name``, unless it is one."""
        if name is None:
            return
        try:
            versions = [v for v in self.client.search_model_versions(f"run_id = '{run_id}'") if v.name == name]
            if not versions:
                run = self.client.get_run(run_id).info
                try:
                    self.client.create_registered_model(name)
                except MlflowException as error:
                    if error.error_code != "RESOURCE_ALREADY_EXISTS":
                        raise
                versions = [self.client.create_model_version(name, f"{run.artifact_uri}/{MODEL_FOLDER}", run_id)]
        except MlflowException as error:
            raise InputError(
                without_passwords(f"The run has finished, but its model was not registered: {first_line(error)}. ")
                + "Mend that, and give the command again with --resume."
            ) from error
        log.info("The model is registered as models:/%s/%s", name, max(int(version.version) for version in versions))

    def unusable(self, error: Exception) -> InputError:
        remedy = "Start it, correct MLFLOW_TRACKING_URI, or unset that to use the local store."
        if uses_default_store():
            remedy = "Set DIST_DIGNN_HOME to a writable folder, or MLFLOW_TRACKING_URI to another store."
        if re.search("disk I/O error|disk is full|No space left|File too large|quota", str(error)):
            remedy = "Check the free space and the quota there."
        cause = without_passwords(f"Cannot use the MLflow store at {self.uri}: {first_line(error)}")
        return InputError(f"{cause}. {remedy_for(error) or remedy}")
