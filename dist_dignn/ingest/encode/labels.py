"""The label columns: which task they imply, and each node's classes or regression targets."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa

from dist_dignn.errors import InputError
from dist_dignn.graph.block import UNLABELLED
from dist_dignn.graph.encoding import LabelType
from dist_dignn.graph.labels import LABEL_FORMATS, LabelFormat
from dist_dignn.ingest import limits
from dist_dignn.ingest.column import Column, as_mask
from dist_dignn.ingest.encode import lists, numbers
from dist_dignn.ingest.encode.categories import Categories, are_codes, word_key
from dist_dignn.ingest.encode.values import FLOAT_MAX, ValueReader

log = logging.getLogger(__name__)
MAX_INFERRED_CLASSES = 20
"""Up to this many different whole numbers are classes."""
MINUS_ONE = ("-1", "−1", "(1)", "1-")
REMEDY = "Correct it, or pass it as --missing; or pass --categorical for the column."


@dataclass(frozen=True, eq=False)
class Labels:
    task: LabelType
    values: np.ndarray
    """The labels, in the format of a ``NodeBlock``."""
    classes: list[str]
    written_as: Literal["text", "integer", "boolean"] = "text"

    @classmethod
    def none(cls, nodes: int, task: LabelType = "classification", classes: Sequence[str] = ()) -> "Labels":
        return cls(task, LABEL_FORMATS[task].unlabelled(nodes, len(classes)), list(classes))

    @property
    def format(self) -> LabelFormat:
        return LABEL_FORMATS[self.task]

    def with_classes_of(self, known: list[str], match_case: bool) -> "Labels":
        """Renumber the classes so that a model's ``known`` ones come first, followed by any that it has not seen."""
        if self.format.is_regression:
            return self
        flags = {**dict.fromkeys(["1", *numbers.TRUE], True), **dict.fromkeys(["0", *numbers.FALSE], False)}
        if not self.format.is_matrix and all(name.lower() in flags for name in (*known, *self.classes)):
            # Yes and no, however each graph writes them.
            by_flag = {flags[name.lower()]: name for name in known}
            if len(by_flag) == len(known):
                self = replace(self, classes=[by_flag.get(flags[name.lower()], name) for name in self.classes])
        number = {word_key(name, match_case): index for index, name in enumerate(known)}
        if "0" in number and not self.format.is_matrix:
            number.setdefault("-1", UNLABELLED)
        new = [name for name in self.classes if word_key(name, match_case) not in number]
        number |= {word_key(name, match_case): len(known) + index for index, name in enumerate(new)}
        indices = np.array([*(number[word_key(name, match_case)] for name in self.classes), UNLABELLED], np.int32)
        if not self.format.is_matrix:
            return Labels(self.task, indices[self.values], [*known, *new])
        values = np.repeat(
            self.values.max(1, keepdims=True, initial=UNLABELLED).clip(max=0), len(known) + len(new), axis=1
        )
        values[:, indices[:-1]] = self.values
        return Labels(self.task, values, [*known, *new])


def without_minus_one(labels: Labels) -> Labels:
    """Beside classes that count from 0, −1 marks what is unlabelled, as it does in a PyG ``Data`` object."""
    others = [name for name in labels.classes if name not in MINUS_ONE]
    if labels.format.is_matrix or others == labels.classes:
        return labels
    if "0" in others and all(name.isdecimal() for name in others):
        log.warning("The label -1 means unlabelled. If it is a class, pass --categorical for the column.")
        classes = sorted(others, key=int)
        numbers = [UNLABELLED if name in MINUS_ONE else classes.index(name) for name in (*labels.classes, "-1")]
        return replace(labels, classes=classes, values=np.array(numbers, np.int32)[labels.values])
    if len(labels.classes) > 2:
        log.warning("The label -1 is read as a class. If it means unlabelled, pass --missing -1.")
    return labels


def read_labels(columns: Sequence[Column], reader: ValueReader, task: LabelType | None, categorical: bool) -> Labels:
    if len(columns) > 1:
        if task and not (LABEL_FORMATS[task].is_matrix or LABEL_FORMATS[task].is_regression):
            raise InputError(f"Several --label columns make a multi-label task, but --task is {task}. Give one column.")
        values = np.stack([_read_regression_target(c, reader, False).values for c in columns])
        titles = [c.name for c in columns]
        if (
            LABEL_FORMATS[task].is_regression
            if task
            else (values % 1 > 0).any() or len(np.unique(values)) > MAX_INFERRED_CLASSES
        ):
            return Labels("multiregression", values.T, titles)
        return _flags(columns, list(values), titles)
    (column,) = columns
    if column.is_text and not categorical and reader.kind(column) == "number":
        column = numbers.drop_tokens(column, numbers.NO_NUMBER)
    if column.values.null_count == len(column.values):
        return Labels.none(len(column.values))
    task = task or ("classification" if categorical else _guess_task(column, reader))
    return READERS[task](column, reader, categorical)


def _guess_task(column: Column, reader: ValueReader) -> LabelType:
    kind = reader.kind(column)
    joined = column.is_text and lists.joins_values(column) and (kind == "number" or not lists.has_fields(column))
    if kind != "number":
        return "multilabel" if joined or (kind == "list" and not column.is_text) else "classification"
    if joined and not (reader.spelling.decimal or reader.spelling.separator == ";"):
        raise InputError(
            f"The label column {column.name!r} has values like 0,3, which may be fractions or two classes each. "
            "Pass --task regression or --task multilabel."
        )
    values = reader.numbers(column, REMEDY)
    values = values[~np.isnan(values)]
    distinct = np.unique(values)
    if (distinct != np.floor(distinct)).any() or np.isinf(distinct).any():
        return "regression"
    if len(distinct) <= MAX_INFERRED_CLASSES:
        return "classification"
    if len(distinct) > min(len(values) / 2, limits.CLASSES):
        return "regression"
    if distinct[0] in (-1, 0, 1) and distinct[-1] - distinct[0] == len(distinct) - 1:
        return "classification"
    raise InputError(
        f"The label column {column.name!r} has {len(distinct):,} different whole numbers, from {distinct[0]:g} to "
        f"{distinct[-1]:g}, which may be classes or regression targets. "
        "Pass --task classification or --task regression."
    )


def _with_classes(
    task: LabelType, values: np.ndarray, words: Categories, column: Column, reader: ValueReader
) -> Labels:
    if len(words.names) > limits.CLASSES:
        raise InputError(
            f"The label column {column.name!r} has {len(words.names):,} classes, over the limit of "
            f"{limits.CLASSES:,}. Check --label; for a regression target, pass --task regression."
        )
    if words.merged:
        log.warning("The label %r is read as %r. If they differ, pass --match-case.", *words.merged[0])
    if column.values.type == pa.bool_() and not LABEL_FORMATS[task].is_matrix:
        return Labels(task, values, words.names, "boolean")
    # Digits in a text file are numbers. In a Parquet column of strings, they are strings.
    typed = words.are_integers and (not column.is_text or reader.spelling.separator is not None)
    return Labels(task, values, words.names, "integer" if typed else "text")


def _flags(columns: Sequence[Column], flags: Sequence[np.ndarray], classes: list[str]) -> Labels:
    """Read multilabel indicator columns. An empty cell is a missing label, and so is −1 beside 0 and 1."""
    if any((flag == 0).any() for flag in flags):
        flags = [np.where(flag == UNLABELLED, np.nan, flag) for flag in flags]
    for column, flag in zip(columns, flags, strict=True):
        if (bad := (flag != 0) & (flag != 1) & ~np.isnan(flag)).any():
            remedy = "Give each class a 0 or a 1, or nothing. For regression targets, pass --task regression."
            raise column.refusal(bad, "is neither 0 nor 1", remedy)
    return Labels("multilabel", np.where(np.isnan(flags), UNLABELLED, flags).T.astype(np.int8), classes)


def _read_regression_target(column: Column, reader: ValueReader, categorical: bool) -> Labels:
    values = reader.numbers(column, REMEDY)
    if (infinite := abs(values) > FLOAT_MAX).any():
        raise column.refusal(infinite, "is not finite in float32", REMEDY)
    return Labels("regression", values, [])


def mostly_single(codes: np.ndarray) -> bool:
    """Tell whether most values occur only once, so that they are names rather than classes."""
    sizes = np.bincount(codes[codes >= 0])
    return bool(sizes.sum() >= MAX_INFERRED_CLASSES and (sizes == 1).sum() > sizes.sum() / 2)


def _read_classes(column: Column, reader: ValueReader, categorical: bool) -> Labels:
    if column.is_text and not categorical:
        had = column.values
        column = numbers.drop_tokens(column, ["na"])
        if column.values.null_count > had.null_count and are_codes(had):
            log.warning("The label NA is read as missing. If it is a class, pass --categorical for the column.")
    words = reader.words(column, literally=categorical)
    if mostly_single(words.codes):
        log.warning("Most of the %s classes of %r have one node. Check --label.", f"{len(words.names):,}", column.name)
    return _with_classes("classification", words.codes, words, column, reader)


def _read_sets(column: Column, reader: ValueReader, categorical: bool) -> Labels:
    """An empty list is a node with no class, and an empty cell an unlabelled node."""
    values = reader.read(column, "list")
    if isinstance(values.matrix, np.ndarray):
        width = values.matrix.shape[1]
        return _flags([column] * width, list(values.matrix.T), [str(index) for index in range(width)])
    assert values.words is not None
    if not values.words.names:
        return Labels.none(len(column.values))
    flags = values.matrix.astype(np.int8).toarray()
    flags[as_mask(reader.lists(column).values.is_null())] = UNLABELLED
    return _with_classes("multilabel", flags, values.words, column, reader)


READERS = {
    "classification": _read_classes,
    "multilabel": _read_sets,
    "regression": _read_regression_target,
    "multiregression": _read_regression_target,
}
