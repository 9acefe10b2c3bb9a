"""Losses and metrics, against scikit-learn and PyTorch."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from sklearn import metrics as reference

import dist_dignn
from dist_dignn.config import Plan
from dist_dignn.distributed import Group
from dist_dignn.errors import InputError
from dist_dignn.tasks.task import OBJECTIVES
from tests.support.graphs import small_data
from tests.support.workers import run_job


def graph(task, classes, sizes=None):
    return SimpleNamespace(
        task=task, classes=classes, outputs=len(classes) or 1, class_sizes=sizes or [1] * len(classes)
    )


def objective(info):
    return OBJECTIVES[info.task](info)


def score(group, info, answers, labels):
    """In uneven pieces, and with none at all on the first of several workers."""
    scorer, share = objective(info).scorer(objective(info).metrics, torch.device("cpu")), max(group.size - 1, 1)
    mine = np.arange(len(labels))[group.rank % share :: share] if group.rank or group.size == 1 else []
    for piece in np.split(mine, [7]) if len(mine) else ():
        scorer.add(torch.tensor(answers[piece]), torch.tensor(labels[piece]))
    return scorer.finish(group)


def cases():
    rng = np.random.default_rng(0)
    for classes in (2, 4):
        chances, y = rng.integers(1, 6, (200, classes)) / 1.0, rng.integers(classes, size=200)
        chances[np.arange(200), y] += rng.integers(3, size=200)  # Few values, so that many tie.
        chances /= chances.sum(1, keepdims=True)
        yield graph("classification", list("0123")[:classes]), chances, y
    y = (rng.random((200, 3)) < 0.3).astype(np.int8)
    yield graph("multilabel", list("abc")), (0.3 * y + 0.7 * rng.random(y.shape)).round(1), y
    y = 1.7e9 + rng.normal(size=200)
    yield graph("regression", []), (y + rng.normal(size=200))[:, None], y


@pytest.mark.parametrize(("info", "answers", "labels"), list(cases()))
def test_every_metric_is_scikit_learns_on_any_number_of_workers(info, answers, labels, workers):
    if info.task == "regression":
        functions = reference.root_mean_squared_error, reference.mean_absolute_error, reference.r2_score
        expected = {
            name: function(labels, answers) for name, function in zip(objective(info).metrics, functions, strict=True)
        }
    else:
        said = answers > 0.5 if labels.ndim == 2 else answers.argmax(1)
        ranked = labels if labels.ndim == 2 else np.eye(answers.shape[1])[labels], answers
        ranked = [part[:, 1] for part in ranked] if answers.shape[1] == 2 else ranked
        expected = {f"{mean}_f1": reference.f1_score(labels, said, average=mean) for mean in ("micro", "macro")}
        expected |= {"roc_auc": reference.roc_auc_score(*ranked), "pr_auc": reference.average_precision_score(*ranked)}
        expected["accuracy"] = reference.accuracy_score(labels, said)
    for found in (score(Group(), info, answers, labels), *workers(3).call(score, info, answers, labels)):
        assert found == pytest.approx({**expected, "loss": 0}, rel=1e-9)


@pytest.mark.parametrize(
    ("classes", "sizes", "positive"),
    [(["False", "True"], [1, 9], 1), (["fraud", "legit"], [1, 9], 0), (["cat", "dog"], [9, 1], 1)],
)
def test_the_positive_class_says_yes_or_is_the_rarer(classes, sizes, positive):
    assert objective(graph("classification", classes, sizes)).positive_class() == positive


@pytest.mark.parametrize(("setting", "weights"), [("balanced", [1 / 3, 1]), ("b:5", [1, 5])])
def test_class_weights_give_the_weighted_mean_of_the_training_nodes(setting, weights):
    labels, roles, logits = (
        torch.tensor([0, 0, 0, 1, 1]),
        torch.tensor([1, 1, 1, 1, 2]),
        torch.arange(8.0).view(4, 2) ** 0.5,
    )
    task = objective(graph("classification", ["a", "b"])).fitted(
        Plan(class_weights=setting), labels[roles == 1], Group()
    )
    expected = F.cross_entropy(logits, labels[:4], torch.tensor(weights).float())
    torch.testing.assert_close(task.losses(logits, labels[:4]).mean(), expected)


@pytest.mark.parametrize(
    ("task", "metric", "best", "floor"),
    [
        (None, "ROC-AUC", np.argmax, 0.65),
        ("multilabel", "auto", np.argmax, 0.7),
        ("regression", "auto", np.argmin, None),
    ],
)
def test_each_task_learns_and_its_metric_picks_the_epoch(task, metric, best, floor, tmp_path):
    data = small_data(900, 300, task=task)
    result = dist_dignn.train(data, out=tmp_path, metric=metric, hidden=32, dropout=0.1, epochs=80, patience=15)
    assert result.metric == {None: "roc_auc", "multilabel": "micro_f1", "regression": "rmse"}[task]
    curve = pd.read_json(tmp_path / "metrics.jsonl", lines=True, precise_float=True)[f"val_{result.metric}"]
    assert (result.runs[0].best_epoch, result.val) == (best(curve) + 1, curve[best(curve)])
    assert result.test > floor if floor else result.test < 0.6 * np.nanstd(data.y)


def test_whole_numbers_are_amounts_on_request(make_job):
    assert run_job(Group(), make_job(small_data(), task="regression", epochs=1)).metric == "rmse"


@pytest.mark.parametrize(
    ("task", "settings", "message"),
    [
        (None, {"metric": "rmse"}, "rmse is no metric for classification. Choose from: accuracy"),
        (None, {"metric": "roc_aux"}, "Did you mean 'roc_auc'"),
        (None, {"class_weights": "7:2"}, "class_weights names '7', which is no class"),
        (None, {"class_weights": "1:-2"}, "positive weights by class"),
        ("regression", {"class_weights": "balanced"}, "does not apply"),
        ("regression", {"task": "classification"}, "Classes must be whole numbers"),
    ],
)
def test_settings_that_do_not_fit_the_task_are_refused(task, settings, message):
    with pytest.raises(InputError, match=message):
        dist_dignn.train(small_data(task=task), **settings)
