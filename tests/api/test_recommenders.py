"""A recommender is scored by the lists that it gives."""

import numpy as np
import pandas as pd
import pytest

import dist_dignn
from benchmarks.lists import ENDS, list_scores, most_popular
from dist_dignn.distributed import Group
from dist_dignn.errors import InputError
from dist_dignn.pairs.config import LIST_METRICS
from tests.support.edges import circles, purchases
from tests.support.workers import run_job

QUICK = {"task": "link", "signatures": 16, "epochs": 2, "quiet": True}


def shop(items=900):
    """More items than a list has candidates. The last users and the last items only come in the final days."""
    bought = purchases(500, items)[0].set_axis([*ENDS, "date"], axis=1).drop_duplicates(ENDS)
    bought.loc[(bought.source >= 485) | (bought.target >= items - 5), "date"] = bought.date.max()
    return bought


def with_splits(edges, result):
    held_out = pd.read_parquet(f"{result.out}/model/predictions.parquet").query("label == 1")
    return edges.merge(held_out[[*ENDS, "split"]], on=ENDS, how="left")


@pytest.mark.parametrize("described", [False, True], ids=["no features", "features of items"])
def test_the_printed_metrics_are_those_of_the_lists_for_the_training_edges_alone(described, imported):
    edges, options = shop(), {"bipartite": True, "time": "date"}
    nodes = purchases(500, 900)[1] if described else None
    options |= {"node_side": "target"} if described else {}
    result = dist_dignn.train(imported(edges, nodes, **options).path, **QUICK)
    edges = with_splits(edges, result)
    training, test = edges[edges.split.isna()].drop(columns="split"), edges.query("split == 'test'")
    model = dist_dignn.load(result.out)
    past = imported(training, nodes, **options).path
    listed = model.predict(past, top_k=20, nodes=test.source.tolist(), node_type="source").to_pandas()

    seen = test[test.source.isin(training.source)]
    assert result.metric == "ndcg_at_20" and len(seen) < len(test)
    for name, relevant in {"seen_nodes": seen, "model": test}.items():
        printed = [result.scores[name][metric] for metric in ("recall_at_20", "ndcg_at_20")]
        assert printed == pytest.approx(list_scores(listed, relevant), abs=1e-9)
    assert result.test == result.scores["model"]["ndcg_at_20"] == pytest.approx(model.score()["test_ndcg_at_20"])
    assert result.val == pytest.approx(model.score()["val_ndcg_at_20"])
    assert described or listed.target.isin(training.target).all()


def test_a_source_without_edges_gets_the_popular_list_and_is_marked(imported):
    edges = pd.DataFrame([(user, item) for user in range(40) for item in range(user % 20 + 1)], columns=ENDS)
    graph = imported(edges, pd.DataFrame({"id": range(41)}), bipartite=True, node_side="source")
    listed = dist_dignn.load(dist_dignn.train(graph.path, **QUICK).out).predict(top_k=3).to_pandas()
    assert listed.popular.tolist() == (listed.source == 40).tolist()
    assert listed[listed.popular].target.tolist() == [0, 1, 2]
    assert listed[listed.popular].score.tolist() == pytest.approx(np.array([40, 38, 36]) / len(edges))


def test_a_user_that_the_graph_lacks_gets_the_popular_list_and_the_file_is_replaced(imported, tmp_path, capsys):
    result = dist_dignn.train(imported(purchases(30, 60)[0], bipartite=True).path, linear_path=0.3, **QUICK)
    assert all(0 < own.val <= 1 and 0 < own.test <= 1 for own in result.scorers.values())
    assert result.scorers.keys() == {"network", "linear_path"} and result.scorers.keys().isdisjoint(result.scores)
    model = dist_dignn.load(result.out)
    for users in ([999], [999, 3, 45, 999]):  # An item has the id 45.
        model.write(tmp_path / "top.csv", top_k=2, nodes={"user": users})
    listed = pd.read_csv(tmp_path / "top.csv")
    assert listed.source.tolist() == [999, 999, 3, 3, 45, 45] and set(listed.type) == {"user"}
    assert listed.popular.tolist() == (listed.source != 3).tolist()
    assert "lacks 2 of the 3 nodes" in capsys.readouterr().err
    assert listed.target[:2].tolist() == listed.target[4:].tolist()
    with pytest.raises(InputError, match="is no node"):
        model.predict(top_k=2, nodes={"item": [999]})


def test_the_popularity_rival_ranks_every_target(imported):
    random = np.random.default_rng(0)
    # Item k has 60 − k buyers in training, so that no two tie.
    training = [(user, item, "train") for item in range(60) for user in random.permutation(200)[: 60 - item]]
    test = [(user, item, "test") for user in range(200) for item in random.integers(60, size=2)]
    edges = pd.DataFrame(training + test, columns=[*ENDS, "part"]).drop_duplicates(ENDS)
    result = dist_dignn.train(imported(edges, bipartite=True, edge_split="part").path, **QUICK)
    training, test = (edges[edges.part == part] for part in ("train", "test"))
    expected = list_scores(most_popular(training, training, test.source.unique()), test)
    assert [result.scores["popularity"][name] for name in ("recall_at_20", "ndcg_at_20")] == pytest.approx(expected)


@pytest.mark.parametrize("options", [{}, {"time": "day"}], ids=["at random", "by time"])
def test_random_purchases_are_recalled_as_by_chance(options, imported):
    users, items = 1000, 200
    edges = pd.DataFrame(np.random.default_rng(0).integers([users, items, 99], size=(5000, 3)), columns=[*ENDS, "day"])
    scores = dist_dignn.train(imported(edges, bipartite=True, **options).path, **QUICK).scores
    chance = 20 / (items - 4)
    error = np.sqrt(chance * (1 - chance) / 380)  # About so many users have a test link.
    for method in ("model", "popularity", "three_step_walks"):
        assert scores[method]["recall_at_20"] == pytest.approx(chance, abs=3 * error)


def test_the_times_let_the_model_follow_a_fashion(imported):
    random = np.random.default_rng(0)
    days = np.sort(random.integers(300, size=4000))
    edges = pd.DataFrame({"user": random.integers(300, size=4000), "day": days})
    edges["item"] = (days + random.integers(100, size=4000)) // 2
    graph = imported(edges[["user", "item", "day"]], bipartite=True, time="day").path
    timed, untimed = (dist_dignn.train(graph, **QUICK | {"epochs": 5}, recency=recency) for recency in (True, False))
    assert timed.test > 1.5 * untimed.test
    assert timed.scores["recent_popularity"]["ndcg_at_20"] > 2 * timed.scores["popularity"]["ndcg_at_20"]
    without_times = imported(edges[["user", "item"]], bipartite=True).path
    assert dist_dignn.load(timed.out).predict(without_times, top_k=1).num_rows == 300


def test_any_graph_can_be_scored_by_lists_and_then_a_link_counts_for_both_ends(imported):
    edges = circles(150).set_axis(ENDS, axis=1)
    result = dist_dignn.train(imported(edges).path, metric="Recall@20", **QUICK)
    held_out = pd.read_parquet(f"{result.out}/model/predictions.parquet").query("label == 1")
    both_ways = pd.concat([held_out, held_out.rename(columns={"source": "target", "target": "source"})])
    training = edges.merge(both_ways[[*ENDS, "split"]], on=ENDS, how="left").query("split.isna()")[ENDS]
    everyone = pd.DataFrame({"id": np.unique(edges)})
    listed = dist_dignn.load(result.out).predict(imported(training, everyone).path, top_k=20).to_pandas()
    assert result.test == pytest.approx(list_scores(listed, both_ways.query("split == 'test'"))[0])
    assert result.scores["adamic_adar"].keys() >= set(LIST_METRICS)


def test_two_workers_score_the_lists_as_one_does(imported, make_job, workers):
    graph = imported(shop(60), bipartite=True, time="date").path
    settings = {"task": "link", "signatures": 8, "epochs": 2, "dtype": "float64"}
    one = run_job(Group(), make_job(graph, **settings))
    two = workers(2).call(run_job, make_job(graph, 2, **settings))[0]
    np.testing.assert_allclose(two.runs[0].loss, one.runs[0].loss, rtol=0, atol=1e-9)
    assert one.scores.keys() == two.scores.keys() >= {"recent_popularity", "new_nodes"}
    for name, scores in one.scores.items():
        assert list(map(two.scores[name].get, LIST_METRICS)) == pytest.approx(list(map(scores.get, LIST_METRICS)))
