"""Which MLflow store is used."""

import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from dist_dignn.storage import home

SQLITE = "sqlite:///"


def uses_default_store() -> bool:
    return not os.environ.get("MLFLOW_TRACKING_URI")


def tracking_uri() -> str:
    return f"{SQLITE}{home() / 'mlflow.db'}" if uses_default_store() else os.environ["MLFLOW_TRACKING_URI"]


def artifact_root(uri: str) -> Path | None:
    """Beside a SQLite file. MLflow's own default would leave ``mlruns/`` in whichever folder a run started from."""
    return Path(uri.removeprefix(SQLITE)).absolute().with_name("mlflow-artifacts") if uri.startswith(SQLITE) else None


def remedy_for(error: Exception) -> str | None:
    """What to do about a server's refusal, if ``error`` is one."""
    # This 403 comes before the login is looked at, but has the code of a missing permission.
    if "Invalid Host header" in str(error):
        return (
            f"The server does not answer to the name {urlsplit(tracking_uri()).hostname}. Start it with that name in "
            "HOST_NAMES (cluster/mlflow), or with that name and its port in `mlflow server --allowed-hosts`."
        )
    if getattr(error, "error_code", None) in ("UNAUTHENTICATED", "PERMISSION_DENIED", "CUSTOMER_UNAUTHORIZED"):
        return "Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD to a login that has the permission."
    return None


def without_passwords(text: str) -> str:
    return re.sub(r"(?<=://)[^/@\s]+@", "", text)
