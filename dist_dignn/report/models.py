"""Models in MLflow: in the registry, and back from an address."""

import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import xxhash
from mlflow import MlflowClient

from dist_dignn.errors import InputError, first_line
from dist_dignn.prediction.model_store import MODEL_FOLDER, ModelInfo
from dist_dignn.report.experiment import Experiment
from dist_dignn.report.mlflow_run import upload
from dist_dignn.report.sqlite_store import check_revision, is_missing
from dist_dignn.report.store import remedy_for, tracking_uri, without_passwords
from dist_dignn.storage import Location, cache_root, home

log = logging.getLogger(__name__)


def log_files(experiment_name: str, run_id: str, files: list[Location]) -> None:
    """Add artifacts to a run, or say why not."""
    try:
        experiment = Experiment(experiment_name)
        if experiment.status_of(run_id) is None:
            raise InputError(f"This MLflow store does not have the run {run_id}")
        for file in files:
            upload(experiment, run_id, file)
    except Exception as error:
        log.warning("%s is not logged to MLflow: %s.", files[0].name, without_passwords(first_line(error)))


def _resolve(client: MlflowClient, address: str) -> tuple[str, str]:
    """The run, and the path among its artifacts. MLflow's own lookup would open its default store instead of ours."""
    kind, _, rest = address.partition(":/")
    name, _, tail = rest.strip("/").partition("/")
    if kind == "runs":
        return name, tail or MODEL_FOLDER
    if "@" in name:
        version = client.get_model_version_by_alias(*name.split("@", 1))
    elif tail.isdecimal():
        version = client.get_model_version(name, tail)
    elif tail.lower() in ("", "latest"):
        version = max(client.get_registered_model(name).latest_versions, key=lambda found: int(found.version))
    else:
        raise ValueError(f"{tail!r} is no version")
    return version.run_id or "", MODEL_FOLDER


@contextmanager
def _client_for(address: str) -> Iterator[MlflowClient]:
    """Whatever goes wrong with it is said to be about getting ``address``."""
    uri = tracking_uri()
    try:
        registry = os.environ.get("MLFLOW_REGISTRY_URI") or uri
        for store in {uri, registry}:
            if is_missing(store):  # The client would create it, and not in one transaction.
                raise FileNotFoundError(f"{store} does not exist")
            check_revision(store)
        yield MlflowClient(uri, registry)
    except InputError:
        raise
    except Exception as error:
        remedy = "Give runs:/RUN_ID, models:/NAME/VERSION or models:/NAME@ALIAS, and check MLFLOW_TRACKING_URI."
        raise InputError(
            without_passwords(f"Cannot get {address} from the MLflow store at {uri}: {first_line(error)}. ")
            + (remedy_for(error) or remedy)
        ) from error


def run_of(address: str) -> str:
    """The id of the run that a ``runs:/`` or ``models:/`` address names now."""
    with _client_for(address) as client:
        return _resolve(client, address)[0]


def download_model(address: str) -> Location:
    """A copy in the cache of the model at a ``runs:/`` or ``models:/`` address."""
    cache = cache_root() if cache_root().is_local else Location.of(home() / "cache")
    with cache.accessing():
        (folder := Path(cache.uri, "models")).mkdir(parents=True, exist_ok=True)
        download = tempfile.TemporaryDirectory(dir=folder)
    with download as scratch:
        with _client_for(address) as client:
            found = Path(client.download_artifacts(*_resolve(client, address), scratch))
        if not (found / ModelInfo.FILE).is_file():
            raise InputError(f"{address} holds no model of dist-dignn. Give a run that has finished.")
        # By content, since an alias may point elsewhere tomorrow.
        target = folder / xxhash.xxh3_64_hexdigest((found / ModelInfo.FILE).read_bytes())
        shutil.copytree(found, target, copy_function=shutil.move, dirs_exist_ok=True)
    return Location.of(target)
