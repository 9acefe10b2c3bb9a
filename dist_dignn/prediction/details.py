"""What a finished run keeps beside its model: the predictions, and the facts that its report needs of the graph."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from pydantic import BaseModel

from dist_dignn.graph.block import ROLE_NAMES, TEST, TRAIN, VAL
from dist_dignn.graph.info import GraphInfo
from dist_dignn.graph.store import GraphStore
from dist_dignn.job import Job
from dist_dignn.manifest import Manifest
from dist_dignn.prediction.curves import Curve, Reliability, Thresholds
from dist_dignn.prediction.model_store import MODEL_FOLDER, ModelInfo
from dist_dignn.prediction.outputs import OUTPUTS, Outputs
from dist_dignn.prediction.pair_outputs import PairPredictions
from dist_dignn.prediction.pair_requests import HeldOut
from dist_dignn.prediction.prediction_files import write_predictions
from dist_dignn.prediction.predictions import PREDICTIONS_FILE, Predictions, answered
from dist_dignn.tasks import task_of
from dist_dignn.tasks.classification import Classes

MAX_CLASSES = 15
"""In a confusion matrix. The smaller classes share one more row."""
Labelled = Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]]
"""Answers, labels and roles."""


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
    VERSION = 1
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
    """From the outputs that the workers have left: for every node, or for the held-out pairs."""
    info = store.info
    partition = job.partition.info
    task = task_of(store.info)
    objective = ModelInfo.read(job.out / MODEL_FOLDER).objective
    labelled: Callable[[], Labelled]
    if info.pair_task:
        pairs = PairPredictions.of(job, HeldOut(), objective, store.ids())
        batches = pairs.batches()
        labelled = pairs.labelled
    else:
        outputs = Outputs.of(job)
        batches = Predictions(objective, store, task.ids(store), outputs).batches(scored=False)
        labelled = partial(_labelled, store, outputs)
    write_predictions(job.out / MODEL_FOLDER / PREDICTIONS_FILE, batches)
    parts = [Part.model_validate(shard.model_dump()) for shard in partition.shards]
    confusion = _confusion(info, labelled()) if objective.one_class_each else None
    details = Details(parts=parts, cut=partition.cut, confusion=confusion)
    if isinstance(objective, Classes):
        thresholds, figures = _curves(objective, labelled)
        thresholds.write(job.out / MODEL_FOLDER)
        details = details.model_copy(update=figures)
    details.write(job.out)
    (job.out / OUTPUTS).remove()


def _labelled(store: GraphStore, outputs: Outputs) -> Labelled:
    return ((found["past_answers"], labels, roles) for found, labels, roles in answered(store, outputs))


def _reported_role(info: GraphInfo) -> int:
    return TEST if info.splits[0].test else VAL if info.splits[0].val else TRAIN


def _curves(objective: Classes, labelled: Callable[[], Labelled]) -> tuple[Thresholds, dict[str, Any]]:
    """The validation curves of the rarest classes, and what the report draws."""
    info = objective.graph
    positive = objective.positive_class()
    rarest = [place for place in np.argsort(info.class_sizes, kind="stable") if info.class_sizes[place]][:MAX_CLASSES]
    first = rarest[0] if positive is None else positive
    kept: dict[int, list[tuple[np.ndarray, np.ndarray]]] = {VAL: [], _reported_role(info): []}
    for answers, labels, roles in labelled():
        for role, pieces in kept.items():
            said = objective.probabilities(answers[roles == role])
            own = labels[roles == role]
            true = own > 0 if own.ndim == 2 else own[:, None] == np.arange(info.outputs)
            said = np.where(own < 0, np.nan, said) if own.ndim == 2 else said
            judged = said.argmax(1) if positive is None and own.ndim == 1 else np.full(len(own), first)
            scores, truth = (
                np.column_stack([m[:, [*rarest, first]], m[np.arange(len(m)), judged]]) for m in (said, true)
            )
            pieces.append((scores, truth))
    (said, true), (tested, right) = (
        map(np.concatenate, zip(*kept[role], strict=True)) for role in (VAL, _reported_role(info))
    )
    curves = {
        info.classes[place]: Curve.of(said[:, k], true[:, k]) for k, place in enumerate(rarest) if true[:, k].any()
    }
    curve = Curve.of(tested[:, -2], right[:, -2]) if right[:, -2].any() else None
    reliability = Reliability.of(tested[:, -1], right[:, -1])
    return Thresholds(curves=curves), {"looked_for": info.classes[first], "curve": curve, "reliability": reliability}


def _confusion(info: GraphInfo, labelled: Labelled) -> Confusion:
    role = _reported_role(info)
    largest = np.sort(np.argsort(-np.array(info.class_sizes), kind="stable")[:MAX_CLASSES])
    names = [info.classes[place] for place in largest] + ["(others)"] * (len(info.classes) > MAX_CLASSES)
    places = np.full(len(info.classes), len(largest))
    counts = np.zeros((len(names),) * 2, np.int64)
    places[largest] = np.arange(len(largest))
    for answers, labels, roles in labelled:
        said = answers.argmax(1)
        chosen = roles == role
        np.add.at(counts, (places[labels[chosen]], places[said[chosen]]), 1)
    return Confusion(nodes=ROLE_NAMES[role], classes=names, counts=counts.tolist())
