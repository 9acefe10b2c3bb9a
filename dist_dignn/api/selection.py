"""The driver's part in choosing a network on validation, for ``train`` and ``tune`` alike."""

import logging
from functools import partial
from typing import Any

from dist_dignn.config import Plan
from dist_dignn.job import Job, SilentListener
from dist_dignn.runtime.launcher import Launcher
from dist_dignn.runtime.signals import stop_on_signals
from dist_dignn.training.selection import select

log = logging.getLogger(__name__)


def selected_changes(launcher: Launcher, job: Job, challengers: list[dict[str, Any]]) -> dict[str, Any]:
    """Those of the ``challengers`` that validates best; none if the plan of ``job`` does."""
    if not challengers:
        return {}
    candidates = [{}, *challengers]
    names = [_name(job.config, changes) for changes in candidates]
    fixed = [key for key in ("model", "encoder") if any(_differs_in(changes) == key for changes in challengers)]
    log.info("Trying %s on the validation nodes; setting the %s skips this", ", ".join(names), " and the ".join(fixed))
    with stop_on_signals() as stop:
        selection = launcher.run(partial(select, challengers), job, SilentListener(stop.__bool__), last=False)
        if selection is None or stop:
            stop.leave()
    scores = ("no score" if score is None else f"{score:.4f}" for score in selection.scores)
    shown = ", ".join(f"{score} with {name}" for score, name in zip(scores, names, strict=True))
    log.info("Validation %s: %s", job.config.metric, shown)
    log.info("Taking %s instead" if selection.winner else "Keeping %s", names[selection.winner])
    return candidates[selection.winner]


def _differs_in(changes: dict[str, Any]) -> str:
    return "model" if "model" in changes else "encoder"


def _name(first: Plan, changes: dict[str, Any]) -> str:
    return changes.get("model") or first.model + (f" (encoder={changes['encoder']})" if changes else "")
