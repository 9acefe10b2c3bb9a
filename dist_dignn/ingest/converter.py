"""Another graph as a trained model must see it: with the model's own features and classes."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import xxhash

from dist_dignn.errors import InputError
from dist_dignn.graph.block import UNLABELLED, UNUSED, NodeBlock, is_labelled
from dist_dignn.graph.edge_rows import EdgeData
from dist_dignn.graph.encoding import Encoding
from dist_dignn.graph.info import EdgeInfo, GraphInfo
from dist_dignn.graph.labels import LABEL_FORMATS
from dist_dignn.graph.store import EDGE_COLUMNS, Graph, GraphStore, cached_store
from dist_dignn.ingest import names
from dist_dignn.ingest.column import Column, shown
from dist_dignn.ingest.encode.features import FeatureMatrix, dense_rows
from dist_dignn.ingest.encode.labels import Labels, read_labels
from dist_dignn.ingest.encode.stored import encode_as, model_reader
from dist_dignn.ingest.encode.values import ValueReader
from dist_dignn.ingest.units import check_units
from dist_dignn.storage import Location

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Converter:
    """The encodings that were fitted when the training graph was imported, to be called on any graph.

    Attributes:
        trained: The manifest of the training graph, which has them.
        cache: Where a converted graph is written.
        allow_drift: Whether to take a column that seems to have another unit than in training.
    """

    trained: GraphInfo
    cache: Location
    allow_drift: bool = False

    def check(self, info: GraphInfo, reads_edge_table: bool) -> None:
        """Warn of, or refuse, a graph that was imported in another way than the training graph."""
        trained = self.trained
        if info.symmetric != trained.symmetric and info.entries > info.self_loops:
            kinds = ["directed", "undirected"]
            log.warning(
                "%s is %s, but the model's graph was %s.", info.name, kinds[info.symmetric], kinds[trained.symmetric]
            )
        if trained.side_checksums and not info.side_checksums:
            log.warning("The model's graph was bipartite, but %s is not. Import both alike (--bipartite).", info.name)
        if reads_edge_table and info.end_names and info.end_names == trained.end_names[::-1] != trained.end_names:
            raise InputError(
                f"The edges of {info.name} lead from {info.end_names[0]!r} to {info.end_names[1]!r}, but the model's "
                "the other way. Import it with --source and --target swapped."
            )
        if info.weighted != trained.weighted:
            log.warning(
                "Only one of %s and the model's graph has edge weights. Import both alike (--weight).", info.name
            )

    def has_same_features(self, info: GraphInfo) -> bool:
        return (info.encoding, info.features) == (self.trained.encoding, self.trained.features)

    def has_same_labels(self, info: GraphInfo) -> bool:
        return all(getattr(info, key) == getattr(self.trained, key) for key in ("task", "classes", "graph_level"))

    def has_same_edge_columns(self, info: GraphInfo) -> bool:
        own, wanted = (graph.edge_table or EdgeInfo() for graph in (info, self.trained))
        keys = "columns", "label", "task", "classes", "directed"
        return all(getattr(own, key) == getattr(wanted, key) for key in keys)

    def features(self, store: GraphStore) -> FeatureMatrix | None:
        """The values are read as this graph's files write them. Nothing if the store's own features are right."""
        info = store.info
        wanted = self.trained.encoding
        if wanted is None:
            if info.encoding is not None or info.features != self.trained.features:
                found = "was imported from tables" if info.encoding else f"has {info.features:,}"
                raise InputError(
                    f"The model takes {self.trained.features:,} features as they are, but {info.name} {found}. "
                    "Give it in the same form as the graph that the model was trained on."
                )
            return None
        if info.encoding is None:
            raise InputError(
                f"The model was trained on imported tables, but {info.name} is none. Import its tables too."
            )
        _check_unnamed_columns(info.encoding, wanted, info.name)
        columns = _node_columns(store)
        reader = model_reader(columns, info.encoding.spelling, wanted.spelling)
        features = encode_as(wanted.columns, columns, reader, f"which {info.name} lacks. Import it with that.")
        if not self.allow_drift:
            check_units(features, info.name)
        return FeatureMatrix(features)

    def node_labels(self, store: GraphStore) -> Labels:
        """In the graph's own classes. One that was imported without --label may still have the model's column."""
        trained = self.trained
        own = store.info.encoding
        if own is None or trained.encoding is None:
            return _stored_labels(store, trained)
        columns = _node_columns(store)
        titles = [column.name for column in columns]
        indices = [names.lookup(titles, title) for title in trained.encoding.labels]
        if any(indices) and not all(indices):
            missing = trained.encoding.labels[indices.index([])]
            raise InputError(f"{store.info.name} lacks the label column {missing!r}. Give all of them, or none.")
        if not all(indices):
            indices = [names.lookup(titles, title) for title in own.labels]
        if not indices:
            return Labels.none(store.info.nodes)
        reader = model_reader(columns, own.spelling, trained.encoding.spelling)
        return self.read_labels([columns[found[0]] for found in indices], reader)

    def read_labels(self, columns: list[Column], reader: ValueReader) -> Labels:
        """For the model's task. A word for a missing value is a class if the model has such a one."""
        literally = any(name.lower() in ("na", "n/a", "null", "nan") for name in self.trained.classes)
        return read_labels(columns, reader, self.trained.task, literally)

    def in_trained_classes(self, labels: Labels) -> Labels:
        """The model's classes come first, and then any that it has not seen."""
        trained = self.trained
        if labels.task != trained.task:
            return Labels.none(len(labels.values), trained.task, trained.classes)
        labels = labels.with_classes_of(
            trained.classes, trained.encoding is None or trained.encoding.spelling.match_case
        )
        if unseen := labels.classes[len(trained.classes) :]:
            listed = ", ".join(map(shown, unseen[:5]))
            log.warning("The model has never seen the class %s, so it cannot predict it.", listed)
        return labels

    def edges(self, store: GraphStore, *, features: bool, labels: bool = False) -> EdgeData:
        """The edge table, with the model's ``features`` and its classes of ``labels``, if those are wanted."""
        name = store.info.name
        own = store.info.edge_table or EdgeInfo()
        wanted = self.trained.edge_table or EdgeInfo()
        rows = store.edges()
        table = store.columns(EDGE_COLUMNS) if store.info.edge_table else pa.table({})
        columns = [
            Column(title, table[title].combine_chunks(), lambda row: f"{name}, edge {row + 1}")
            for title in table.column_names
        ]
        imported = self.trained.encoding is not None
        remedy = "Import it with that in --edge-features." if imported else "Give it the same edge attributes."
        encodings = wanted.columns if features else []
        reader = model_reader(columns, own.spelling, wanted.spelling)
        encoded = encode_as(encodings, columns, reader, f"which the edges of {name} lack. {remedy}")
        if not self.allow_drift:
            check_units(encoded, name)
        rows = replace(rows, features=dense_rows(encoded, len(rows)))
        info = own.model_copy(update={"columns": encodings, "directed": wanted.directed})
        if labels:
            rows = replace(rows, labels=_edge_labels(rows.labels, len(rows), own, wanted, name))
            info = info.model_copy(update=wanted.model_dump(include={"label", "task", "classes", "label_type"}))
        return EdgeData(info, rows, pa.table({}))

    def write(
        self, store: GraphStore, features: FeatureMatrix | None, labels: Labels, edges: EdgeData | None
    ) -> GraphStore:
        """A copy of ``store`` in the cache, with these in place of its own."""
        info = store.info
        trained = self.trained
        graph = Graph(
            info.name,
            _blocks(store, features, labels),
            labels.classes,
            info.symmetric,
            info.cleaning,
            task=trained.task,
            featureless=trained.featureless,
            graph_level=trained.graph_level,
            edges=edges,
            end_names=tuple(info.end_names),
            types=store.types(),
        )
        content = f"{info.fingerprint} {info.file} {trained.model_dump_json()} {edges and edges.info} {info.end_names}"
        name = f"{info.name}-converted-{xxhash.xxh3_64_hexdigest(content.encode())}"
        return cached_store(self.cache, name, lambda: graph)


def _node_columns(store: GraphStore) -> list[Column]:
    table = store.columns()
    ids = store.ids()

    def where(row: int) -> str:
        return f"{store.info.name}, node {shown(ids[row].as_py())}"

    return [Column(title, table[title].combine_chunks(), where) for title in table.column_names]


def _check_unnamed_columns(own: Encoding, wanted: Encoding, name: str) -> None:
    label_is_last = wanted.labels == [str(wanted.unnamed_columns)]
    if own.unnamed_columns not in (wanted.unnamed_columns, wanted.unnamed_columns - label_is_last):
        raise InputError(
            f"Without headers, columns are matched by number, but {name} does not have those that the model was "
            "trained on. Give both tables headers, or the same columns."
        )


def _stored_labels(store: GraphStore, trained: GraphInfo) -> Labels:
    info = store.info
    values = np.concatenate([block.labels for _, block in store.blocks()])
    if (
        trained.label_format.is_regression
        and trained.outputs == 1
        and not (info.label_format.is_regression or info.label_format.is_matrix)
    ):
        return Labels(trained.task, np.array([*map(float, info.classes), np.nan])[values], [])
    if info.task != trained.task and is_labelled(values).any():
        raise InputError(f"The model is for {trained.task}, but the labels of {info.name} are for {info.task}.")
    return Labels(info.task, values, info.classes)


def _edge_labels(values: np.ndarray | None, rows: int, own: EdgeInfo, wanted: EdgeInfo, name: str) -> np.ndarray:
    form = LABEL_FORMATS[wanted.task]
    classes = len(wanted.classes)
    if values is None or not own.labelled:
        log.warning("No edge of %s has a label, so the model knows only those of training. Give --edge-label.", name)
        return form.unlabelled(rows, classes)
    if form.is_regression and own.classes and own.label_type == "integer" and values.ndim == 1:
        return np.array([*map(float, own.classes), np.nan])[values]
    if own.task != wanted.task:
        raise InputError(
            f"The model is for {wanted.task}, but the edges' label in {name} is for {own.task}. "
            f"Import it with --task {wanted.task}."
        )
    labels = Labels(own.task, values, own.classes).with_classes_of(wanted.classes, wanted.spelling.match_case)
    if unseen := labels.classes[classes:]:
        log.warning("The model has never seen the class %r, so such edges count as unlabelled.", unseen[0])
    if form.is_regression:
        return labels.values
    return (
        labels.values[:, :classes] if form.is_matrix else np.where(labels.values < classes, labels.values, UNLABELLED)
    )


def _blocks(store: GraphStore, features: FeatureMatrix | None, labels: Labels) -> Iterator[NodeBlock]:
    for first, block in store.blocks():
        span = slice(first, first + len(block))
        roles = np.where(is_labelled(labels.values[span])[:, None], block.roles, UNUSED).astype(np.int8)
        rows = features.rows(span) if features else block.features
        yield replace(block, features=rows, labels=labels.values[span], roles=roles)
