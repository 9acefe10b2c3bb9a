"""The folder that ``--out`` names."""

from dist_dignn.config import Config
from dist_dignn.errors import InputError
from dist_dignn.manifest import Manifest
from dist_dignn.storage import Location


class RunInfo(Manifest):
    KIND, VERSION, FILE = "run", 1, "run.json"
    REMEDY = "Start again with another --out."

    config: Config
    graph: str
    fingerprint: str
    mlflow_run_id: str


def check_out(out: Location) -> None:
    """Refuse a folder in which a run would overwrite something, or which cannot be made."""
    if RunInfo.is_in(out):
        raise InputError(f"{out} already holds a run. Choose another --out.")
    if out.is_file() or any(not child.name.startswith(".") for child in out.children()):
        raise InputError(f"{out} exists and is not an empty folder. Choose another --out.")
    nearest = out
    while not nearest.exists() and nearest != nearest.parent:
        nearest = nearest.parent
    if nearest.is_file() or not nearest.is_writable():
        raise InputError(f"Cannot write to {out}: {nearest} is not a writable folder. Choose another --out.")
