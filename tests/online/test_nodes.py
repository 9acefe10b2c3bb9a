"""A request is answered as ``predict`` would answer on the graph with its nodes and edges."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import torch

import dist_dignn
from dist_dignn.errors import InputError
from dist_dignn.nn import local_solve
from dist_dignn.online import nodes as online_nodes
from dist_dignn.online import region
from tests.support.fraud import bank
from tests.support.graphs import small_data
from tests.support.shop import schema_of, shop

QUICK = {"quiet": True, "hidden": 8, "epochs": 5}
EXACT = {"tol": 1e-7}
LAST = "a-299"


def graph_of(transactions, accounts, **options):
    ends = {"source": "payer", "target": "payee", "id": "account", "label": "status", "exclude": "opened"}
    return dist_dignn.import_graph(transactions, accounts, quiet=True, **ends | options)


@pytest.fixture(scope="module")
def tables():
    """The bank without its last account, that account's rows, and all."""
    transactions, accounts, _ = bank(300, share=0.3)
    accounts.loc[299, "status"] = None
    transactions["weight"] = transactions.amount.clip(1, 9)
    own = (transactions.payer == LAST) | (transactions.payee == LAST)
    return (transactions[~own], accounts[:-1]), (accounts[-1:], transactions[own]), (transactions, accounts)


def trained_on(tables, options=None, **settings):
    return dist_dignn.load(dist_dignn.train(graph_of(*tables[0], **options or {}), **QUICK | settings).out)


@pytest.fixture(scope="module")
def model(tables):
    return trained_on(tables, model="dignn")


CASES = {
    "neural, trees": ({}, {"model": "dignn", "boosting": True, **EXACT}),
    "embeddings, labels, ridge": ({"weight": "weight"}, {"model": "dignn-rw", "encoder": "table", **EXACT}),
    "deep, label propagation": ({}, {"model": "dignn-deep", "layers": 2, "label_propagation": True, **EXACT}),
    "edge features, counts, directed": (
        {"edge_features": ["amount", "type"], "directed": True},
        {"model": "dignn-tabular", "boosting": True, **EXACT},
    ),
    "attention, bins": ({}, {"model": "gat", "bins": 3}),
    "sums as features": ({}, {"model": "gcn", "encoder": "ax"}),
    "no features": ({"exclude": ["opened", "age", "balance", "country"]}, {"model": "sage"}),
    "a pass over the whole graph": ({}, {"model": "gind"}),
}


@pytest.mark.parametrize("case", CASES)
def test_a_new_node_gets_the_answer_of_the_graph_with_it(case, tables):
    options, settings = CASES[case]
    model = trained_on(tables, options, **settings)
    expected = model.predict(graph_of(*tables[2], **options)).to_pandas().iloc[-1]
    (found,) = model.online(tolerance=0).predict(*tables[1]).to_pylist()
    assert found["id"] == LAST
    assert found["probability_fraud"] == pytest.approx(
        expected.probability_fraud, abs=3e-3 if "trees" in case else 1e-3
    )


def test_for_one_linear_solve_the_error_is_at_most_the_residual_over_mu(tables):
    mu = 0.3
    model = trained_on(tables, model="dignn-rw", encoder="mlp", mu=mu, dtype="float64", tol=1e-10)
    expected = model.predict(graph_of(*tables[2]), embeddings=True)["embedding"][-1].as_py()
    errors = []
    for entries in (1, 1500):
        with (
            patch.object(online_nodes, "FIRST_ENTRIES", entries),
            patch.object(online_nodes, "MAX_ENTRIES", max(entries, 500)),
        ):
            (found,) = model.online().predict(*tables[1], embeddings=True).to_pylist()
        errors.append(np.abs(np.subtract(found["embedding"], expected)).max())
        assert 1e-6 < errors[-1] <= found["residual"] / mu < 1
    assert errors[1] < errors[0]


def test_a_changed_node_is_scored_with_its_new_columns_and_no_later_request_sees_them(model, tables):
    transactions, accounts = tables[0]
    scorer = model.online(tolerance=0)
    stored = scorer.predict([{"account": "a-5"}])
    assert stored["probability_fraud"][0].as_py() == pytest.approx(
        model.predict()["probability_fraud"][5].as_py(), abs=1e-5
    )
    first = scorer.predict(*tables[1])
    changed = accounts.assign(age=accounts.age.mask(accounts.index == 5, 95))
    expected = model.predict(graph_of(transactions, changed))["probability_fraud"][5].as_py()
    assert scorer.predict(changed[5:6])["probability_fraud"][0].as_py() == pytest.approx(expected, abs=1e-4)
    assert expected != pytest.approx(stored["probability_fraud"][0].as_py(), abs=1e-3)
    assert scorer.predict([{"account": "a-5"}]).equals(stored) and scorer.predict(*tables[1]).equals(first)


def test_a_hub_is_held_fixed_and_its_edges_are_not_read(model, tables):
    sizes = []
    of = region.Region.of
    scorer = model.online()
    with (
        patch.object(online_nodes, "HUB", 30),
        patch.object(region, "HUB", 30),
        patch.object(region.Region, "of", lambda *given: sizes.append(found := of(*given)) or found),
    ):
        answer = scorer.predict(*tables[1])
    assert np.diff(sizes[-1].rows.indptr)[:-1].max() <= 31 < sizes[-1].overlay.stored.degrees.max()
    assert answer["probability_fraud"][0].as_py() == pytest.approx(
        scorer.predict(*tables[1])["probability_fraud"][0].as_py(), abs=0.01
    )


def test_thresholds_flag_a_request(model, tables):
    scorer = model.online()
    (row,) = scorer.predict(*tables[1], threshold=1e-9, class_name="fraud").to_pylist()
    assert row["flagged"] and row["prediction"] == "fraud"


NEW = {"account": "n", "age": 30, "balance": 10.0, "country": "DE"}


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [
        ([{"account": "nobody"}], None, "nodes, row 1: 'nobody' .* is no node"),
        ([NEW], [{"payer": "n", "payee": "nobody"}], "edges, row 1: 'nobody' in column 'payee' is no node"),
        ([NEW | {"age": "old"}], None, "'old' in column 'age'"),
        ([NEW | {"age": float("inf")}], None, "is not finite"),
        ([{"account": "n", "age": 3}], None, "lacks the column 'balance'"),
        ([NEW, NEW], None, "row 2: 'n' .* is listed already"),
        ([NEW] * 1001, None, "1,001 rows, over the limit of 1,000"),
        ([NEW], [{"payer": "n"}], "edges lacks the column 'payee'"),
        ("accounts.csv", None, "Give a table"),
        ([], None, "at least one row"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(nodes, edges, message, model):
    with pytest.raises(InputError, match=message):
        model.online().predict(nodes, edges)


def test_a_pyg_graph_takes_its_features_as_x():
    whole = small_data()
    whole.y[-1] = -1
    own = (whole.edge_index == 119).any(0)
    model = dist_dignn.load(dist_dignn.train(whole.subgraph(torch.arange(119)), model="gcn", **QUICK).out)
    edges = pd.DataFrame(whole.edge_index[:, own].T.numpy(), columns=["source", "target"])
    found = model.online(tolerance=0).predict([{"id": 119, "x": whole.x[-1].tolist()}], edges)
    assert found["probability_0"][0].as_py() == pytest.approx(
        model.predict(whole)["probability_0"][-1].as_py(), abs=1e-5
    )


@pytest.mark.parametrize("examples", ["tastes", "activity"])
def test_a_new_user_with_rows_in_several_tables_gets_the_answer_of_the_graph_with_them(examples):
    whole = shop(60)
    user = whole["orders"].user_id.mode()[0]
    whole[examples] = whole[examples][whole[examples].user_id != user]
    own = {name: rows[rows.user_id == user] for name, rows in whole.items() if "user_id" in rows}
    before = whole | {name: whole[name].drop(rows.index) for name, rows in own.items()}

    def graph(tables):
        return dist_dignn.import_graph(schema=schema_of(tables, examples), quiet=True)

    model = dist_dignn.load(dist_dignn.train(graph(before), **QUICK, **EXACT).out)
    at = {"at": "2025-08-01"} if examples == "activity" else {}
    expected = model.predict(graph(whole), **at or {"node_type": "users"}).to_pandas().set_index("id").loc[user]
    scorer = model.online(tolerance=0)
    (found,) = scorer.predict({"users": own["users"], "orders": own["orders"]}, own["reviews"], **at).to_pylist()
    column = expected.index[1]
    assert found[column] == pytest.approx(expected[column], abs=1e-4)
    assert scorer.predict(own["users"], **at)[column][0].as_py() != pytest.approx(found[column], abs=1e-3)


@pytest.mark.parametrize("most", [0, 10**6], ids=["conjugate gradients", "a sparse factorization"])
def test_a_large_regions_solvers_agree_with_the_dense_one(most, tables):
    scorer = trained_on(tables, model="dignn", label_propagation=True).online(tolerance=0)
    expected = scorer.predict(*tables[1])["probability_fraud"][0].as_py()
    with patch.multiple(local_solve, MAX_DENSE=0, MAX_FACTORED_DEGREE=most):
        assert scorer.predict(*tables[1])["probability_fraud"][0].as_py() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("form", [list, pd.DataFrame])
def test_a_row_with_only_an_id_keeps_its_columns_beside_a_whole_row(form, model):
    scorer = model.online()
    known = [{"account": f"a-{number}"} for number in range(20)]
    new = {"account": "new", "age": 30, "balance": 10.5, "country": "DE"}
    mixed = scorer.predict(form([*known[:10], new, *known[10:]])).to_pandas().set_index("id").filter(like="prob")
    apart = pd.concat([scorer.predict(rows).to_pandas() for rows in (known, [new])]).set_index("id")
    np.testing.assert_allclose(mixed, apart.loc[mixed.index, mixed.columns], atol=1e-3)


def test_each_record_is_read_as_it_would_be_alone(model):
    scorer = model.online()
    new = {"account": "new", "age": 30, "balance": 10.5, "country": "DE"}
    respelled = {"Account": "other", "AGE": "30", "balance": "10.5", "Country": "DE", "notes": [1, "a", {}]}
    first, second = scorer.predict([new, respelled], []).drop_columns("id").to_pylist()
    assert first == pytest.approx(second)
    for other, message in (
        ({"account": "a-l7"}, "row 2: 'a-l7' .* no node"),
        ({"account": "a-1", "age": 3}, "row 2 lacks"),
    ):
        with pytest.raises(InputError, match=message):
            scorer.predict([new, other])
