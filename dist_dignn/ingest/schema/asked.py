"""The examples that ``predict`` is asked about: those of a table, or every entity as of one time."""

import datetime
from typing import Any

import numpy as np
import pyarrow as pa

from dist_dignn.errors import InputError
from dist_dignn.graph.block import UNUSED
from dist_dignn.graph.examples import Examples
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.typed import ExampleSet
from dist_dignn.ingest import names
from dist_dignn.ingest.column import TEXT, Column, listed
from dist_dignn.ingest.converter import Converter
from dist_dignn.ingest.encode.labels import Labels
from dist_dignn.ingest.encode.values import ValueReader
from dist_dignn.ingest.options import ReadOptions
from dist_dignn.ingest.schema.keys import named_nodes
from dist_dignn.ingest.schema.tables import Rows
from dist_dignn.ingest.times import UNIT_RATIO, read_times
from dist_dignn.storage import Location

OTHER_KEYS: dict[int, list[tuple[str, ...]]] = {1: [names.IDS], 2: [("source", "src"), ("target", "dst")]}
OTHER_TIMES = "time", "asof", "timestamp", "date"


def read_examples(file: Location, ids: list[pa.Array], converter: Converter, usual_time: float) -> ExampleSet:
    """A table with the columns of the model's examples. Its label is optional.

    Args:
        ids: Those of each key's node type.
        usual_time: One that the model was trained on, by which another unit shows.
    """
    trained = converter.trained
    info = trained.examples
    assert info is not None
    encoding = trained.encoding
    options = {"date_format": encoding.spelling.date_format} if encoding else {}
    rows = Rows.read("the examples", file.uri, "examples", tuple(info.keys), ReadOptions.checked(options))
    needed = [*info.keys, *filter(None, [info.time])]
    keys = [_column(rows, key, others, needed) for key, others in zip(info.keys, OTHER_KEYS[len(ids)], strict=True)]
    nodes = named_nodes(keys, [trained.node_types[kind].name for kind in info.types], ids)
    times = None
    if info.time:
        times = checked_times(_column(rows, info.time, OTHER_TIMES, needed), rows.reader, trained, usual_time)
    labels = Labels.none(len(rows), trained.task, trained.classes)
    found = [names.lookup(rows.header, title) for title in encoding.labels] if encoding else []
    if found and all(found):
        columns = [rows.columns[indices[0]] for indices in found]
        labels = converter.in_trained_classes(converter.read_labels(columns, rows.reader))
    roles = np.full((len(rows), 1), UNUSED, np.int8)
    return ExampleSet(info, Examples(nodes, labels.values, roles, times), labels.task, labels.classes)


def _column(rows: Rows, title: str, others: tuple[str, ...], needed: list[str]) -> Column:
    index = next(iter(names.lookup(rows.header, title)), names.matching(rows.header, others))
    if index is None:
        raise InputError(f"The examples have no column {title!r}. Give a table with the columns {listed(needed)}.")
    return rows.columns[index]


def checked_times(column: Column, reader: ValueReader, trained: GraphInfo, usual: float) -> np.ndarray:
    """Times in the unit of the model's graph."""
    remedy = "Give a date, such as 2024-06-01." if trained.dated else f"Give a number, such as {usual:.15g}."
    if (reader.kind(column) == "date") != trained.dated:
        kind = "date" if trained.dated else "number"
        raise column.refusal(np.ones(len(column.values), bool), f"is no {kind}, as the model's times are", remedy)
    times = read_times(column, reader, True, remedy)
    apart = (abs(times) > UNIT_RATIO * max(abs(usual), 1)) | ((UNIT_RATIO * abs(times) < abs(usual)) & (usual > 1e8))
    if not trained.dated and apart.any():
        raise column.refusal(apart, "is in another unit than the model's times", remedy)
    return times


def read_time(given: Any, trained: GraphInfo, usual: float) -> float:
    """``--at``, as it was typed or as a Python object."""
    text = given.isoformat() if isinstance(given, datetime.date) else str(given).strip()
    column = Column("time", pa.array([text], TEXT), lambda row: "--at")
    spelling = trained.encoding.spelling if trained.encoding else ReadOptions().spelling(None)
    return float(checked_times(column, ValueReader([column], spelling), trained, usual)[0])
