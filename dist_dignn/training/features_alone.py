"""What the graph adds: a short run of an MLP on the first split, to stand beside the model's score."""

from contextlib import suppress
from dataclasses import replace

import torch

from dist_dignn.config import PLACEMENT, Plan
from dist_dignn.distributed import Group
from dist_dignn.errors import TrainingError
from dist_dignn.job import Job, Listener, SilentListener
from dist_dignn.tasks.registry import task_of
from dist_dignn.training.loop import SplitTrainer
from dist_dignn.training.progress import Progress
from dist_dignn.training.result import FeaturesAlone

MAX_EPOCHS = 100
PATIENCE = 20
SHARED = PLACEMENT | {"task", "metric", "class_weights", "seed", "dtype", "normalize_features", "batch_size"}


def features_alone(
    job: Job, epochs: int, group: Group, device: torch.device, listener: Listener
) -> FeaturesAlone | None:
    """It gets no more than the model's own ``epochs``. If it diverges or is stopped, the run goes without it."""
    task = task_of(job.partition.info.graph)
    if job.config.init or not task.has_feature_baseline:
        return None
    own = {"model": "mlp", "encoder": "mlp", "epochs": min(epochs, MAX_EPOCHS), "patience": PATIENCE, "fanout": (1,)}
    config = Plan.checked({key: getattr(job.config, key) for key in SHARED} | own)
    job = replace(job, config=config)
    data = task.load(job, group, device)
    progress = Progress()
    with suppress(TrainingError):
        if SplitTrainer(job, data, progress, None, SilentListener(listener.stop_requested)).run():
            return FeaturesAlone(
                val=progress.runs[0].val, test=progress.runs[0].test, epochs=len(progress.runs[0].loss)
            )
    return None
