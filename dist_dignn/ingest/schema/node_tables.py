"""The nodes of each type: the rows of its table or of its features, and any more that only keys name."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dist_dignn.ingest.column import Column
from dist_dignn.ingest.feature_files import read_features
from dist_dignn.ingest.ids import as_integers, without_formatting
from dist_dignn.ingest.node_table import NodeTable
from dist_dignn.ingest.nodes import Nodes, matrix_rows
from dist_dignn.ingest.options import ImportOptions, ReadOptions
from dist_dignn.ingest.schema.keys import distinct_keys, find_ids, joined_ids, with_distinct_ids
from dist_dignn.ingest.schema.spec import Schema, TableSpec
from dist_dignn.ingest.schema.tables import Rows
from dist_dignn.storage import Location


@dataclass(frozen=True, eq=False)
class NodeRows:
    """``rows`` are those of the first ids, if the type has a table. ``features`` have a row for every id."""

    ids: pa.Array
    rows: Rows | None
    features: list[Column]

    def padded(self, columns: list[Column]) -> list[Column]:
        """Columns of the table, with an empty cell for each node that it lacks."""
        assert self.rows is not None
        if len(self.rows) == len(self.ids):
            return columns
        nodes = np.arange(len(self.ids))
        return [column.take(np.where(nodes < len(self.rows), nodes, -1)) for column in columns]


def read_tables(schema: Schema, options: ReadOptions) -> dict[str, Rows]:
    return {
        name: Rows.read(name, spec.file, spec.table, tuple(filter(None, [spec.id, *spec.foreign_keys])), options)
        for name, spec in schema.tables.items()
        if spec.file is not None
    }


def read_node_rows(name: str, schema: Schema, tables: dict[str, Rows], options: ReadOptions) -> NodeRows:
    spec = schema.tables.get(name, TableSpec())
    rows = tables.get(name)
    ids = pa.array(np.arange(0 if rows is None else len(rows)))
    listed = None
    if rows is not None:
        if spec.id:
            rows, ids = with_distinct_ids(rows, spec.id, options)
        listed = NodeTable(name, "", Column(spec.id or "row", ids, rows.columns[0].where), [])
    given = None
    if spec.features:
        as_import = ImportOptions(edges="", **options.model_dump(exclude_unset=True))
        given = read_features(Location.of(spec.features), as_import, listed)
        if rows is None:
            ids = _ids_of(given) if given.ids else pa.array(np.arange(len(given.columns[0].values)))
    count = len(ids)
    if options.unknown_nodes == "add" or not (spec.file or spec.features):
        ids = joined_ids([ids, distinct_keys(_keys_to(name, schema, tables), ids)])
    if given is None:
        return NodeRows(ids, rows, [])
    if given.ids:
        order = find_ids(ids, _ids_of(given))
    else:
        order = matrix_rows(given, Nodes(ids[:count], np.arange(count), count), listed, options.feature_rows)
        order = np.pad(order, (0, len(ids) - count), constant_values=-1)
    whole = np.array_equal(order, np.arange(len(given.columns[0].values)))
    return NodeRows(ids, rows, given.columns if whole else [column.take(order) for column in given.columns])


def _ids_of(features: NodeTable) -> pa.Array:
    assert features.ids is not None
    return as_integers(without_formatting(features.ids.values))


def _keys_to(name: str, schema: Schema, tables: dict[str, Rows]) -> list[Column]:
    return [
        tables[table].column(title, "foreign_keys")
        for table, spec in schema.tables.items()
        for title, target in spec.foreign_keys.items()
        if target == name
    ]
