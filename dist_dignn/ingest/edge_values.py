"""The edges' own columns: features, a label, a time and a split. Unlike the ends, they are held whole."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from dist_dignn.errors import InputError
from dist_dignn.graph.edge_rows import MAX_CATEGORIES, EdgeData, EdgeRows, commonest
from dist_dignn.graph.encoding import LabelType
from dist_dignn.graph.info import EdgeInfo
from dist_dignn.graph.scaling import fit_numbers
from dist_dignn.graph.sorted_edges import Edges
from dist_dignn.ingest import names, summary
from dist_dignn.ingest.edge_table import EdgeTable, named_columns
from dist_dignn.ingest.encode import text
from dist_dignn.ingest.encode.features import Feature, dense_rows
from dist_dignn.ingest.encode.labels import read_labels, without_minus_one
from dist_dignn.ingest.encode.leaks import LeakTest
from dist_dignn.ingest.encode.selection import select_features
from dist_dignn.ingest.encode.splits import read_splits
from dist_dignn.ingest.encode.values import ValueReader
from dist_dignn.ingest.nodes import Nodes
from dist_dignn.ingest.options import ImportOptions
from dist_dignn.ingest.times import NodeTimes, read_times


def read_edge_data(
    edges: EdgeTable,
    nodes: Nodes,
    options: ImportOptions,
    task: LabelType | None,
    node_times: NodeTimes | None,
    facts: dict[str, str],
) -> EdgeData | None:
    """Read the edges' features, label, time and split, and add a summary of them to ``facts``."""
    if not (named_columns(options) or node_times):
        return None
    pieces = list(map(edges.reader(nodes.numbers), edges.pieces))
    if not any(piece.kept().any() for piece in pieces):
        raise InputError(f"{edges.file} has no edges, so they have no columns either. Check the file.")
    listed = Edges(*(None if some[0] is None else np.concatenate(some) for some in zip(*pieces, strict=True)))  # type: ignore[arg-type]
    kept = np.flatnonzero(listed.kept())
    rows = EdgeRows.plain(*listed.take(kept))
    by_name = {name: column.take(kept) for name, column in (edges.columns() if named_columns(options) else {}).items()}
    columns = list({by_name[name].name: by_name[name] for name in options.edge_features}.values())
    label, time, split = (by_name.get(name or "") for name in (options.edge_label, options.time, options.edge_split))
    for column, option in ((label, "--edge-label"), (split, "--edge-split")):
        if column and column.name in (feature.name for feature in columns):
            raise InputError(f"The column {column.name!r} is the {option}, so it cannot be in --edge-features too.")

    reader = ValueReader([*by_name.values()], edges.spelling, text_model=options.text_model, text_width=text.NARROW)
    categorical = [column.name for name, column in by_name.items() if names.lookup([*options.categorical], name)]
    features, left_out = select_features(columns, reader, categorical, [column.name for column in columns])
    for name, reason in left_out.items():
        raise InputError(f"The column {name!r} is {reason}, and cannot be a feature. Leave it out of --edge-features.")
    features = [narrowed(feature) for feature in features]
    times = None
    if time:
        times = read_times(time, reader, True, "With --time, every edge needs one. Fill it in, or remove the row.")
    if node_times:
        if time and times is not None:
            node_times.check_edge_times(time.name, times, dated=reader.kind(time) == "date")
        # An edge is no older than its ends.
        times = np.maximum(*node_times.times[[rows.sources, rows.targets]]) if times is None else times
        features = [_fitted_on(feature, times < node_times.cuts[0]) for feature in features]
    rows = replace(rows, features=dense_rows(features, len(rows)), roles=read_splits(split) if split else None)
    rows = replace(rows, times=times)
    named = {"label": label and label.name, "time": time and time.name, "split": split and split.name}
    encodings = [feature.encoding for feature in features]
    directed = bool(options.directed or options.bipartite)
    info = EdgeInfo.model_validate({"columns": encodings, "spelling": edges.spelling, "directed": directed, **named})
    if label:
        labels = read_labels([label], reader, task, label.name in categorical)
        labels = labels if label.name in categorical else without_minus_one(labels)
        rows = replace(rows, labels=labels.values)
        leaks = LeakTest(labels)
        info = info.model_copy(update={"task": labels.task, "classes": labels.classes, "label_type": labels.written_as})
        summary.warn_of_edge_leaks([feature for feature in features if leaks.leaks_label(feature.values)])
    facts |= summary.of_edge_features(features)
    return EdgeData(info, rows, pa.table({column.name: column.values for column in columns}))


def _fitted_on(feature: Feature, past: np.ndarray) -> Feature:
    """Fit the scaling on the ``past`` edges only, so that the statistics of later ones do not leak into training."""
    matrix = feature.values.matrix
    encoding = feature.encoding
    if encoding.kind == "text" or not (isinstance(matrix, np.ndarray) and (abs(matrix[past]) > 0).any()):
        return feature
    return replace(feature, encoding=fit_numbers(encoding.name, feature.values.kind, matrix[past]))


def narrowed(feature: Feature) -> Feature:
    """With only the commonest categories, since edge features are dense."""
    encoding = feature.encoding
    values = feature.values
    if values.kind == "sparse":
        raise InputError(f"The column {encoding.name!r} holds sparse vectors, but edge features are dense. Convert it.")
    if len(encoding.values) <= MAX_CATEGORIES:
        return feature
    words = [encoding.values[index] for index in commonest(values.matrix.sum(0))]
    return Feature.of(encoding.model_copy(update={"values": words, "width": len(words)}), values, match_case=True)
