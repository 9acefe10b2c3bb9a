"""Which of the two imports is asked for."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from dist_dignn.errors import InputError
from dist_dignn.graph.store import GraphStore
from dist_dignn.ingest.importer import import_graph
from dist_dignn.ingest.options import ImportOptions, options_for_schema
from dist_dignn.ingest.schema.importer import import_schema
from dist_dignn.ingest.schema.spec import Schema
from dist_dignn.yaml_files import read_config

Importer = Callable[..., tuple[GraphStore, dict[str, str]]]
"""It takes the store's folder, ``overwrite`` and ``executor``."""


def read_schema(file: str | os.PathLike[str]) -> Schema:
    """Its paths are relative to the file."""
    return Schema.of(read_config(Path(file), "schema"), Path(file).name, os.path.dirname(os.path.abspath(file)))


def importer_for(schema: Schema | str | os.PathLike[str] | None, options: Mapping[str, Any]) -> Importer:
    """It checks the schema and the options, and reads no table yet."""
    if schema is not None:
        checked = options_for_schema(options)
        return partial(import_schema, schema if isinstance(schema, Schema) else read_schema(schema), checked)
    if "edges" not in options:
        raise InputError("Give an edge table as --edges, or several tables as --schema.")
    return partial(import_graph, ImportOptions.checked(options))
