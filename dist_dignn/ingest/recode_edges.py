"""Another graph's edge table as a trained model must see it."""

import logging
from dataclasses import replace

import numpy as np
import pyarrow as pa

from dist_dignn.errors import InputError
from dist_dignn.graph.block import UNLABELLED
from dist_dignn.graph.edge_rows import EdgeData
from dist_dignn.graph.info import EdgeInfo, GraphInfo
from dist_dignn.graph.labels import LABEL_FORMATS
from dist_dignn.graph.store import EDGE_COLUMNS, GraphStore
from dist_dignn.ingest.column import Column
from dist_dignn.ingest.encode.features import dense_rows
from dist_dignn.ingest.encode.labels import Labels
from dist_dignn.ingest.encode.stored import encode_as, model_reader
from dist_dignn.ingest.units import check_units

log = logging.getLogger(__name__)


def differs_in_edges(info: GraphInfo, trained: GraphInfo) -> bool:
    own, wanted = (graph.edge_table or EdgeInfo() for graph in (info, trained))
    return any(getattr(own, key) != getattr(wanted, key) for key in ("columns", "label", "task", "classes", "directed"))


def recoded_edges(store: GraphStore, trained: GraphInfo, *, features: bool, allow_drift: bool) -> EdgeData:
    """It has the model's ``features``, if those are wanted, and for the edge task the model's classes."""
    name = store.info.name
    own = store.info.edge_table or EdgeInfo()
    wanted = trained.edge_table or EdgeInfo()
    rows = store.edges()
    table = store.columns(EDGE_COLUMNS) if store.info.edge_table else pa.table({})
    columns = [
        Column(title, table[title].combine_chunks(), lambda row: f"{name}, edge {row + 1}")
        for title in table.column_names
    ]
    remedy = "Import it with that in --edge-features." if trained.encoding else "Give it the same edge attributes."
    encodings = wanted.columns if features else []
    reader = model_reader(columns, own.spelling, wanted.spelling)
    encoded = encode_as(encodings, columns, reader, f"which the edges of {name} lack. {remedy}")
    if not allow_drift:
        check_units(encoded, name)
    rows = replace(rows, features=dense_rows(encoded, len(rows)))
    info = own.model_copy(update={"columns": encodings, "directed": wanted.directed})
    if trained.pair_task == "edge":
        rows = replace(rows, labels=_labels(rows.labels, len(rows), own, wanted, name))
        info = info.model_copy(update=wanted.model_dump(include={"label", "task", "classes", "label_type"}))
    return EdgeData(info, rows, pa.table({}))


def _labels(values: np.ndarray | None, rows: int, own: EdgeInfo, wanted: EdgeInfo, name: str) -> np.ndarray:
    form = LABEL_FORMATS[wanted.task]
    classes = len(wanted.classes)
    if values is None or not own.labelled:
        log.warning("No edge of %s has a label, but the model reads the known ones. Give --edge-label.", name)
        return form.unlabelled(rows, classes)
    if form.is_amount and own.classes and own.label_type == "integer" and values.ndim == 1:
        return np.array([*map(float, own.classes), np.nan])[values]
    if own.task != wanted.task:
        raise InputError(
            f"The model is for {wanted.task}, but the edges' label in {name} is for {own.task}. "
            f"Import it with --task {wanted.task}."
        )
    labels = Labels(own.task, values, own.classes).with_classes_of(wanted.classes, wanted.spelling.match_case)
    if unseen := labels.classes[classes:]:
        log.warning("The model has never seen the class %r, so such edges count as unlabelled.", unseen[0])
    if form.is_amount:
        return labels.values
    return (
        labels.values[:, :classes] if form.is_matrix else np.where(labels.values < classes, labels.values, UNLABELLED)
    )
