"""``--features``: a NumPy or SciPy matrix, a table, or JSON lists of feature ids."""

import io
import json
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from dist_dignn.errors import InputError
from dist_dignn.graph.block import as_rows
from dist_dignn.ingest import names
from dist_dignn.ingest.column import TEXT, Column, listed, shown
from dist_dignn.ingest.encode.values import sparse_column
from dist_dignn.ingest.ids import comparable
from dist_dignn.ingest.node_table import NodeTable, could_be_ids, distinct, id_values, with_rivals
from dist_dignn.ingest.options import ImportOptions
from dist_dignn.ingest.read.layout import Hints
from dist_dignn.ingest.read.lines import decompressed, first_bytes, read_pieces, reading
from dist_dignn.ingest.read.table import index_columns, is_folder, is_parquet, open_table, read_whole
from dist_dignn.storage import Location

FEATURES = "--features"
"""The name of the one column that a matrix or a JSON file gives, so that next month's file may have another name."""


def read_features(location: Location, options: ImportOptions, nodes: NodeTable | None) -> NodeTable:
    if not (is_folder(location) or is_parquet(location)):
        if first_bytes(location).startswith((b"\x93NUMPY", b"PK\x03\x04")):
            return _read_matrix(location)
        start = next(read_pieces(location, options.encoding, 0), (0, ""))[1].lstrip()
        if start.startswith("%%MatrixMarket"):
            return _read_matrix(location)
        if start.startswith(("{", "[")) or ".json" in location.name.lower():
            return _read_json(location, options)
    id_name = nodes.ids.name if nodes and nodes.ids else None
    wanted = [names.key(name) for name in (id_name, options.id) if name] + list(names.IDS)
    table = open_table(location, options, Hints(usual=lambda cells: names.matching(cells, wanted) is not None))
    columns = read_whole(table)
    key = names.matching(table.names, wanted)
    if key is None and len(index_columns(table)) == 1:
        key = 0
    holders = [index for index, column in enumerate(columns) if _holds_ids(column, nodes)] if key is None else [key]
    if nodes and any(not columns[index].values.equals(columns[holders[0]].values) for index in holders):
        candidates = listed([shown(columns[index].name) for index in holders])
        raise InputError(f"In {table.name}, any of the columns {candidates} may hold the ids. Name that one id.")
    ids = columns.pop(holders[0]) if holders else None
    read = NodeTable(table.name, table.describe(), ids, columns, list(table.names), table.separator)
    return read if ids is None else distinct(with_rivals(read, options) if key is None else read, options)


def _holds_ids(column: Column, nodes: NodeTable | None) -> bool:
    """Tell whether a column of any name holds the node ids. Joined by row, such a table would mix up the nodes."""
    if not could_be_ids(column):
        return False
    if nodes is None:
        return True
    known = pc.is_in(comparable(column.values), comparable(id_values(nodes)))
    return pc.mean(known).as_py() > 0.5


def _read_matrix(location: Location) -> NodeTable:
    from scipy.io import mmread

    remedy = "Save a matrix of numbers with numpy.save, scipy.sparse.save_npz or scipy.io.mmwrite."
    with reading(location.name, remedy), location.open() as file:
        if first_bytes(location).startswith(b"PK"):
            with np.load(file, allow_pickle=False) as archive:
                only = archive[archive.files[0]] if len(archive.files) == 1 else None
            file.seek(0)
            matrix = scipy.sparse.csr_array(scipy.sparse.load_npz(file)) if only is None else only
        elif not first_bytes(location).startswith(b"\x93NUMPY"):
            with decompressed(location) as text:
                matrix = mmread(io.BytesIO(text.read()), spmatrix=False)
            matrix = matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()
        else:
            matrix = np.load(location.uri, "r") if location.is_local else np.load(file)
        matrix = matrix[:, None] if matrix.ndim == 1 else matrix
        if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or 0 in matrix.shape:
            raise ValueError(f"it holds {matrix.dtype} of shape {matrix.shape}")
        kind = np.float64 if matrix.dtype.itemsize > 4 else np.float32
        if isinstance(matrix, np.ndarray):
            values = as_rows(matrix, kind)
        else:
            matrix.check_format(full_check=True)
            values = sparse_column(matrix.astype(kind))
    column = Column(FEATURES, values, lambda row: f"{location.name}, row {row} (from 0)")
    return NodeTable(location.name, f"a matrix of {matrix.shape[0]:,} × {matrix.shape[1]:,}", None, [column])


def _read_json(location: Location, options: ImportOptions) -> NodeTable:
    form = 'It should map each id to a list, as in {"17": [3, 41]}.'

    def refuse_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping = dict(pairs[::-1] if options.repeated_nodes == "first" else pairs)
        if len(mapping) < len(pairs) and options.repeated_nodes == "error":
            ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
            raise InputError(
                f"{location.name}: node {shown(key)} is listed twice. "
                "Remove one, or pass --repeated-nodes first or last."
            )
        return mapping

    text = "".join(piece for _, piece in read_pieces(location, options.encoding))
    try:
        content = json.loads(text, object_pairs_hook=refuse_repeats)
    except json.JSONDecodeError as error:
        raise InputError(f"{location.name}, line {error.lineno}, column {error.colno}: {error.msg}. {form}") from error
    except RecursionError as error:
        raise InputError(f"{location.name} is nested too deeply. {form}") from error
    keys = list(content) if isinstance(content, dict) else None
    rows = list(content.values()) if keys is not None else content

    def where(row: int) -> str:
        return f"{location.name}, key {shown(keys[row])}" if keys else f"{location.name}, item {row} (from 0)"

    if not rows:
        raise InputError(f"{location.name} is empty. {form}")
    for number, row in enumerate(rows):
        if row is not None and not (isinstance(row, list) and {list, dict}.isdisjoint(map(type, row))):
            raise InputError(f"{where(number)}: {str(row)[:60]} is not a list of numbers or of words. {form}")
    try:
        values = pa.array(rows)
    except (pa.ArrowException, OverflowError):  # Words beside numbers, or numbers beyond 64 bits.
        values = pa.array([row and [None if x is None else str(x) for x in row] for row in rows], pa.large_list(TEXT))
    ids = None if keys is None else Column("keys", pa.array(keys, TEXT), where)
    return NodeTable(location.name, "JSON", ids, [Column(FEATURES, values, where)])
