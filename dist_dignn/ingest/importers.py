"""Which of the two imports is asked for."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from dist_dignn.errors import InputError
from dist_dignn.graph.store import GraphStore
from dist_dignn.ingest.importer import import_graph
from dist_dignn.ingest.options import ImportOptions, options_for_schema
from dist_dignn.ingest.schema.importer import import_schema
from dist_dignn.ingest.schema.spec import Schema

Importer = Callable[..., tuple[GraphStore, dict[str, str]]]
"""It takes the store's folder, ``overwrite`` and ``executor``."""


def importer_for(schema: Schema | str | os.PathLike[str] | None, options: Mapping[str, Any]) -> Importer:
    """It checks the schema and the options, and reads no table yet."""
    if schema is not None:
        checked = options_for_schema(options)
        return partial(import_schema, schema if isinstance(schema, Schema) else Schema.read(schema), checked)
    if "edges" not in options:
        raise InputError("Give an edge table as --edges, or several tables as --schema.")
    return partial(import_graph, ImportOptions.checked(options))
