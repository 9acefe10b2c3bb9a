"""``import``, from Python."""

import logging
import os
import tempfile
from pathlib import Path
from typing import Any

import xxhash

from dist_dignn.graph.describe import import_summary
from dist_dignn.ingest import importer
from dist_dignn.ingest.objects import write_object
from dist_dignn.ingest.options import ImportOptions
from dist_dignn.report.messages import messages_shown
from dist_dignn.runtime.executors import open_executor
from dist_dignn.storage import Location, cache_root

log = logging.getLogger(__name__)


def import_graph(
    edges: Any,
    nodes: Any = None,
    features: Any = None,
    *,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    address: str | None = None,
    quiet: bool = False,
    **options: Any,
) -> str:
    """Make a graph store of tables, as ``dist-dignn import`` does.

    Args:
        edges: A DataFrame, an Arrow table, a dict of columns, or the path of a file or a folder.
        nodes: The same, with the nodes' ids, labels and features.
        features: The same, or a NumPy array or a SciPy sparse matrix.
        out: The store's folder. By default it lies in the cache, where the same tables and options get the same one.
        overwrite: Replace a store that is already in ``out``.
        workers: Read and sort the edges on so many Ray workers.
        address: The Ray cluster for them.
        quiet: Print warnings only.
        options: Any other option of ``import``, such as ``label="churned"`` or ``edge_features=["amount", "type"]``.

    Returns:
        The store's path, which ``train``, ``tune`` and ``Model.predict`` take as their graph.

    Raises:
        DistDignnError: For bad input, with the cause and the remedy.
    """
    tables = {"edges": edges, "nodes": nodes, "features": features}
    options = {key: value for key, value in options.items() if value is not None}
    ImportOptions.checked(options | {"edges": ""})  # Before a large table is written.
    content = xxhash.xxh3_64(repr(sorted(options.items())).encode())
    with tempfile.TemporaryDirectory(prefix="dist-dignn-") as scratch, messages_shown(quiet):
        for name, given in tables.items():
            if isinstance(given, str | os.PathLike):
                options[name] = os.fspath(given)
                content.update(repr((name, Location.of(given).versions())).encode())
            elif given is not None:
                options[name] = os.path.join(scratch, name)
                content.update(name.encode() + write_object(given, Path(options[name])))
        place = Location.of(out or cache_root() / f"imported-{content.hexdigest()}")
        checked = ImportOptions.checked(options)
        with open_executor(workers, address) as executor:
            store, facts = importer.import_graph(checked, place, overwrite=overwrite or not out, executor=executor)
        if not quiet:
            log.info("%s", import_summary(store, facts))
    return place.uri
