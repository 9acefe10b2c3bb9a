"""Which MLflow store is used."""

import os
import re
from pathlib import Path

from dist_dignn.storage import home

SQLITE = "sqlite:///"


def uses_default_store() -> bool:
    return not os.environ.get("MLFLOW_TRACKING_URI")


def tracking_uri() -> str:
    return f"{SQLITE}{home() / 'mlflow.db'}" if uses_default_store() else os.environ["MLFLOW_TRACKING_URI"]


def artifact_root(uri: str) -> Path | None:
    """Beside a SQLite file. MLflow's own default would leave ``mlruns/`` in whichever folder a run started from."""
    return Path(uri.removeprefix(SQLITE)).absolute().with_name("mlflow-artifacts") if uri.startswith(SQLITE) else None


def without_passwords(text: str) -> str:
    return re.sub(r"(?<=://)[^/@\s]+@", "", text)
