"""One MLflow run. A thread sends what is logged in batches, so that training never waits for the store."""

import logging
import tempfile
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self

from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from dist_dignn.config import Plan
from dist_dignn.errors import TrainingError, first_line
from dist_dignn.graph.store import GraphStore
from dist_dignn.report.experiment import Experiment
from dist_dignn.report.provenance import code_tags, data_set
from dist_dignn.report.store import without_passwords
from dist_dignn.report.watchdog import ATTEMPT, Watchdog
from dist_dignn.storage import Location

log = logging.getLogger(__name__)
SEND_EVERY_S = 2
BATCH = 1000
"""The most metrics that MLflow takes in one call."""
RESUMED_FROM = "dist_dignn.resumed_from"


def to_metrics(metrics: Mapping[str, float], step: int) -> list[Metric]:
    now = int(time.time() * 1000)
    return [Metric(name, value, now, step) for name, value in metrics.items()]


class MlflowRun:
    """Continues the run ``earlier``, or starts one. Leaving it ends the run.

    A run whose model is registered is never continued, since its artifacts are that version's weights.
    """

    def __init__(
        self, experiment: Experiment, config: Plan, store: GraphStore, out: Location, earlier: str | None
    ) -> None:
        self.experiment = experiment
        self.client = experiment.client
        self._config = config
        self.artifacts: list[Location] = []
        """The files and folders that are uploaded at the end, if they exist by then."""
        self._logged: dict[str, int] = {}
        """The last step of each family of curves."""
        if earlier and experiment.status_of(earlier) is None:
            log.warning("This MLflow store does not have the run %s, so the whole history goes to a new one.", earlier)
            earlier = None
        self.tags = {**code_tags(), "dist_dignn.out": str(out), "graph.id": store.info.fingerprint, **config.tags}
        tags = self.tags | {ATTEMPT: uuid.uuid4().hex}
        name = config.run_name or out.name
        try:
            if earlier and experiment.is_registered(earlier):
                log.info("The model of the MLflow run %s is registered, so a new run gets the new model", earlier)
                tags[RESUMED_FROM] = earlier
                earlier = None
            self.id: str = earlier or self.client.create_run(experiment.id, run_name=name, tags=tags).info.run_id
            if earlier:
                self._continue(tags, config.run_name)
            else:
                self.client.log_inputs(self.id, [data_set(store)])
        except Exception as error:
            raise experiment.unusable(error) from error
        self._continued = earlier is not None
        self._watchdog = Watchdog(experiment.uri, self.id, tags[ATTEMPT])
        self._unsent: list[Metric] = []
        self._actions: deque[Callable[[], object]] = deque()
        self._closing = threading.Event()
        self._down = False
        self._sender = threading.Thread(target=self._keep_sending, name="mlflow", daemon=True)
        self._sender.start()

    def _continue(self, tags: dict[str, str], name: str | None) -> None:
        self.client.log_batch(self.id, tags=[RunTag(key, value) for key, value in tags.items()])
        self.client.update_run(self.id, "RUNNING", name)
        for key in self.client.get_run(self.id).data.metrics:
            if key.rpartition("/")[2] == "loss":
                history = self.client.get_metric_history(self.id, key)
                self._logged[key.removesuffix("loss")] = max(point.step for point in history)

    def enqueue(self, action: Callable[[], object]) -> None:
        """Have the sender call it, in turn, and again until the store answers."""
        self._actions.append(action)

    def log_params(self, parameters: Mapping[str, Any]) -> None:
        self.enqueue(partial(self._send_parameters, {key: str(value) for key, value in parameters.items()}))

    def _send_parameters(self, parameters: dict[str, str]) -> None:
        known = self.client.get_run(self.id).data.params
        # MLflow cannot change a parameter, so one that changes on resuming becomes a tag.
        changed = [RunTag(f"resumed.{key}", new) for key, new in parameters.items() if known.get(key, new) != new]
        new_ones = [Param(key, value) for key, value in parameters.items() if key not in known]
        self.client.log_batch(self.id, params=new_ones, tags=changed)

    def log_curves(self, prefix: str, metrics: Mapping[str, float], step: int) -> None:
        """Steps that are repeated after a restart have the same values again, and are logged once."""
        if step > self._logged.get(prefix, 0):
            self._logged[prefix] = step
            self.log({prefix + name: value for name, value in metrics.items()}, step)

    def log(self, metrics: Mapping[str, float], step: int = 0) -> None:
        self._unsent.extend(to_metrics(metrics, step))

    def _send(self) -> None:
        # Only this method removes items, and only from the front, so adding needs no lock.
        while self._actions:
            try:
                self._actions[0]()
            except MlflowException as error:
                if error.error_code not in ("INVALID_PARAMETER_VALUE", "RESOURCE_DOES_NOT_EXIST"):
                    raise
                log.warning("MLflow refused a record (%s). The rest is logged.", first_line(error))
            self._actions.popleft()
        while batch := self._unsent[:BATCH]:
            self.client.log_batch(self.id, metrics=batch)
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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, cause: BaseException | None, traceback: object) -> None:
        """Send what is left, and the artifacts. A failure here costs no result."""
        self._closing.set()
        self._sender.join()
        try:
            self._send()
            self.experiment.kill_children(self.id)
            if cause is None and self._continued and self.experiment.is_registered(self.id):
                self.client.set_terminated(self.id, "KILLED")
                raise TrainingError(
                    f"The earlier model of the MLflow run {self.id} was registered during training, and is kept. The "
                    "new one is in the run's folder. Give the command again with --resume to log it in a new run."
                )
            status = "FINISHED" if cause is None else "FAILED" if isinstance(cause, Exception) else "KILLED"
            if isinstance(cause, Exception):
                self.client.set_tag(self.id, "error", without_passwords(first_line(cause)))
            for artifact in self.artifacts:
                upload(self.experiment, self.id, artifact)
            self.client.set_terminated(self.id, status)
        except TrainingError:
            raise
        except Exception as error:
            log.warning(
                "The MLflow run is incomplete (%s). Everything is in the run's own folder, and --resume sends it.",
                without_passwords(first_line(error)),
            )
        else:
            self.experiment.register(self.id, None if cause else self._config.registered_model)
        finally:
            self._watchdog.stop()


def upload(experiment: Experiment, run_id: str, artifact: Location, folder: str | None = None) -> None:
    if not artifact.is_file():
        for child in artifact.children():
            upload(experiment, run_id, child, f"{folder}/{artifact.name}" if folder else artifact.name)
    elif artifact.is_local:
        experiment.client.log_artifact(run_id, artifact.uri, folder)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, artifact.name).write_bytes(artifact.read_bytes())
            upload(experiment, run_id, Location.of(scratch) / artifact.name, folder)
