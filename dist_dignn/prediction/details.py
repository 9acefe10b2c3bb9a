"""What a finished run keeps beside its model: the predictions, the thresholds, and the facts that its report needs."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from pydantic import BaseModel

from dist_dignn.graph.block import ROLE_NAMES, TEST, TRAIN, VAL, is_labelled
from dist_dignn.graph.examples import Answers
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.store import GraphStore
from dist_dignn.job import Job
from dist_dignn.manifest import Manifest
from dist_dignn.prediction.model_store import MODEL_FOLDER, PREDICTIONS_FILE, ModelInfo
from dist_dignn.prediction.outputs import OUTPUTS, Outputs
from dist_dignn.prediction.prediction_files import write_predictions
from dist_dignn.prediction.predictions import Predictions
from dist_dignn.stages.thresholds import Curve, Reliability, Thresholds
from dist_dignn.tasks.classification import Classes
from dist_dignn.tasks.query import OpenedGraph, Query

MAX_CLASSES = 15
"""In a confusion matrix. The smaller classes share one more row."""


class Confusion(BaseModel):
    nodes: str
    """train, val or test."""
    classes: list[str]
    counts: list[list[int]]
    """By true class, then by predicted class."""


class Part(BaseModel):
    nodes: int
    entries: int
    halo: int


class Details(Manifest):
    KIND = "run's details"
    VERSION = 2
    FILE = "details.json"
    REMEDY = "Delete that file; the report will lack two of its figures."

    parts: list[Part]
    cut: float
    confusion: Confusion | None
    looked_for: str | None = None
    """The positive class, or the rarest."""
    curve: Curve | None = None
    reliability: Reliability | None = None
    """Of that class among two, and else of the predicted one. Both are of the ``nodes`` of the confusion matrix."""


def keep_predictions(job: Job, store: GraphStore) -> None:
    """From the answers that the workers have left: for every node, or for the held-out pairs."""
    folder = job.out / MODEL_FOLDER
    model = ModelInfo.read(folder)
    info = store.info
    partition = job.partition.info
    objective = model.objective
    training = model.task.training_graph(store, job.config)
    training.write(folder)
    outputs = Outputs(job)
    opened = OpenedGraph(store, store, lambda: training)
    _, listing = model.task.ask(Query(scores_only=True), opened, job.config, job.out)
    write_predictions(folder / PREDICTIONS_FILE, Predictions(outputs, listing, objective).batches())
    parts = [Part.model_validate(shard.model_dump()) for shard in partition.shards]
    confusion = _confusion(info, outputs) if objective.one_class_each else None
    details = Details(parts=parts, cut=partition.cut, confusion=confusion)
    if isinstance(objective, Classes):
        thresholds, figures = _curves(objective, outputs)
        thresholds.write(folder)
        details = details.model_copy(update=figures)
    details.write(job.out)
    (job.out / OUTPUTS).remove()


def _of_set(answers: Answers, role: int) -> tuple[np.ndarray, np.ndarray]:
    """The values that are scored, and the labels."""
    assert answers.labels is not None
    chosen = (answers.roles == role) & is_labelled(answers.labels)
    return answers.scored[chosen], answers.labels[chosen]


def _reported_role(info: GraphInfo) -> int:
    return TEST if info.splits[0].test else VAL if info.splits[0].val else TRAIN


def _curves(objective: Classes, outputs: Iterable[Answers]) -> tuple[Thresholds, dict[str, Any]]:
    """The validation curves of the rarest classes, and what the report draws."""
    info = objective.graph
    positive = objective.positive_class()
    rarest = [index for index in np.argsort(info.class_sizes, kind="stable") if info.class_sizes[index]][:MAX_CLASSES]
    first = rarest[0] if positive is None else positive
    kept: dict[int, list[tuple[np.ndarray, np.ndarray]]] = {VAL: [], _reported_role(info): []}
    for answers in outputs:
        for role, pieces in kept.items():
            values, own = _of_set(answers, role)
            probabilities = objective.probabilities(values)
            true = own > 0 if own.ndim == 2 else own[:, None] == np.arange(info.outputs)
            probabilities = np.where(own < 0, np.nan, probabilities) if own.ndim == 2 else probabilities
            judged = probabilities.argmax(1) if positive is None and own.ndim == 1 else np.full(len(own), first)
            scores, truth = (
                np.column_stack([m[:, [*rarest, first]], m[np.arange(len(m)), judged]]) for m in (probabilities, true)
            )
            pieces.append((scores, truth))
    (probabilities, true), (tested, right) = (
        map(np.concatenate, zip(*kept[role], strict=True)) for role in (VAL, _reported_role(info))
    )
    curves = {
        info.classes[index]: Curve.of(probabilities[:, k], true[:, k])
        for k, index in enumerate(rarest)
        if true[:, k].any()
    }
    curve = Curve.of(tested[:, -2], right[:, -2]) if right[:, -2].any() else None
    reliability = Reliability.of(tested[:, -1], right[:, -1])
    return Thresholds(curves=curves), {"looked_for": info.classes[first], "curve": curve, "reliability": reliability}


def _confusion(info: GraphInfo, outputs: Iterable[Answers]) -> Confusion:
    role = _reported_role(info)
    largest = np.sort(np.argsort(-np.array(info.class_sizes), kind="stable")[:MAX_CLASSES])
    names = [info.classes[index] for index in largest] + ["(others)"] * (len(info.classes) > MAX_CLASSES)
    rows = np.full(len(info.classes), len(largest))
    counts = np.zeros((len(names),) * 2, np.int64)
    rows[largest] = np.arange(len(largest))
    for answers in outputs:
        values, labels = _of_set(answers, role)
        np.add.at(counts, (rows[labels], rows[values.argmax(1)]), 1)
    return Confusion(nodes=ROLE_NAMES[role], classes=names, counts=counts.tolist())
