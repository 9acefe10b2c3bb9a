"""The edges' own columns: features, a label, a time and a split. Unlike the ends, they are held whole."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from dist_dignn.data.edge_rows import MOST_CATEGORIES, EdgeData, EdgeRows, commonest
from dist_dignn.data.edges import EDGE
from dist_dignn.data.encoding import LabelType
from dist_dignn.data.info import EdgeInfo
from dist_dignn.errors import InputError
from dist_dignn.tables import names, summary
from dist_dignn.tables.column import Column
from dist_dignn.tables.edge_table import EdgeTable, named_columns
from dist_dignn.tables.encode.features import Feature, dense_rows
from dist_dignn.tables.encode.labels import read_labels
from dist_dignn.tables.encode.leaks import LeakTest
from dist_dignn.tables.encode.selection import select_features
from dist_dignn.tables.encode.splits import read_roles
from dist_dignn.tables.encode.values import ValueReader
from dist_dignn.tables.nodes import Nodes
from dist_dignn.tables.options import ImportOptions


def read_edge_data(
    edges: EdgeTable, nodes: Nodes, options: ImportOptions, task: LabelType | None, facts: dict[str, str]
) -> EdgeData | None:
    """It adds what it has understood to ``facts``."""
    if not named_columns(options):
        return None
    listed = np.concatenate([np.empty(0, EDGE), *edges.numbered()])
    sources, targets = nodes.numbers[listed["source"]], nodes.numbers[listed["target"]]
    kept = np.flatnonzero((sources >= 0) & (targets >= 0) & (listed["weight"] > 0))
    if not len(kept):
        raise InputError(f"{edges.file} has no edges, so they have no columns either. Check the file.")
    rows = EdgeRows.plain(sources, targets, listed["weight"] if options.weight else None)[kept]
    by_name = {name: column.take(kept) for name, column in edges.columns().items()}
    columns = list({by_name[name].name: by_name[name] for name in options.edge_features}.values())
    label, time, split = (by_name.get(name or "") for name in (options.edge_label, options.time, options.edge_split))
    for column, option in ((label, "--edge-label"), (split, "--edge-split")):
        if column and column.name in (feature.name for feature in columns):
            raise InputError(f"The column {column.name!r} is the {option}, so it cannot be in --edge-features too.")

    reader = ValueReader(list(by_name.values()), edges.spelling)
    categorical = [column.name for name, column in by_name.items() if names.lookup([*options.categorical], name)]
    features, left_out = select_features(columns, reader, categorical, [column.name for column in columns])
    for name, reason in left_out.items():
        raise InputError(f"The column {name!r} is {reason}, and cannot be a feature. Leave it out of --edge-features.")
    features = [_narrowed(feature) for feature in features]
    rows = replace(rows, features=dense_rows(features, len(rows)), roles=read_roles(split) if split else None)
    rows = replace(rows, times=_times(time, reader) if time else None)
    named = {"label": label and label.name, "time": time and time.name, "split": split and split.name}
    info = EdgeInfo.model_validate({"columns": [f.encoding for f in features], "spelling": edges.spelling, **named})
    if label:
        labels = read_labels([label], reader, task, label.name in categorical)
        rows, leaks = replace(rows, labels=labels.values), LeakTest(labels)
        info = info.model_copy(update={"task": labels.task, "classes": labels.classes, "label_type": labels.written_as})
        summary.warn_of_edge_leaks([feature for feature in features if leaks.leaks_label(feature.values)])
    facts |= summary.of_edge_features(features)
    return EdgeData(info, rows, pa.table({column.name: column.values for column in columns}))


def _narrowed(feature: Feature) -> Feature:
    encoding, values = feature.encoding, feature.values
    if values.kind == "sparse":
        raise InputError(f"The column {encoding.name!r} holds sparse vectors, but edge features are dense. Convert it.")
    if len(encoding.values) <= MOST_CATEGORIES:
        return feature
    words = [encoding.values[place] for place in commonest(values.matrix.sum(0))]
    return Feature.of(encoding.model_copy(update={"values": words, "width": len(words)}), values, match_case=True)


def _times(column: Column, reader: ValueReader) -> np.ndarray:
    """Dates, or any numbers that grow with time."""
    dated = reader.kind(column) == "date"
    times = reader.read(column, "date").matrix[:, 0] if dated else reader.numbers(column, "Give a date or a number.")
    if (missing := ~np.isfinite(times)).any():
        raise column.refusal(missing, "is no time", "With --time, every edge needs one. Fill it in, or remove the row.")
    return np.asarray(times, np.float64)
