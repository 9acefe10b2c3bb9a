"""Numeric features in bins."""

import numpy as np
import pytest
import scipy.sparse
import torch

import dist_dignn
from dist_dignn.graph.block import TRAIN
from dist_dignn.graph.sources import open_graph
from dist_dignn.prediction.model_store import load_pipeline
from tests.support.graphs import small_data, whole

QUICK = {"model": "gcn", "bins": 4, "hidden": 4, "epochs": 2, "quiet": True}


def encoder_of(result):
    predictor = dist_dignn.load(result.out)._predictor
    return load_pipeline(predictor.folder, predictor.info, torch.arange(0))[0].network.number_encoder


@pytest.mark.parametrize("sparse", [False, True])
def test_the_edges_of_the_bins_are_quantiles_of_the_training_nodes_alone(sparse, cache):
    graph = small_data(sparse=sparse)
    graph.x[:, 0] = graph.x[:, 0] > 0
    block = whole(open_graph(graph, cache))
    encoder = encoder_of(dist_dignn.train(graph, **QUICK))
    training = scipy.sparse.csr_array(block.features).toarray()[block.roles[:, 0] == TRAIN] @ encoder.selection.numpy()
    expected = np.quantile(training, np.linspace(0, 1, 5), axis=0, method="nearest")
    expected *= [len(set(column)) > 2 for column in training.T]
    np.testing.assert_allclose(encoder.quantiles.T, expected)
    assert encoder.selection.sum() >= min(graph.num_features, 24)


@pytest.mark.parametrize("density", [0.5, 0.01], ids=["dense", "sparse"])
def test_of_many_features_the_numeric_one_is_encoded(density):
    graph, random = small_data(), torch.Generator().manual_seed(0)
    graph.x = (torch.rand(graph.num_nodes, 200, generator=random) < density).float()
    graph.x[:, 150] = torch.rand(graph.num_nodes, generator=random)
    encoder = encoder_of(dist_dignn.train(graph, **QUICK))
    assert encoder.selection.argmax(0)[encoder.quantiles.any(1)].tolist() == [150]


def test_a_number_beyond_the_training_range_and_a_constant_column_give_finite_predictions():
    graph = small_data()
    graph.x[:, 0] = 1
    model = dist_dignn.load(dist_dignn.train(graph, **QUICK).out)
    graph.x[0, :2] = 50
    assert np.isfinite(model.predict(graph)["probability_0"]).all()
