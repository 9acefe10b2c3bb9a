"""The linear path against scikit-learn's ridge regression."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.linear_model import Ridge

import dist_dignn
from dist_dignn.graph.block import TRAIN
from dist_dignn.stages.ridge import PENALTY
from dist_dignn.tasks.classification import LOGITS_AN_ESTIMATE
from tests.support import dense
from tests.support.graphs import small_data
from tests.support.models import training_set


@pytest.mark.parametrize("directed", [False, True])
def test_it_is_ridge_regression(directed, make_job):
    graph = small_data(edges=200, directed=directed, weighted=True, sparse=directed)
    examples = training_set(make_job(graph, dtype="float64", linear_path=0.5, linear_features=2))

    a, x = dense.adjacency(120, graph.edge_index, graph.edge_weight.double()), graph.x.double()
    root = (a > 0).sum(1, keepdim=True).double().clamp(min=1).sqrt()
    rows = torch.cat([root * F.normalize(a, p=1) + torch.eye(120) / root, x * (2 / x.square().sum(1).mean()).sqrt()], 1)
    training = examples.evaluated[0].roles == TRAIN
    wanted = F.one_hot(graph.y[training]).double().numpy()
    ridge = Ridge(PENALTY, fit_intercept=False).fit(rows[training].numpy(), wanted - wanted.mean(0))
    expected = LOGITS_AN_ESTIMATE * (ridge.predict(rows.numpy()) + wanted.mean(0))
    np.testing.assert_allclose(examples.node_scores[0], expected, rtol=0, atol=1e-9)


def test_it_is_stored_with_the_model_and_solved_on_another_graph():
    results = [dist_dignn.train(small_data(), linear_path=share, epochs=1, quiet=True) for share in (0, 0.9)]
    plain, mixed = (dist_dignn.load(result.out) for result in results)
    assert results[0].runs[0].loss == results[1].runs[0].loss
    assert mixed.score()["test_accuracy"] == results[1].test != results[0].test

    larger = small_data()
    larger.x = torch.cat([larger.x, larger.x[:1]])
    larger.y = F.pad(larger.y, (0, 1), value=-1)
    found = mixed.predict(larger)["probability_0"].to_numpy()[:120]
    np.testing.assert_allclose(found, mixed.predict()["probability_0"], atol=1e-3)
    assert np.abs(found - plain.predict(larger)["probability_0"].to_numpy()[:120]).max() > 0.1
