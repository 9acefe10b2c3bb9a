"""``train --init``: a worker's part in starting from an earlier model."""

import numpy as np

from dist_dignn.graph.store import GraphStore
from dist_dignn.job import Job
from dist_dignn.loaders.worker_data import WorkerData
from dist_dignn.long_steps import Finished
from dist_dignn.prediction.model_store import ModelInfo
from dist_dignn.prediction.tensor_files import load_tensors
from dist_dignn.stages.pipeline import Pipeline
from dist_dignn.storage import Location

ORIGINS = "origins.arrow"
"""Beside a store that was converted for such a run: each node's number in the earlier model's graph."""


def write_origins(store: GraphStore, origins: np.ndarray) -> None:
    Finished.of({"origins": origins}).write(store.location / ORIGINS)


def start_from_earlier(pipeline: Pipeline, job: Job, data: WorkerData) -> None:
    """Take over the earlier weights. A node keeps its embedding, and a new one starts with zeros."""
    assert job.config.init is not None and job.partition.store is not None
    folder = Location.of(job.config.init)
    origins = Finished.read(job.partition.store.location / ORIGINS)["origins"][data.shard.ids]
    pipeline.load_fitted(load_tensors(folder, ModelInfo.read(folder).files, data.upload(origins), ModelInfo))
    pipeline.is_warm = True
