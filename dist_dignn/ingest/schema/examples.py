"""The table of examples: whom each is about, as of when, and with which label."""

import logging
from dataclasses import replace

import numpy as np

from dist_dignn.graph.block import TEST, TRAIN, UNUSED, is_labelled
from dist_dignn.graph.examples import Examples
from dist_dignn.graph.labels import without_unused_classes
from dist_dignn.graph.splits import splits_by_time, stratified_splits, with_validation
from dist_dignn.ingest.column import Column
from dist_dignn.ingest.encode.labels import Labels, read_labels, without_minus_one
from dist_dignn.ingest.encode.splits import read_splits
from dist_dignn.ingest.schema.spec import ExamplesSpec
from dist_dignn.ingest.schema.tables import Rows

log = logging.getLogger(__name__)


def labelled_examples(
    rows: Rows, spec: ExamplesSpec, nodes: np.ndarray, times: np.ndarray | None, seed: int
) -> tuple[Examples, Labels]:
    """With their splits. Pairs without a time or a split are left to be split as edges are."""
    labels = Labels.none(len(rows))
    if spec.label:
        columns = [rows.column(title, "label") for title in spec.label]
        categorical = columns[0].name in {rows.column(title, "categorical").name for title in spec.categorical}
        labels = read_labels(columns, rows.reader, spec.task, categorical)
        labels = labels if categorical else without_minus_one(labels)
    if spec.split:
        roles = read_splits(rows.column(spec.split, "split"))[:, None]
        values, classes = without_unused_classes(labels.values, labels.classes, roles[:, 0] != UNUSED)
        labels = replace(labels, values=values, classes=classes)
        roles[~is_labelled(values)] = UNUSED
        roles = with_validation(roles, values, times, seed)
    elif times is not None:
        roles = splits_by_time(times, is_labelled(labels.values), str(spec.time))
    elif nodes.shape[1] == 1:
        roles = stratified_splits(labels.values, seed)
    else:
        roles = np.zeros((len(rows), 1), np.int8)
    return Examples(nodes, labels.values, roles, times), labels


def check_each_once(key: Column, nodes: np.ndarray) -> None:
    again = np.ones(len(nodes), bool)
    again[np.unique(nodes, return_index=True)[1]] = False
    if again.any():
        remedy = "Without a time, a node has one label. Give the examples a time, or remove the repeats."
        raise key.refusal(again, "has an example already", remedy)


def warn_of_overlap(examples: Examples) -> None:
    """A user's own split may train on a time after one that it tests on."""
    assert examples.times is not None and examples.roles is not None
    trained, tested = (examples.times[examples.roles[:, 0] == role] for role in (TRAIN, TEST))
    if len(trained) and len(tested) and trained.max() > tested.min():
        log.warning(
            "Some training examples are later than test examples, so the test score may be too high for a forecast. "
            "Leave the split out to have one by time."
        )
