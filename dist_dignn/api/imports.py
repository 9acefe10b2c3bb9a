"""``import``, from Python."""

import logging
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import xxhash

from dist_dignn.errors import InputError
from dist_dignn.graph.describe import import_summary
from dist_dignn.ingest.importers import importer_for, read_schema
from dist_dignn.ingest.objects import ObjectFiles
from dist_dignn.ingest.schema.spec import EXAMPLES, Schema
from dist_dignn.report.messages import messages_shown
from dist_dignn.runtime.executors import open_executor
from dist_dignn.storage import Location, cache_root

log = logging.getLogger(__name__)


def import_graph(
    edges: Any = None,
    nodes: Any = None,
    features: Any = None,
    *,
    schema: Any = None,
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
        schema: In place of those three, the path of a schema file, or its content as a dict. There a ``file`` may be
            any table in memory, and ``features`` any matrix.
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
    tables = {name: given for name, given in tables.items() if given is not None}
    options = {key: value for key, value in options.items() if value is not None}
    if schema is None:
        importer_for(None, options | dict.fromkeys(tables, ""))  # Before a large table is written.
    with tempfile.TemporaryDirectory(prefix="dist-dignn-") as scratch, messages_shown(quiet):
        files = ObjectFiles(Path(scratch))
        paths = {name: files.path_of(given, name, is_matrix=name == "features") for name, given in tables.items()}
        described = None if schema is None else _with_paths(schema, files)
        run = importer_for(described, options | paths)
        content = repr((sorted(options.items()), files.contents, described)).replace(scratch, "")
        place = Location.of(out or cache_root() / f"imported-{xxhash.xxh3_64_hexdigest(content.encode())}")
        with open_executor(workers, address) as executor:
            store, facts = run(place, overwrite=overwrite or not out, executor=executor)
        if not quiet:
            log.info("%s", import_summary(store, facts))
    return place.uri


def _with_paths(schema: Any, files: ObjectFiles) -> Schema:
    """The schema, with a file for each table that it has in memory."""

    def with_paths(entry: Any, name: str) -> Any:
        if not isinstance(entry, Mapping):
            return entry
        given = {key: entry[key] for key in ("file", "features") if entry.get(key) is not None}
        paths = {key: files.path_of(own, name, is_matrix=key == "features") for key, own in given.items()}
        return {**entry, **paths}

    if isinstance(schema, str | os.PathLike):
        read = read_schema(schema)
        for file in read.files:
            files.path_of(file, "")
        return read
    if not isinstance(schema, Mapping):
        raise InputError(f"schema is a {type(schema).__name__}, but it should be a dict or the path of a YAML file.")
    content = dict(schema)
    if isinstance(tables := content.get("tables"), Mapping):
        content["tables"] = {name: with_paths(entry, str(name)) for name, entry in tables.items()}
    if EXAMPLES in content:
        content[EXAMPLES] = with_paths(content[EXAMPLES], EXAMPLES)
    return Schema.of(content, "The schema")
