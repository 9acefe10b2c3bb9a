"""Edges that carry data: as the nodes' inputs, and as what is predicted."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch_geometric.data import Data

import dist_dignn
from dist_dignn.errors import InputError
from tests.support.edges import payments
from tests.support.graphs import small_data
from tests.support.tables import importer

COLUMNS = {"directed": True, "edge_features": ["amount", "type"]}
QUICK = {"epochs": 60, "quiet": True}


@pytest.fixture(scope="module")
def accounts(tmp_path_factory):
    graph = importer(tmp_path_factory.mktemp("accounts"))(*payments(1000), **COLUMNS)
    return graph, dist_dignn.train(graph.path, **QUICK)


def test_the_default_model_reads_amounts_and_types_and_is_at_chance_without(accounts):
    graph, result = accounts
    assert result.test > 0.95
    assert dist_dignn.train(graph.path, edge_features=False, **QUICK).test < 0.6


def test_it_reads_them_from_pyg_too():
    edges, nodes = payments(1000)
    data = Data(
        edge_index=torch.tensor(edges[["source", "target"]].to_numpy().T),
        edge_attr=torch.tensor(edges.amount.to_numpy()),
        edge_type=torch.tensor(pd.factorize(edges.type)[0]),
        y=torch.tensor(pd.factorize(nodes.label)[0]),
        num_nodes=len(nodes),
    )
    assert dist_dignn.train(data, **QUICK).test > 0.95


def test_another_graphs_columns_are_encoded_as_the_models_were_and_a_missing_one_is_named(accounts, imported):
    model, (edges, nodes) = dist_dignn.load(accounts[1].out), payments(seed=1)
    assert (
        model.score(imported(edges, nodes, directed=True, edge_features=["type", "amount"]).path)["all_accuracy"] > 0.95
    )
    for given, lacking in ((["amount"], "type"), ([], "amount")):
        with pytest.raises(InputError, match=f"'{lacking}'.*edges of G lack.*--edge-features"):
            model.predict(imported(edges, nodes, directed=True, edge_features=given).path)


def test_repeated_edges_keep_their_rows(imported):
    graph = imported(
        "from,to,amount,day\na,b,1,2026-01-02\nb,a,3,2026-01-01\na,b,5,2026-01-03\n",
        edge_features=["amount"],
        time="day",
    )
    rows = graph.store.edges()
    assert graph.info.edges == 1 and rows.sources.tolist() == [0, 1, 0] and rows.times.argsort().tolist() == [1, 0, 2]
    np.testing.assert_allclose(rows.features[:, 0], np.array([-1, 0, 1]) * 1.5**0.5, atol=1e-6)


def test_the_labels_of_other_pairs_are_not_taken_for_the_edges():
    with pytest.raises(InputError, match=r"No edge of .* has a label"):
        dist_dignn.train(small_data(rich=True, edge_label_index=torch.zeros(2, 1000).long()), task="edge")


def test_a_model_without_edge_features_ignores_them():
    model = dist_dignn.load(dist_dignn.train(small_data(), epochs=3, quiet=True).out)
    assert model.predict(small_data(rich=True)) == model.predict()


@pytest.mark.parametrize("amounts", [False, True])
def test_a_class_or_an_amount_is_predicted_for_each_edge(amounts, imported):
    """The label follows the payer, whose other edges tell of it, and the edge's own type."""
    edges, nodes = payments(200)
    risk = (nodes.label == "flagged")[edges.source].to_numpy() + 0.75 * (edges.type == "wire") + 0.1
    edges["outcome"] = risk if amounts else np.where(risk > 1.5, "held", "paid")
    edges.loc[:99, "outcome"] = None
    graph = imported(edges, directed=True, edge_features=["type"], edge_label="outcome")
    result = dist_dignn.train(graph.path, signatures=16, epochs=10, quiet=True)
    model = dist_dignn.load(result.out)
    found = model.predict().to_pandas()
    assert found[["source", "target"]].equals(edges[["source", "target"]])
    for table in (found[:100], model.predict(pairs=edges[:100]).to_pandas()):
        if amounts:
            assert abs(table.prediction - risk[:100]).mean() < 0.15
        else:
            wires = edges.type[:100] == "wire"
            assert roc_auc_score(risk[:100][wires] > 1.5, table.probability_held[wires]) > 0.8
    with pytest.raises(InputError, match="needs the column 'type' for each pair"):
        model.predict(pairs=edges[["source", "target"]])
