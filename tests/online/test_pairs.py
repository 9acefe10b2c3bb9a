from unittest.mock import patch

import mlflow
import numpy as np
import pandas as pd
import pytest

import dist_dignn
from dist_dignn.errors import InputError
from dist_dignn.pairs.signatures import Diffusion
from tests.support.edges import payments, purchases
from tests.support.graphs import cliques
from tests.support.shop import schema_of, shop

QUICK = {"quiet": True, "hidden": 16, "epochs": 2, "signatures": 32}


def graph_of(bought):
    return dist_dignn.import_graph(bought[["user", "item"]], bipartite=True, quiet=True)


@pytest.fixture(scope="module")
def shelf():
    bought = purchases(60, 40)[0]
    result = dist_dignn.train(graph_of(bought), task="link", **QUICK)
    return bought, result, dist_dignn.load(result.out)


def assert_same_rows(found, expected, tolerance=1e-6):
    pd.testing.assert_frame_equal(found.to_pandas(), expected.to_pandas(), atol=tolerance, rtol=0)


def test_lists_and_pairs_are_those_of_predict_and_a_later_request_solves_nothing(shelf):
    bought, _, model = shelf
    scorer = model.online()
    expected = model.predict(top_k=5, nodes=[7, 3]), model.predict(pairs=bought[:9]), model.predict(top_k=25, nodes=[3])
    scorer.top_k([1], 5)
    with patch.object(Diffusion, "__call__", side_effect=AssertionError):
        found = scorer.top_k([7, 3], 5), scorer.pairs(bought[:9]), scorer.top_k([3], 25)
    for own, other in zip(found, expected, strict=True):
        assert_same_rows(own, other)


@pytest.mark.parametrize("user", [3, 1000])
def test_a_users_new_edges_count_for_that_request_only(user, shelf):
    bought, _, model = shelf
    scorer = model.online()
    before = scorer.top_k([3], 5)
    new = pd.DataFrame({"user": user, "item": before["target"][:2].to_pylist()})
    expected = model.predict(graph_of(pd.concat([bought, new], ignore_index=True)), top_k=5, nodes=[user])
    assert_same_rows(scorer.top_k([user], 5, new), expected, 1e-4)
    assert scorer.top_k([3], 5).equals(before)


def test_the_pyfunc_serves_pairs_and_lists_from_one_scorer(shelf):
    bought, result, model = shelf
    pyfunc = mlflow.pyfunc.load_model(f"{result.out}/model")
    expected = model.predict(pairs=bought[:4]).to_pandas(), model.predict(top_k=3, nodes=[5]).to_pandas()
    pd.testing.assert_frame_equal(pyfunc.predict(bought[:4]), expected[0])
    with patch.object(Diffusion, "__call__", side_effect=AssertionError):
        pd.testing.assert_frame_equal(pyfunc.predict([5], params={"top_k": 3}), expected[1])


def test_a_model_of_edges_scores_new_ones_with_their_columns():
    paid, accounts = payments(40)[:2]
    paid["large"] = paid.amount > paid.amount.median()
    graph = dist_dignn.import_graph(paid, accounts, edge_label="large", edge_features="amount", quiet=True)
    model = dist_dignn.load(dist_dignn.train(graph, task="edge", **QUICK).out)
    scorer = model.online()
    assert_same_rows(scorer.pairs(paid[:12]), model.predict(pairs=paid[:12]))
    assert len(scorer.pairs(paid[:2], paid[2:4])) == 2


def test_a_typed_model_of_links_takes_new_edges_of_its_relation():
    graph = dist_dignn.import_graph(schema=schema_of(shop(40), None), quiet=True)
    scorer = dist_dignn.load(dist_dignn.train(graph, relation="reviews", **QUICK).out).online()
    best = scorer.top_k(["u-1"], 3)["target"][0].as_py()
    listed = scorer.top_k(["u-1"], 3, [{"user_id": "u-1", "item_id": int(best), "stars": 5}])
    assert len(listed) == 3 and best not in listed["target"].to_pylist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda scorer: scorer.top_k("/etc/hostname", 3), "Give a list"),
        (lambda scorer: scorer.top_k([1], 0), "whole number from 1"),
        (lambda scorer: scorer.top_k(list(range(60)), 5000), "over the limit of 20"),
        (lambda scorer: scorer.pairs([(1, 999)]), "999 .* is no node"),
        (lambda scorer: scorer.predict([{"id": 1}]), "Use pairs, or top_k"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(call, message, shelf):
    with pytest.raises(InputError, match=message):
        call(shelf[2].online())


def test_links_give_embeddings_that_tell_communities_apart_without_labels_or_features():
    data = cliques(100)
    data = type(data)(edge_index=data.edge_index, num_nodes=100)
    rows = dist_dignn.load(dist_dignn.train(data, task="link", **QUICK).out).predict(embeddings=True)
    z = np.array(rows["embedding"].to_pylist())
    assert rows.column_names == ["id", "embedding"]
    np.testing.assert_array_equal((z @ z.T - 2 * np.eye(100)).argmax(1) % 10, np.arange(100) % 10)


@pytest.mark.parametrize("with_matrix", [False, True])
def test_a_new_user_has_the_empty_cells_that_an_import_would_give_them(with_matrix):
    bought = purchases(60, 40)[0][["user", "item"]]
    items = pd.DataFrame({"item": bought.item.unique()})
    items["price"] = np.random.default_rng(0).random(len(items))
    items["taste"] = list(np.random.default_rng(0).random((len(items), 3))) if with_matrix else items.item % 2 > 0
    new = pd.DataFrame({"user": [1000], "item": items.item[:1]})
    before, after = (
        dist_dignn.import_graph(edges, items, id="item", bipartite=True, quiet=True)
        for edges in (bought, pd.concat([bought, new], ignore_index=True))
    )
    model = dist_dignn.load(dist_dignn.train(before, task="link", embeddings=True, **QUICK).out)
    assert_same_rows(model.online().top_k([1000], 5, new), model.predict(after, top_k=5, nodes=[1000]), 1e-5)


def test_a_field_that_the_model_does_not_read_may_hold_anything(shelf):
    scorer = shelf[2].online()
    pair = {"user": 1, "item": int(shelf[0].item[0])}
    assert scorer.pairs([pair | {"meta": {}}, pair | {"meta": [1, "a"]}]).equals(scorer.pairs([pair, pair]))


def test_an_edge_may_start_at_a_new_node_of_a_pyg_object():
    data = cliques(100)
    del data.y
    scorer = dist_dignn.load(dist_dignn.train(data, task="link", **QUICK).out).online()
    listed = scorer.top_k([100], 3, [{"source": 100, "target": 3}, {"source": 100, "target": 13}])
    assert [target % 10 for target in listed["target"].to_pylist()] == [3] * 3
