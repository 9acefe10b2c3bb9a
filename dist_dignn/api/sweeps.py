"""Searching for settings, and training the winner."""

import logging
import os
from collections.abc import Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import yaml

from dist_dignn.api.inputs import RunInputs
from dist_dignn.api.selection import selected_changes
from dist_dignn.api.training import announce_training, open_inputs, out_folder, run_recorded
from dist_dignn.config import PLACEMENT, Plan, Request
from dist_dignn.errors import InputError, TrainingError
from dist_dignn.graph.info import GraphInfo
from dist_dignn.planning.candidates import challengers
from dist_dignn.planning.checks import SWITCHES, check_importable, check_trainable, warn_of_ignored
from dist_dignn.planning.model_choice import choose_model
from dist_dignn.planning.plan import make_plan, varied
from dist_dignn.report.messages import messages_shown
from dist_dignn.runtime.launcher import cluster_address, open_launcher
from dist_dignn.runtime.resources import request as resources
from dist_dignn.runtime.signals import answered_at_the_end, stop_on_signals
from dist_dignn.storage import Location
from dist_dignn.tasks.registry import task_of
from dist_dignn.training.checkpoint import saved_progress
from dist_dignn.training.result import RESULT_FILE, SweepResult, read_result
from dist_dignn.training.run_folder import RunInfo, check_out, exclusive
from dist_dignn.tuning.plan import BEST_FILE, plan_sweep, read_seconds, read_space, resumed
from dist_dignn.tuning.records import SweepInfo, ranked
from dist_dignn.tuning.space import default_space

if TYPE_CHECKING:
    from dist_dignn.report.experiment import Experiment
    from dist_dignn.tuning.sweep import Sweep

log = logging.getLogger(__name__)


def tune(
    graph: Any,
    *,
    out: str | os.PathLike[str] | None = None,
    trials: int | None = None,
    time_budget: str | float | None = None,
    space: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    max_concurrent: int | None = None,
    grace_epochs: int | None = None,
    config: str | os.PathLike[str] | None = None,
    resume: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> SweepResult:
    """Search for the settings that are best on validation, then train them on all splits as a run in ``out``.

    Args:
        graph: As for ``train``. So are ``out``, ``config``, ``resume``, ``quiet`` and ``settings``, which the first
            trial has and the others start from.
        trials: 20 by default, or a grid's size.
        time_budget: For the search, in seconds or as in ``"1h30m"``. Training the winner comes on top.
        space: A YAML file or a mapping, as in ``{"hidden": [32, 64], "lr": {"log_uniform": [1e-3, 1e-2]}}``.
        max_concurrent: The most trials at once; by default, what fits, up to 8.
        grace_epochs: No trial is stopped early before this epoch.

    Returns:
        The winner's result, with ``best_config`` and ``trials``.
    """
    from dist_dignn.report.experiment import Experiment

    for name, value in (("trials", trials), ("max_concurrent", max_concurrent), ("grace_epochs", grace_epochs)):
        if value is not None and (not isinstance(value, int) or value < 1):
            raise InputError(f"{name} is {value!r}, but it should be a whole number of at least 1.")
    with messages_shown(quiet):
        folder = out_folder(out)
        earlier = _check_folder(folder, resume)
        request = Request.of(settings, config)
        if request["init"]:
            raise InputError("A sweep varies the model, and --init keeps it. Leave --init out, or use train.")
        check_importable(request.as_plan(), on_ray=True)
        inputs, request = open_inputs(graph, request, folder, earlier.config if earlier else None)
        chosen = choose_model(request, inputs.store) if space is None else request
        inputs = inputs.for_model(chosen)
        start = make_plan(chosen, inputs.store.info)
        check_trainable(request, start, inputs.store.info)
        seconds = read_seconds(time_budget)
        if not inputs.store.info.splits[0].val:
            raise InputError(
                f"{inputs.store.info.name} has no validation nodes, so trials cannot be compared. Add some."
            )
        if space is not None:
            searched = read_space(space, start)
        elif earlier:  # Its default may have been another release's.
            searched = earlier.space
        else:
            start = _selected(start, challengers(request, chosen, inputs.store.info, encoders=False), inputs)
            searched = default_space(start, inputs.store.info, "encoder" not in request)
        if searched.keys().isdisjoint(SWITCHES):
            warn_of_ignored(searched, start, inputs.store.info)
        plan = plan_sweep(searched, start, trials, seconds, grace_epochs)
        known = {"graph": inputs.store.info.name, "fingerprint": task_of(inputs.store.info).identity(start)}
        info = SweepInfo.model_validate({"config": start, "space": searched, "plan": plan, **known})
        info = resumed(info, earlier, folder) if earlier else info
        experiment = Experiment(start.experiment)
        if (folder / RESULT_FILE).is_file() and (
            experiment.status_of(info.mlflow_run_id) == "FINISHED" or not saved_progress(folder)
        ):
            log.info("The sweep in %s has finished already", folder)
            experiment.register(info.mlflow_run_id, start.registered_model)
            return read_result(folder, SweepResult)
        return _sweep(info, earlier, inputs, experiment, max_concurrent)


def _selected(first: Plan, others: list[dict[str, Any]], inputs: RunInputs) -> Plan:
    """The network that ``train`` would choose, whose settings the sweep then varies."""
    if not others:
        return first
    with open_launcher(first) as launcher, launcher.workers(inputs.out):
        inputs.check_placement(launcher)
        return first.model_copy(update=selected_changes(launcher, inputs.job(launcher), others))


def _check_folder(out: Location, resume: bool) -> SweepInfo | None:
    if SweepInfo.is_in(out):
        if resume:
            return SweepInfo.read(out)
        raise InputError(f"{out} already holds a sweep. Pass --resume to continue it, or choose another --out.")
    if RunInfo.is_in(out):
        raise InputError(f"{out} holds a run of `train`, and no sweep. Choose another --out.")
    check_out(out, resume=False)
    return None


def _sweep(
    info: SweepInfo, earlier: SweepInfo | None, inputs: RunInputs, experiment: "Experiment", at_once: int | None
) -> SweepResult:
    from dist_dignn.report.trial_runs import TrialRuns, open_sweep_run
    from dist_dignn.runtime.ray.train import on_ray
    from dist_dignn.runtime.ray.tune import run_trials
    from dist_dignn.tuning.sweep import Sweep

    config = info.config
    out = inputs.out
    with answered_at_the_end() as stop, ExitStack() as stack:
        ray = stack.enter_context(ExitStack())
        if info.winner is None:
            launcher = ray.enter_context(on_ray(config, cluster_address(config), info.plan.trials, at_once))
            inputs.check_placement(launcher)
            job = inputs.job(launcher)
        stack.enter_context(exclusive(out))
        if _check_folder(out, resume=True) != earlier:
            raise InputError(f"Another sweep has used {out} meanwhile. Give the command again.")
        mlflow = stack.enter_context(open_sweep_run(experiment, info, inputs.store, out))
        children = TrialRuns(mlflow, info)
        sweep = Sweep(out, info, children.update)
        sweep.save(mlflow_run_id=mlflow.id)
        children.catch_up(sweep.ended)
        if info.winner is None:
            _announce(sweep, launcher.trials_at_once, launcher.config)
            with stop_on_signals(stop):
                if sweep.remaining:
                    run_trials(sweep, job, launcher, stop.__bool__)
                if stop:
                    sweep.save()
                    log.warning("Stopped. To go on with the remaining trials, give the same command with --resume.")
                    stop.leave()
            if not sweep.out_of_time and (sweep.remaining or sweep.running):
                raise TrainingError("Ray Tune ended before the trials did. Continue the sweep with --resume.")
            sweep.choose_winner()
            ray.close()

        assert sweep.info.winner is not None
        best = _winner(config, sweep.trials[sweep.info.winner].settings, inputs.store.info, out)
        extras: dict[str, Any] = {
            "best_config": _portable(best),
            "trials": sorted(ranked(sweep.ended, config.metric), key=lambda t: t.number),
        }
        mlflow.artifacts.append(out / BEST_FILE)
        log.info("Trial %d is the best on validation; its settings are in %s", sweep.info.winner, out / BEST_FILE)
        with open_launcher(best) as trainer:
            announce_training(trainer.config)
            inputs.check_placement(trainer)
            return run_recorded(
                trainer, inputs.job(trainer), inputs.store, mlflow, stop, lambda r: SweepResult(**dict(r), **extras)
            )


def _announce(sweep: "Sweep", at_once: int, config: Plan) -> None:
    if sweep.ended:
        log.info("Resuming after %d trials", len(sweep.ended))
    log.info("%d trials, up to %d at a time, each on %s", sweep.remaining, at_once, resources(config))
    log.info("Varying %s", "; ".join(f"{key}: {dimension}" for key, dimension in sweep.info.space.items()))


def _portable(config: Plan) -> dict[str, Any]:
    """All that decides what is learned, so that no preset or later default is needed to repeat it."""
    left_out = PLACEMENT | (set() if config.batch_size else {"fanout", "sampler"})
    return {"preset": "none", **config.model_dump(mode="json", exclude=set(left_out), exclude_none=True)}


def _winner(config: Plan, settings: dict[str, Any], graph: GraphInfo, out: Location) -> Plan:
    best = varied(config, settings, graph)
    (out / BEST_FILE).write_bytes(yaml.safe_dump(_portable(best), sort_keys=False, allow_unicode=True).encode())
    return best
