"""Optuna's part: which settings to try next, and which made the difference."""

import warnings
from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.importance import MeanDecreaseImpurityImportanceEvaluator, get_param_importances

from dist_dignn.training.result import TrialResult
from dist_dignn.tuning.records import goodness
from dist_dignn.tuning.space import Dimension, Space, grid_point, grid_size

RANDOM_TRIALS = 6
"""Before this many have a score, there is too little to learn from."""
ATTEMPTS = 200
MIN_FOR_IMPORTANCE = 5


def _distribution(dimension: Dimension) -> BaseDistribution:
    """A choice is made among places, since Optuna takes only simple values."""
    if dimension.listed:
        return CategoricalDistribution(range(len(dimension.values)))
    kind = IntDistribution if isinstance(dimension.values[0], int) else FloatDistribution
    return kind(dimension.values[0], dimension.values[1], log=dimension.form == "log_uniform")


def _study(
    space: Space, trials: Sequence[TrialResult], metric: str, sampler: optuna.samplers.BaseSampler | None = None
) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for trial in trials:
        if trial.val is None or trial.status == "running":
            continue
        # The first trial has the user's own values, which may lie outside the space.
        params = {}
        for key, value in trial.config.items():
            listed = space[key].listed
            values = space[key].values
            if value in values if listed else value is not None and values[0] <= value <= values[1]:
                params[key] = values.index(value) if listed else value
        distributions = {key: _distribution(space[key]) for key in params}
        study.add_trial(
            optuna.create_trial(params=params, distributions=distributions, value=goodness(trial.val, metric))
        )
    return study


def suggest_settings(
    space: Space, trials: Sequence[TrialResult], metric: str, number: int, seed: int
) -> dict[str, Any]:
    """It depends on the records alone, so a resumed sweep goes on as it would have. No point is tried twice."""
    settings = {}
    tried = [trial.config for trial in trials]
    for attempt in range(ATTEMPTS):
        stream = hash((seed, number, attempt)) % 2**32
        sampler: optuna.samplers.BaseSampler = optuna.samplers.RandomSampler(stream)
        if attempt < 3:
            sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=stream)
        point = grid_point(space, number) if grid_size(space) else {}
        with warnings.catch_warnings(action="ignore"):
            study = _study(space, trials if attempt < 3 else (), metric, sampler)
            drawn = study.ask({key: _distribution(space[key]) for key in space if key not in point}).params
        for key, value in drawn.items():
            rounded = float(f"{value:.3g}") if isinstance(value, float) else value
            values = space[key].values
            point[key] = values[value] if space[key].form == "choice" else min(max(rounded, values[0]), values[1])
        settings = {key: point[key] for key in space}
        if settings not in tried:
            break
    return settings


def importances(space: Space, trials: Sequence[TrialResult], metric: str) -> dict[str, float]:
    """Each varied setting's share of what a random forest explains, largest first. Empty for too few trials."""
    study = _study(space, trials, metric)
    # Sorted, since Optuna gives the shares the wrong names if they come in another order.
    varied = sorted(key for key in space if len({str(trial.config[key]) for trial in trials}) > 1)
    # Optuna leaves out a first trial that lies outside the space, and calls all settings equal if the scores are.
    scores = {trial.value for trial in study.trials if trial.params.keys() >= set(varied)}
    if len(study.trials) < MIN_FOR_IMPORTANCE or len(scores) < 2:
        return {}
    return get_param_importances(study, evaluator=MeanDecreaseImpurityImportanceEvaluator(seed=0), params=varied)
