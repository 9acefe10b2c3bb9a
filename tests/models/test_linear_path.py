"""The linear path against scikit-learn's ridge regression."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.linear_model import Ridge

import dist_dignn
from dist_dignn.distributed import Group
from dist_dignn.graph.block import TRAIN
from dist_dignn.loaders.worker_data import load_worker_data
from dist_dignn.models.linear_path import PENALTY, TO_LOGITS, ridge_logits
from tests.support import dense
from tests.support.graphs import small_data


@pytest.mark.parametrize("directed", [False, True])
def test_it_is_ridge_regression(directed, make_job):
    graph = small_data(edges=200, directed=directed, weighted=True, sparse=directed)
    job = make_job(graph, dtype="float64")
    data = load_worker_data(job.partition, job.config, Group(), torch.device("cpu"))

    a, x = dense.adjacency(120, graph.edge_index, graph.edge_weight.double()), graph.x.double()
    root = (a > 0).sum(1, keepdim=True).double().clamp(min=1).sqrt()
    rows = torch.cat([root * F.normalize(a, p=1) + torch.eye(120) / root, x * (2 / x.square().sum(1).mean()).sqrt()], 1)
    training = data.roles[:, 0] == TRAIN
    wanted = F.one_hot(graph.y[training]).double().numpy()
    ridge = Ridge(PENALTY, fit_intercept=False).fit(rows[training].numpy(), wanted - wanted.mean(0))
    expected = TO_LOGITS * (ridge.predict(rows.numpy()) + wanted.mean(0))
    np.testing.assert_allclose(ridge_logits(data, 0, 3, feature_weight=2), expected, rtol=0, atol=1e-9)


def test_it_is_stored_with_the_model_and_left_out_on_another_graph(capsys):
    results = [dist_dignn.train(small_data(), linear_path=share, epochs=1, quiet=True) for share in (0, 0.9)]
    plain, mixed = (dist_dignn.load(result.out) for result in results)
    assert results[0].runs[0].loss == results[1].runs[0].loss
    assert mixed.score()["test_accuracy"] == results[1].test != results[0].test
    alone, expected = (model.predict(small_data(130)).to_pandas() for model in (mixed, plain))
    gain = json.loads(Path(results[0].out, "model/model.json").read_text())["calibration"]["gain"]
    odds = [np.log(found.probability_0 / found.probability_1) for found in (alone, expected)]
    assert alone.prediction.equals(expected.prediction)
    np.testing.assert_allclose(gain * odds[0], odds[1], atol=1e-6, err_msg="The blend's calibration is left out too.")
    assert "its network answers alone" in capsys.readouterr().err
