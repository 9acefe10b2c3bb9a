"""Which code and which data a run used."""

import json
import subprocess
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

import xxhash
from mlflow.entities import Dataset, DatasetInput, InputTag

from dist_dignn import __version__
from dist_dignn.graph.store import GraphStore

PACKAGE = Path(__file__).parents[1]


@cache
def code_tags() -> dict[str, str]:
    """The hash also tells uncommitted changes apart, and serves in a job's upload, which has no git history."""
    files = sorted(path for pattern in ("*.py", "*.yaml") for path in PACKAGE.rglob(pattern))
    digest = xxhash.xxh3_64_hexdigest(b"".join(path.read_bytes() for path in files))
    tags = {"dist_dignn.version": __version__, "dist_dignn.code": digest, "mlflow.source.name": "dist-dignn"}
    return tags | ({"mlflow.source.git.commit": commit} if (commit := _commit()) else {})


def _commit() -> str | None:
    with suppress(OSError, subprocess.SubprocessError):
        if (PACKAGE.parent / ".git").exists():
            command = ["git", "-C", str(PACKAGE), "rev-parse", "HEAD"]
            return subprocess.run(command, capture_output=True, text=True, check=True, timeout=10).stdout.strip()
    with suppress(metadata.PackageNotFoundError, KeyError, ValueError):
        origin = json.loads(metadata.distribution("dist-dignn").read_text("direct_url.json") or "")
        return origin["vcs_info"]["commit_id"]
    return None


def data_set(store: GraphStore) -> DatasetInput:
    info = store.info
    profile = {"num_rows": info.nodes, "edges": info.edges, "features": info.features, "task": info.task}
    source = json.dumps({"uri": str(store.location)})
    kind = "local" if store.location.is_local else store.location.uri.partition(":")[0]
    described = Dataset(info.name, info.fingerprint, kind, source, profile=json.dumps(profile))
    return DatasetInput(described, [InputTag("mlflow.data.context", "training")])
