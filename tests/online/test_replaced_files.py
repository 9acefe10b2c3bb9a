"""A server's scorer goes on answering until the next one is loaded, so it must not read the folders again."""

import shutil

import pytest

import dist_dignn
from tests.support.shop import schema_of, shop

USER = {"users": [{"user_id": "u-1"}]}
REVIEW = [{"user_id": "u-1", "item_id": 3, "stars": 5, "posted": "2025-06-01"}]


def of_nodes(scorer):
    return [scorer.predict(USER, REVIEW, recall=0.5, class_name=scorer.predict(USER)["prediction"][0].as_py())]


def of_links(scorer):
    return [scorer.top_k(["u-1"], 3), scorer.top_k(["u-1"], 3, REVIEW), scorer.pairs([("u-1", 3)])]


@pytest.mark.parametrize(
    ("examples", "settings", "ask"),
    [("tastes", {}, of_nodes), ("activity", {}, of_nodes), (None, {"relation": "reviews", "signatures": 8}, of_links)],
)
def test_a_scorer_answers_the_same_once_its_run_and_its_graph_are_gone(examples, settings, ask, tmp_path):
    folder = tmp_path / "served"
    graph = dist_dignn.import_graph(schema=schema_of(shop(80), examples), out=folder / "graph", quiet=True)
    dist_dignn.train(graph, out=folder / "run", model="sage", hidden=8, epochs=1, quiet=True, **settings)
    expected = ask(dist_dignn.load(folder / "run").online())
    scorer = dist_dignn.load(folder / "run").online()
    shutil.rmtree(folder)
    assert ask(scorer) == expected
