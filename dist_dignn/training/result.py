"""What a run found. ``result.json`` has the same keys."""

import statistics
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from dist_dignn.errors import DamagedError
from dist_dignn.storage import Location

RESULT_FILE = "result.json"


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)

    def __getitem__(self, key: str) -> Any:
        """So that code written for the parsed ``result.json`` works on the object too."""
        return vars(self)[key]


class ScorerResult(_Record):
    """The scores of the network alone or of a stage alone, and its factor in the blend."""

    val: float | None
    test: float | None
    weight: float


class SplitResult(_Record):
    split: int
    best_epoch: int
    """From 1: the epoch with the best validation score, or the last one if there are no validation nodes."""
    val: float | None
    test: float | None
    loss: list[float]
    scores: dict[str, dict[str, float]] = {}
    """Every test metric, of the ``model``, of the ``trivial`` answer, and for links of each heuristic.

    If some test links have a node without a training edge, also the model's on ``new_nodes`` and on ``seen_nodes``.
    """
    scorers: dict[str, ScorerResult] = {}
    """If the model has stages."""


class TestSelected(_Record):
    """The papers' figures for graph classification, which choose the epoch on the test folds, and so are optimistic."""

    each_fold: float
    """DIGNN's: the mean of each fold's best test score."""
    fold_mean: float
    """GIND's: the best epoch of the mean test score."""


class FeaturesAlone(_Record):
    """The scores of a two-layer MLP on the first split, after a run of so many epochs."""

    val: float | None
    test: float | None
    epochs: int


class Result(_Record):
    version: int = 1
    metric: str
    val: float | None
    test: float | None
    test_std: float | None
    seconds_per_step: float
    peak_rss_mib: list[float]
    halo_bytes_per_step: int
    mlflow_run_id: str | None = None
    out: str
    runs: list[SplitResult]
    test_selected: TestSelected | None = None
    ranges: list[list[float]] = []
    """Each block's, in hops, in the stored model."""
    relation_weights: dict[str, dict[str, list[float]]] = {}
    """For each node type, and each relation that leads to it: its share of the weight in each of the diffusions."""
    features_alone: FeaturesAlone | None = None
    scores: dict[str, dict[str, float]] = {}
    scorers: dict[str, ScorerResult] = {}
    """Both are the means of the splits'."""


class TrialResult(_Record):
    number: int
    config: dict[str, Any]
    """The settings that the sweep varies."""
    status: str
    """finished, stopped (early) or failed."""
    val: float | None
    best_epoch: int | None
    epochs: int
    seconds: float
    node: str | None
    gpus: list[str] | None
    error: str | None


class SweepResult(Result):
    best_config: dict[str, Any]
    trials: list[TrialResult]


R = TypeVar("R", bound=Result)


def read_result(out: Location, kind: type[R]) -> R:
    try:
        return kind.model_validate_json((out / RESULT_FILE).read_bytes())
    except ValidationError as error:
        raise DamagedError(f"{out / RESULT_FILE} is damaged. Delete it, and --resume will write it again.") from error


def mean_and_std(scores: list[float | None]) -> tuple[float | None, float | None]:
    known = [score for score in scores if score is not None]
    return (statistics.fmean(known), statistics.pstdev(known)) if known else (None, None)


def mean_scores(runs: list[SplitResult]) -> dict[str, dict[str, float]]:
    """Of the metrics that every split has."""
    return {
        method: {
            metric: statistics.fmean(run.scores[method][metric] for run in runs)
            for metric in scores
            if all(metric in run.scores[method] for run in runs)
        }
        for method, scores in runs[0].scores.items()
        if all(method in run.scores for run in runs)
    }


def mean_scorers(runs: list[SplitResult]) -> dict[str, ScorerResult]:
    splits = {name: [run.scorers[name] for run in runs] for name in runs[0].scorers}
    return {
        name: ScorerResult(
            val=mean_and_std([each.val for each in own])[0],
            test=mean_and_std([each.test for each in own])[0],
            weight=statistics.fmean(each.weight for each in own),
        )
        for name, own in splits.items()
    }
