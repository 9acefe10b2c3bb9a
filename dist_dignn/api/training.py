"""Training from Python. The ``train`` command is a thin shell around this."""

import logging
import os
import time
import uuid
from typing import Any

from dist_dignn.config import Config, resolve_config
from dist_dignn.data.sources import data_set_name, open_graph
from dist_dignn.data.store import GraphStore
from dist_dignn.errors import InputError
from dist_dignn.launch.launcher import Launcher, cluster_address, open_launcher
from dist_dignn.launch.resources import request
from dist_dignn.launch.signals import stop_on_signals
from dist_dignn.partition import ensure_partition, partition_location
from dist_dignn.storage import Location, cache_root, home
from dist_dignn.tracking.messages import messages_shown
from dist_dignn.tracking.store import uses_default_store
from dist_dignn.training.checkpoint import saved_progress
from dist_dignn.training.checks import check_trainable, fit_to_graph
from dist_dignn.training.job import Job
from dist_dignn.training.model_store import MODEL_FOLDER
from dist_dignn.training.outputs import OUTPUTS, Outputs
from dist_dignn.training.prediction_files import write_predictions
from dist_dignn.training.predictions import PREDICTIONS_FILE, Predictions
from dist_dignn.training.result import RESULT_FILE, Result, read_result
from dist_dignn.training.run_folder import check_out, exclusive
from dist_dignn.training.worker import run_worker

log = logging.getLogger(__name__)
JOB_UPLOAD = "/runtime_resources/working_dir_files/"
CLUSTER_CACHE = ".dist-dignn-cache"


def train(
    graph: Any,
    *,
    out: str | os.PathLike[str] | None = None,
    config: str | os.PathLike[str] | None = None,
    resume: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> Result:
    """Train a model on ``graph``, and record the run in ``out`` and in MLflow.

    Args:
        graph: A PyG ``Data`` object, a data set's name, or the path of a graph store or of a ``.mat`` or ``.npz`` file.
        out: A new or empty folder. By default, a new one below ``~/.dist-dignn/runs``.
        config: A YAML file of settings.
        resume: Continue the run in ``out`` from its latest checkpoint, or start it if there is none.
        quiet: Print warnings only.
        settings: Any key of ``docs/settings.md``, such as ``workers=2`` or ``epochs=100``. These win over the file.

    Returns:
        The content of ``result.json``, as attributes or by key.

    Raises:
        DistDignnError: For bad input or a failed run, with the cause and the remedy.
    """
    with messages_shown(quiet):
        resolved = resolve_config(data_set_name(graph), config, settings)
        folder = Location.of(out or home() / "runs" / f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}")
        earlier, cache = check_out(folder, resume), cache_for(resolved, folder.parent)
        store = open_graph(graph, cache, resolved.data_root, resolved.task)
        resolved = fit_to_graph(resolved, store.info, earlier.config if earlier else None)
        log.info("%s: %s nodes, %s edges", store.info.name, f"{store.info.nodes:,}", f"{store.info.edges:,}")
        check_trainable(resolved, store.info)
        return _run(resolved, store, _places(graph, store, folder), folder, cache, resume)


def cache_for(config: Config, shared: Location) -> Location:
    """All nodes must read the cache, so on a cluster it goes into a folder that they must see anyway."""
    return cache_root(shared / CLUSTER_CACHE if cluster_address(config) else None)


def _places(graph: Any, store: GraphStore, out: Location) -> tuple[str, ...]:
    """Where ``predict`` will look for the graph. A path from ``out`` holds when both are moved together."""
    if name := data_set_name(graph):
        return str(store.location), name
    given = Location.of(graph) if isinstance(graph, str | os.PathLike) else store.location
    relative = [os.path.join(".", os.path.relpath(given.uri, out.uri))] if given.is_local and out.is_local else []
    return tuple(dict.fromkeys([str(store.location), str(given), *relative]))


def _run(
    config: Config, store: GraphStore, places: tuple[str, ...], out: Location, cache: Location, resume: bool
) -> Result:
    from dist_dignn.tracking.mlflow_run import Experiment
    from dist_dignn.tracking.recorder import Recorder

    shards = partition_location(store, config.workers, cache, config.partitioner)
    if earlier := check_out(out, resume):
        earlier.check_resumable(out, config, store.info)
    experiment = Experiment(config.experiment)
    finished = earlier is not None and not earlier.changes(config) and (out / RESULT_FILE).is_file()
    # If MLflow lacks a finished run, its last checkpoint has all that is needed to record it again.
    if earlier and finished and (experiment.status_of(earlier.mlflow_run_id) == "FINISHED" or not saved_progress(out)):
        log.info("The run in %s has finished already", out)
        return read_result(out)

    with open_launcher(config) as launcher:
        config = launcher.config
        _check_storage(launcher, out, store.location, shards)
        job = Job(config, ensure_partition(store, config.workers, cache, config.partitioner, launcher.map), out, places)
        with exclusive(out), stop_on_signals() as stop:
            if check_out(out, resume) != earlier:
                raise InputError(f"Another run has used {out} meanwhile. Give the command again.")
            log.info("Training %s (preset %s) on %s", config.model, config.preset, request(config))
            recorder = Recorder(job, experiment, earlier, stop.__bool__)
            try:
                if (result := launcher.run(run_worker, job, recorder)) is None:
                    log.warning("Stopped. To continue from the checkpoint, give the same command with --resume.")
                    stop.leave()
                _keep_predictions(job, store)
            except BaseException as cause:
                recorder.abandon(cause)
                raise
            return recorder.finish(result)


def _keep_predictions(job: Job, store: GraphStore) -> None:
    predictions = Predictions(store.info, store, store.ids(), Outputs.of(job))
    write_predictions(job.out / MODEL_FOLDER / PREDICTIONS_FILE, predictions.batches(scored=False))
    (job.out / OUTPUTS).remove()


def _check_storage(launcher: Launcher, out: Location, store: Location, shards: Location) -> None:
    launcher.check_shared(out, "The run's folder (--out)")
    launcher.check_shared(store, "The graph store")
    launcher.check_shared(shards, "The cache (DIST_DIGNN_CACHE)")
    if launcher.on_cluster and uses_default_store():
        log.warning("The MLflow store is a file on this node, and may vanish with it. Set MLFLOW_TRACKING_URI.")
    if JOB_UPLOAD in out.uri:
        log.warning("--out is inside the job's uploaded folder, which Ray deletes later. Give an absolute path.")
