"""What a finished run keeps beside its model: the predictions, and the facts that its report needs of the graph."""

import numpy as np
from pydantic import BaseModel

from dist_dignn.data.block import ROLE_NAMES, TEST, TRAIN, VAL
from dist_dignn.data.store import GraphStore
from dist_dignn.inference.model_store import MODEL_FOLDER
from dist_dignn.inference.outputs import OUTPUTS, Outputs
from dist_dignn.inference.prediction_files import write_predictions
from dist_dignn.inference.predictions import PREDICTIONS_FILE, Predictions, answered
from dist_dignn.job import Job
from dist_dignn.manifest import Manifest
from dist_dignn.tasks import task_of

MOST_CLASSES = 15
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
    KIND, VERSION, FILE = "run's details", 1, "details.json"
    REMEDY = "Delete that file; the report will lack two of its figures."

    parts: list[Part]
    cut: float
    confusion: Confusion | None


def keep_predictions(job: Job, store: GraphStore) -> None:
    """From the outputs that the workers have left."""
    outputs, partition = Outputs.of(job), job.partition.info
    predictions = Predictions(store.info, store, task_of(store.info).ids(store), outputs)
    write_predictions(job.out / MODEL_FOLDER / PREDICTIONS_FILE, predictions.batches(scored=False))
    parts = [Part.model_validate(shard.model_dump()) for shard in partition.shards]
    Details(parts=parts, cut=partition.cut, confusion=_confusion(store, outputs)).write(job.out)
    (job.out / OUTPUTS).remove()


def _confusion(store: GraphStore, outputs: Outputs) -> Confusion | None:
    info = store.info
    if not task_of(info).objective.one_class_each:
        return None
    role = TEST if info.splits[0].test else VAL if info.splits[0].val else TRAIN
    largest = np.sort(np.argsort(-np.array(info.class_sizes), kind="stable")[:MOST_CLASSES])
    names = [info.classes[place] for place in largest] + ["(others)"] * (len(info.classes) > MOST_CLASSES)
    places, counts = np.full(len(info.classes), len(largest)), np.zeros((len(names),) * 2, np.int64)
    places[largest] = np.arange(len(largest))
    for found, labels, roles in answered(store, outputs):
        said, chosen = found["answers"].argmax(1), roles == role
        np.add.at(counts, (places[labels[chosen]], places[said[chosen]]), 1)
    return Confusion(nodes=ROLE_NAMES[role], classes=names, counts=counts.tolist())
