"""What a finished run keeps beside its model: the predictions, and the facts that its report needs of the graph."""

from collections.abc import Iterable

import numpy as np
from pydantic import BaseModel

from dist_dignn.data.block import ROLE_NAMES, TEST, TRAIN, VAL
from dist_dignn.data.info import GraphInfo
from dist_dignn.data.store import GraphStore
from dist_dignn.inference.model_store import MODEL_FOLDER
from dist_dignn.inference.outputs import OUTPUTS, Outputs
from dist_dignn.inference.pair_outputs import PairPredictions
from dist_dignn.inference.pair_requests import HeldOut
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
    """From the outputs that the workers have left: for every node, or for the held-out pairs."""
    info, partition, task = store.info, job.partition.info, task_of(store.info)
    if info.pair_task:
        pairs = PairPredictions.of(job, HeldOut(), task.objective, store.ids())
        batches, labelled = pairs.batches(), pairs.labelled()
    else:
        outputs = Outputs.of(job)
        batches = Predictions(info, store, task.ids(store), outputs).batches(scored=False)
        labelled = ((found["answers"], labels, roles) for found, labels, roles in answered(store, outputs))
    write_predictions(job.out / MODEL_FOLDER / PREDICTIONS_FILE, batches)
    parts = [Part.model_validate(shard.model_dump()) for shard in partition.shards]
    confusion = _confusion(info, labelled) if task.objective.one_class_each else None
    Details(parts=parts, cut=partition.cut, confusion=confusion).write(job.out)
    (job.out / OUTPUTS).remove()


def _confusion(info: GraphInfo, labelled: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> Confusion:
    role = TEST if info.splits[0].test else VAL if info.splits[0].val else TRAIN
    largest = np.sort(np.argsort(-np.array(info.class_sizes), kind="stable")[:MOST_CLASSES])
    names = [info.classes[place] for place in largest] + ["(others)"] * (len(info.classes) > MOST_CLASSES)
    places, counts = np.full(len(info.classes), len(largest)), np.zeros((len(names),) * 2, np.int64)
    places[largest] = np.arange(len(largest))
    for answers, labels, roles in labelled:
        said, chosen = answers.argmax(1), roles == role
        np.add.at(counts, (places[labels[chosen]], places[said[chosen]]), 1)
    return Confusion(nodes=ROLE_NAMES[role], classes=names, counts=counts.tolist())
