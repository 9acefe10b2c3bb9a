"""Training from Python. The ``train`` command is a thin shell around this."""

import logging
import os
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from dist_dignn.api.inputs import RunInputs, starting_request
from dist_dignn.api.selection import selected_changes
from dist_dignn.api.warm_start import EarlierModel
from dist_dignn.config import Plan, Request
from dist_dignn.errors import DamagedError, InputError
from dist_dignn.graph.store import GraphStore
from dist_dignn.job import Job
from dist_dignn.migrations.manifests import changes_on_resuming
from dist_dignn.planning.candidates import challengers
from dist_dignn.planning.checks import check_trainable
from dist_dignn.planning.fit import check_fits
from dist_dignn.planning.model_choice import choose_model
from dist_dignn.planning.plan import make_plan
from dist_dignn.prediction.details import keep_predictions
from dist_dignn.prediction.model_store import MODEL_FOLDER, is_whole
from dist_dignn.report.messages import messages_shown
from dist_dignn.report.store import tracking_uri
from dist_dignn.runtime.launcher import Launch, Launcher, cluster_address, open_launcher
from dist_dignn.runtime.ranks import Ranks
from dist_dignn.runtime.resources import request as resources
from dist_dignn.runtime.signals import StopRequest, answered_at_the_end, stop_on_signals
from dist_dignn.storage import Location, home
from dist_dignn.training.checkpoint import check_restorable, saved_progress
from dist_dignn.training.result import RESULT_FILE, R, Result, read_result
from dist_dignn.training.run_folder import RunInfo, check_out, exclusive
from dist_dignn.training.worker import run_worker
from dist_dignn.tuning.records import SweepInfo

if TYPE_CHECKING:
    from dist_dignn.report.experiment import Experiment
    from dist_dignn.report.mlflow_run import MlflowRun

log = logging.getLogger(__name__)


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
    folder = out_folder(out)
    request = Request.of(settings, config)
    ranks = Ranks.found()
    if ranks is None or not ranks.serve(request):
        return _train(graph, request, folder, resume, open_launcher, quiet)
    from dist_dignn.runtime import torchrun

    if ranks.rank:
        return read_result(torchrun.follow(ranks, request.as_plan().addresses), Result)
    with torchrun.leading(ranks, folder) as launch:
        return _train(graph, Request({**request.typed, "workers": ranks.size}), folder, resume, launch, quiet)


def _train(graph: Any, request: Request, folder: Location, resume: bool, launch: Launch, quiet: bool) -> Result:
    with messages_shown(quiet):
        if SweepInfo.is_in(folder):
            raise InputError(f"{folder} holds a sweep. Continue it with `tune --resume`, or choose another --out.")
        earlier = check_out(folder, resume)
        inputs, request = open_inputs(graph, request, folder, earlier.config if earlier else None)
        chosen = choose_model(request, inputs.store)
        inputs = inputs.for_model(chosen)
        info = inputs.store.info
        plan = make_plan(chosen, info)
        if earlier:
            earlier.check_resumable(folder, plan, info)
            plan = plan.model_copy(update=changes_on_resuming(earlier.version, dict(info)))
        check_trainable(request, plan, info)
        return _run(plan, challengers(request, chosen, info), inputs, earlier, resume, launch)


def open_inputs(graph: Any, request: Request, folder: Location, resumed: Plan | None) -> tuple[RunInputs, Request]:
    """And the request, with the plan of a run that is ``resumed``, that of the model of ``init``, or a preset."""
    if resumed:
        request = starting_request(request, graph, resumed)
    if model := EarlierModel.of(request):
        return RunInputs.open(graph, model.request(request), folder, model.stores)
    return RunInputs.open(graph, request if resumed else starting_request(request, graph, None), folder)


def out_folder(out: str | os.PathLike[str] | None) -> Location:
    folder = Location.of(out or home() / "runs" / f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}")
    folder.check_lasting("--out" if out else "DIST_DIGNN_HOME")
    return folder


def _run(
    config: Plan, others: list[dict[str, Any]], inputs: RunInputs, earlier: RunInfo | None, resume: bool, launch: Launch
) -> Result:
    """``others`` are changes to ``config``, among which validation chooses first."""
    out = inputs.out
    experiment = cache(partial(_open_experiment, config.experiment))
    if earlier and (out / RESULT_FILE).is_file() and not _runs_again(out, earlier, config, experiment):
        log.info("The run in %s has finished already", out)
        experiment().register(earlier.mlflow_run_id, config.registered_model)
        return read_result(out, Result)

    # A server that is down is reported before any wait for room. A local store opens while the workers start.
    if cluster_address(config) or tracking_uri().startswith("http"):
        experiment()
    with answered_at_the_end() as stop, launch(config) as launcher, ExitStack() as stack:
        announce_training(launcher.config)
        inputs.check_placement(launcher)
        if not launcher.on_cluster:
            check_fits(launcher.config, inputs.store.info)
        stack.enter_context(exclusive(out))
        if check_out(out, resume) != earlier:
            raise InputError(f"Another run has used {out} meanwhile. Give the command again.")
        stack.enter_context(launcher.workers(out))
        experiment()
        job = inputs.job(launcher)
        if changes := selected_changes(launcher, job, others):
            config = config.model_copy(update=changes)
            job = replace(job, config=job.config.model_copy(update=changes))
        from dist_dignn.report.mlflow_run import MlflowRun

        with MlflowRun(experiment(), config, inputs.store, out, earlier.mlflow_run_id if earlier else None) as mlflow:
            return run_recorded(launcher, job, inputs.store, mlflow, stop, lambda result: result)


def _runs_again(out: Location, earlier: RunInfo, config: Plan, experiment: Callable[[], "Experiment"]) -> bool:
    """Whether a finished run goes on from its checkpoint: to be longer, or to write what it or MLflow has lost."""
    longer = bool(earlier.changes(config))
    has_model = is_whole(out / MODEL_FOLDER)
    if has_model and not longer and experiment().status_of(earlier.mlflow_run_id) == "FINISHED":
        return False
    restorable = saved_progress(out) is not None
    try:
        check_restorable(out)
    except DamagedError as error:
        if longer:
            raise DamagedError(f"The run in {out} cannot be made longer, and stays as it is: {error}") from error
        restorable = False
    if not has_model and not (restorable and config.splits == 1):
        raise InputError(
            f"The model of the run in {out} is missing or damaged, and no checkpoint has it. Use "
            f"runs:/{earlier.mlflow_run_id} in its place, or train again with another --out."
        )
    return restorable


def _open_experiment(name: str) -> "Experiment":
    from dist_dignn.report.experiment import Experiment

    return Experiment(name)


def announce_training(config: Plan) -> None:
    model = f"{config.model} (preset {config.preset})" if config.embeddings else "a pair head without embeddings"
    log.info("Training %s on %s", model, resources(config))


def run_recorded(
    launcher: Launcher,
    job: Job,
    store: GraphStore,
    mlflow: "MlflowRun",
    stop: StopRequest,
    extend: Callable[[Result], R],
) -> R:
    """Train, and leave the result, the model's predictions and the report in the run's folder and in MLflow."""
    from dist_dignn.report.recorder import Recorder

    with stop_on_signals(stop), closing(Recorder(job, mlflow, stop.__bool__)) as recorder:
        if (result := launcher.run(run_worker, job, recorder)) is None:
            log.warning("Stopped. To continue from the checkpoint, give the same command with --resume.")
            stop.leave()
        keep_predictions(job, store)
        return recorder.finish(extend(result))
