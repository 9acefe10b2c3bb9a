"""The settings that say what is predicted, and how it is scored."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

from dist_dignn.needs import Need, Needs
from dist_dignn.settings import Settings
from dist_dignn.spellings import as_metric, as_weights

LOWER_IS_BETTER = ("rmse", "mae")
Metric = Literal[
    "accuracy",
    "macro_f1",
    "micro_f1",
    "roc_auc",
    "pr_auc",
    "rmse",
    "mae",
    "r2",
    "hits_at_10",
    "hits_at_20",
    "hits_at_50",
    "hits_at_100",
    "mrr",
    "recall_at_10",
    "recall_at_20",
    "ndcg_at_10",
    "ndcg_at_20",
]


class TaskConfig(Settings):
    task: Literal["classification", "multilabel", "regression", "link", "edge"] | None = None
    metric: Annotated[Metric, BeforeValidator(as_metric)] = "accuracy"
    class_weights: Annotated[Literal["none", "balanced"] | dict[str, float], BeforeValidator(as_weights)] = "none"
    inductive: bool = False


def loss_needs(config: TaskConfig) -> Needs:
    return {} if config.class_weights == "none" else {"class_weights": frozenset({Need.CLASSES})}


def is_better(score: float | None, other: float | None, metric: str) -> bool:
    """Where the metric is undefined, nothing speaks against the first."""
    if score is None or other is None:
        return True
    return score < other if metric in LOWER_IS_BETTER else score > other
