"""The trees as tensors, against the scikit-learn models that they come from."""

import numpy as np
import pytest
import torch

from dist_dignn.stages import forest as module
from dist_dignn.stages.forest import Forest

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 3)).astype(np.float32)
SIGNAL = X[:, 0] * X[:, 1] + X[:, 2]


@pytest.fixture
def models(monkeypatch):
    """Those that a forest has been made of."""
    kept, boosted = [], module._boosted
    monkeypatch.setattr(module, "_boosted", lambda *arguments: kept.append(boosted(*arguments)) or kept[-1])
    monkeypatch.setattr(module, "MAX_ROUNDS", 15)
    return kept


def fitted(targets, regression=False, one_class_each=False):
    forest = Forest(targets.shape[1])
    forest.fit(X, targets.astype(np.float32), regression=regression, one_class_each=one_class_each)
    return forest


@pytest.mark.parametrize("present", [[0, 1], [1, 3], [0, 2, 3]])
def test_classes_get_the_probabilities_of_scikit_learn_and_an_absent_one_nearly_none(present, models):
    labels = np.array(present)[np.digitize(SIGNAL, [0, 1][: len(present) - 1])]
    logits = fitted(np.eye(4)[labels], one_class_each=True)(torch.from_numpy(X))
    np.testing.assert_allclose(logits[:, present].softmax(1), models[0].predict_proba(X), atol=1e-6)
    assert set(logits.argmax(1).tolist()) == set(present)


def test_a_class_of_one_example_is_fitted(models):
    labels = (SIGNAL > 0).astype(int)
    labels[1] = 2
    assert fitted(np.eye(3)[labels], one_class_each=True)(torch.from_numpy(X)).isfinite().all()


def test_each_target_is_fitted_on_its_known_rows_and_a_constant_one_needs_no_tree(models):
    targets = np.stack([SIGNAL, np.where(X[:, 0] > 0, np.nan, X[:, 1]), np.full(400, 0.25)], 1)
    outputs = fitted(targets, regression=True)(torch.from_numpy(X))
    expected = np.stack([*(model.predict(X) for model in models), targets[:, 2]], 1)
    np.testing.assert_allclose(outputs, expected, atol=1e-6)


def test_each_of_several_labels_gets_a_logit(models):
    logits = fitted(np.stack([SIGNAL > 0, np.zeros(400)], 1))(torch.from_numpy(X))
    np.testing.assert_allclose(logits[:, 0], models[0].decision_function(X), atol=1e-6)
    assert logits[:, 1].sigmoid().max() < 0.01


def test_a_threshold_parts_two_neighboring_floats(models):
    low = np.nextafter(np.float32(1), np.float32(2))
    x = np.where(SIGNAL > 0, np.nextafter(low, np.float32(2)), low)[:, None]
    forest = Forest(1)
    forest.fit(x, (SIGNAL > 0)[:, None].astype(np.float32), regression=False, one_class_each=False)
    assert np.array_equal(forest(torch.from_numpy(x))[:, 0] > 0, SIGNAL > 0)


def test_a_walk_goes_from_the_outputs_of_one_row_to_those_of_another(models):
    forest = fitted(SIGNAL[:, None], regression=True)
    start, end = torch.tensor([[-1.0, 0.3, 2], [1, 0.3, -2]])
    columns, outputs = forest.walk(start, end)
    assert set(columns.tolist()) == {0, 2}
    assert torch.equal(outputs[[0, -1]], forest(torch.stack([start, end])))


def test_a_second_fit_learns_the_new_labels_in_as_many_rounds(models, monkeypatch):
    forest = fitted(np.eye(2)[(SIGNAL > 0).astype(int)], one_class_each=True)
    monkeypatch.delattr(module, "_best_rounds")
    forest.fit(X, np.eye(2, dtype=np.float32)[(SIGNAL < 0).astype(int)], regression=False, one_class_each=True)
    assert models[1].n_iter_ == models[0].n_iter_ > 1
    assert (forest(torch.from_numpy(X)).argmax(1).numpy() == (SIGNAL < 0)).mean() > 0.8
