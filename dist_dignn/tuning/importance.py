"""Which settings made the difference between a sweep's trials."""

from collections.abc import Sequence

import numpy as np

from dist_dignn.training.result import TrialResult

FEWEST_TRIALS = 5


def importances(trials: Sequence[TrialResult]) -> dict[str, float]:
    """Each setting's share of the variance that a random forest explains, largest first. Empty for too few trials."""
    scored = [trial for trial in trials if trial.val is not None]
    if len(scored) < FEWEST_TRIALS or len({trial.val for trial in scored}) < 2:
        return {}
    from sklearn.ensemble import RandomForestRegressor

    # A tree needs only the order of the values, and any order serves for those that are no numbers.
    ranks = {}
    for key in scored[0].config:
        values = [trial.config[key] for trial in scored]
        numbers = all(isinstance(value, int | float) for value in values)
        ranks[key] = np.unique(values if numbers else list(map(str, values)), return_inverse=True)[1]
    forest = RandomForestRegressor(64, random_state=0).fit(np.stack(list(ranks.values()), 1), [t.val for t in scored])
    shares = {
        key: float(share) for key, share in zip(ranks, forest.feature_importances_, strict=True) if ranks[key].any()
    }
    return dict(sorted(shares.items(), key=lambda item: -item[1]))
