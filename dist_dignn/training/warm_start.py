"""``train --init``: a worker's part in starting from an earlier model."""

import numpy as np

from dist_dignn.config import Plan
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
KEPT = 0.2
MIN_EPOCHS_TO_RECOVER = 50


def shrinks_weights(config: Plan, epochs: int) -> bool:
    """Node embeddings have learned the earlier labels by heart, and would stay worse than fresh ones.

    So the weights go most of the way back to fresh ones, as in Ash and Adams (2020), if the run is long enough.
    """
    return config.encoder == "table" and config.label_inputs > 0 and epochs >= MIN_EPOCHS_TO_RECOVER


def write_origins(store: GraphStore, origins: np.ndarray) -> None:
    Finished.of({"origins": origins}).write(store.location / ORIGINS)


def start_from_earlier(pipeline: Pipeline, job: Job, data: WorkerData) -> None:
    """Take over the earlier weights. A node keeps its embedding, and a new one starts with zeros."""
    assert job.config.init is not None and job.partition.store is not None
    folder = Location.of(job.config.init)
    origins = Finished.read(job.partition.store.location / ORIGINS)["origins"][data.shard.ids]
    weights = list(pipeline.network.parameters())
    fresh = [own.detach().clone() for own in weights]
    pipeline.load_fitted(load_tensors(folder, ModelInfo.read(folder).files, data.upload(origins), ModelInfo))
    if shrinks_weights(job.config, job.config.epochs):
        for own, start in zip(weights, fresh, strict=True):
            own.detach().lerp_(start, 1 - KEPT)
    pipeline.is_warm = True
