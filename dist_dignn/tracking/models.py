"""Models in MLflow: as a pyfunc, in the registry, and back from an address."""

import shutil
import tempfile
from pathlib import Path

import mlflow.artifacts
import xxhash

from dist_dignn.errors import InputError, first_line
from dist_dignn.storage import Location, home
from dist_dignn.tracking.store import tracking_uri, without_passwords
from dist_dignn.training.model_store import MODEL_FOLDER, ModelInfo


def download_model(address: str) -> Location:
    """A copy in the cache of the model at a ``runs:/`` or ``models:/`` address."""
    address, uri = address.rstrip("/"), tracking_uri()
    if address.startswith("runs:/") and "/" not in address.removeprefix("runs:/"):
        address += f"/{MODEL_FOLDER}"
    (folder := home() / "cache" / "models").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        try:
            found = Path(
                mlflow.artifacts.download_artifacts(address, dst_path=scratch, tracking_uri=uri, registry_uri=uri)
            )
        except Exception as error:
            raise InputError(
                without_passwords(f"Cannot get {address} from the MLflow store at {uri}: {first_line(error)}. ")
                + "Give runs:/RUN_ID, models:/NAME/VERSION or models:/NAME@ALIAS, and check MLFLOW_TRACKING_URI."
            ) from error
        if not (found / ModelInfo.FILE).is_file():
            raise InputError(f"{address} holds no model of dist-dignn. Give a run that has finished.")
        # By content, since an alias may point elsewhere tomorrow.
        target = folder / xxhash.xxh3_64_hexdigest((found / ModelInfo.FILE).read_bytes())
        shutil.copytree(found, target, copy_function=shutil.move, dirs_exist_ok=True)
    return Location.of(target)
