"""From what the user asks of a sweep to its plan, and whether that may continue an earlier one."""

import logging
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dist_dignn.config import Plan
from dist_dignn.errors import InputError
from dist_dignn.storage import Location
from dist_dignn.training.run_folder import changed_settings
from dist_dignn.tuning.records import SweepInfo, SweepPlan
from dist_dignn.tuning.space import Space, distinct_points, grid_size, parse_space
from dist_dignn.yaml_files import read_config

log = logging.getLogger(__name__)
BEST_FILE = "best.yaml"
DEFAULT_TRIALS = 20
WITH_A_BUDGET = 1000
"""The trials, if only a time budget is given."""
UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def read_seconds(budget: str | float | None) -> float | None:
    if budget is None:
        return None
    text = str(budget).lower().replace(" ", "").replace("min", "m")
    if re.fullmatch(r"(\d+\.?\d*[smhd])+|\d+\.?\d*", text):
        parts = re.findall(r"([\d.]+)([smhd]?)", text)
        if seconds := sum(float(number) * UNITS[unit or "s"] for number, unit in parts):
            return seconds
    raise InputError(f"The time budget is {budget!r}, but it should be a positive time, such as 90s, 45m or 1h30m.")


def read_space(space: str | os.PathLike[str] | Mapping[str, Any], config: Plan) -> Space:
    if isinstance(space, Mapping):
        return parse_space(space, config, "The space")
    return parse_space(read_config(Path(space), "space"), config, str(space))


def plan_sweep(space: Space, config: Plan, trials: int | None, seconds: float | None, grace: int | None) -> SweepPlan:
    grid = grid_size(space)
    points = distinct_points(space)
    if trials is not None and trials < grid:
        raise InputError(f"The grid has {grid} points, but --trials is {trials}. Raise it, or leave it out.")
    trials = trials or grid or (WITH_A_BUDGET if seconds else DEFAULT_TRIALS)
    # Without a grid, the first trial has the user's own values, which may be one more point.
    own = config.model_dump(mode="json")
    points += not grid and any(len(d.values) > 1 and own[key] not in d.values for key, d in space.items())
    if points < trials:
        log.info("The space has only %d points, so there are as many trials", points)
    return SweepPlan(
        trials=int(min(trials, points)), seconds=seconds, grace_epochs=grace or min(20, max(1, config.epochs // 9))
    )


def resumed(info: SweepInfo, earlier: SweepInfo, out: Location) -> SweepInfo:
    changes = [f"{key}={getattr(earlier.config, key)}" for key in changed_settings(earlier.config, info.config)]
    changes += ["another graph"] * (info.fingerprint != earlier.fingerprint) + ["another space"] * (
        info.space != earlier.space
    )
    changes += [f"--grace-epochs {earlier.plan.grace_epochs}"] * (info.plan.grace_epochs != earlier.plan.grace_epochs)
    if changes:
        raise InputError(
            f"The sweep in {out} was started with {', '.join(changes)}. Repeat its command, or choose another --out."
        )
    if earlier.winner is not None and info.plan != earlier.plan:
        raise InputError(
            f"The sweep in {out} has chosen its winner, so its trials and its time budget cannot change. "
            f"To search on from there, start another with --config {out / BEST_FILE}."
        )
    return info.model_copy(update=earlier.model_dump(include={"mlflow_run_id", "seconds", "winner"}))
