import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import TemporalData
from torch_geometric.transforms import ToUndirected

import dist_dignn
from dist_dignn.errors import InputError
from dist_dignn.graph.sources import open_graph
from dist_dignn.storage import Location
from tests.support.graphs import library
from tests.support.shop import schema_of, shop

QUICK = {"quiet": True, "hidden": 16}
PAIRS = {"epochs": 2, "signatures": 16, **QUICK}


def graph_of(tables, examples="tastes", **described):
    return dist_dignn.import_graph(schema=schema_of(tables, examples, **described), quiet=True)


@pytest.fixture(scope="module")
def tastes():
    tables = shop()
    tables["tastes"] = tables["tastes"].sample(frac=1, random_state=0)
    return tables, dist_dignn.train(graph_of(tables), epochs=30, **QUICK)


def test_a_label_that_lies_two_relations_away_is_learned(tastes):
    assert tastes[1].test > 0.8
    assert tastes[1].scorers["metapaths"].test > 0.8


def test_predictions_follow_the_examples_and_end_in_the_type(tastes):
    tables, result = tastes
    model = dist_dignn.load(result.out)
    rows = model.predict().to_pandas()
    assert rows.id.tolist() == tables["tastes"].user_id.tolist()
    assert list(rows)[-2:] == ["split", "type"] and set(rows.type) == {"users"}
    asked = model.predict(examples=["u-7", "u-2", "u-7"]).to_pandas()
    np.testing.assert_array_equal(asked.probability_x, rows.set_index("id").probability_x[["u-7", "u-2", "u-7"]])
    assert model.score()["test_accuracy"] == pytest.approx(result.test)


def test_the_order_of_the_tables_and_of_their_rows_changes_no_prediction(tastes):
    tables, result = tastes
    model = dist_dignn.load(result.out)
    schema = schema_of({name: rows[::-1].reset_index(drop=True) for name, rows in tables.items()}, None)
    schema["tables"] = dict(reversed(schema["tables"].items()))
    other = model.predict(dist_dignn.import_graph(schema=schema, quiet=True)).to_pandas().set_index("id")
    own = model.predict().to_pandas().set_index("id")
    np.testing.assert_allclose(other.probability_x[own.index], own.probability_x, atol=1e-4)


def test_the_report_shows_each_relations_weight(tastes):
    shares = tastes[1].relation_weights["users"]
    assert set(shares) == {"orders.user_id, from orders", "reviews, from items"}
    np.testing.assert_allclose(np.sum(list(shares.values()), 0), 1)
    assert "reviews, from items" in (Location.of(tastes[1].out) / "report.html").read_bytes().decode()


def test_explain_names_columns_by_their_table(tastes):
    causes = dist_dignn.load(tastes[1].out).explain("u-3", top=20).to_pandas()
    assert {"items"} <= set(causes.type)
    assert causes.cause[causes.kind == "column"].str.startswith("brands.(id)").any()


def test_links_of_one_relation_join_only_its_types_and_skip_only_its_own_edges():
    tables = shop(60)
    model = dist_dignn.load(dist_dignn.train(graph_of(tables, None), relation="reviews", **PAIRS).out)
    listed = model.predict(top_k=30).to_pandas()
    reviewed = set(zip(tables["reviews"].user_id, tables["reviews"].item_id.astype(str), strict=True))
    every = {(user, str(item)) for user in tables["users"].user_id for item in range(30)}
    assert set(zip(listed.source, listed.target, strict=True)) == every - reviewed
    asked = pd.DataFrame({"item_id": [3], "user_id": ["u-1"]})
    assert model.predict(pairs=asked).select(["source", "target", "type"]).to_pylist() == [
        {"source": "u-1", "target": "3", "type": "users"}
    ]
    assert set(model.predict(embeddings=True)["type"].to_pylist()) == {"users", "items"}


def test_a_held_out_link_sees_no_later_edge_of_another_relation():
    tables = shop(60)
    run = dist_dignn.train(graph_of(tables, None), relation="reviews", **PAIRS)
    cut = tables["reviews"].posted.quantile(0.9)
    orders = tables["orders"]
    orders.loc[orders.placed > cut, "item_id"] = 0
    again = dist_dignn.train(graph_of(tables, None), relation="reviews", **PAIRS)
    assert again.runs[0].loss == pytest.approx(run.runs[0].loss, abs=1e-5)


def test_examples_with_two_keys_are_labelled_edges():
    tables = shop(60)
    tables["reviews"] = tables["tastes"] = tables["reviews"].assign(liked=tables["reviews"].stars > 3)
    graph = graph_of(tables, foreign_keys={"user_id": "users", "item_id": "items"}, label="liked")
    rows = dist_dignn.load(dist_dignn.train(graph, **PAIRS).out).predict().to_pandas()
    assert rows.source.tolist() == tables["reviews"].user_id.tolist()


def test_hetero_data_trains_as_it_is_and_its_reverse_relations_count_once(cache):
    data = library(300)
    del data["paper", "cites", "paper"]
    both_ways = ToUndirected()(data.clone())
    assert open_graph(both_ways, cache).info.fingerprint == open_graph(data, cache).info.fingerprint
    result = dist_dignn.train(both_ways, epochs=30, **QUICK)
    assert result.test > 0.8
    assert dist_dignn.load(result.out).predict(data)["id"].to_pylist() == list(range(300))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data["author"].update({"y": torch.zeros(30)}), "Both 'paper' and 'author' have a y"),
        (lambda data: data["paper", "in", "venue"].edge_index[1].add_(1), r"paper.in.venue: Edge \d+ .* from 0 to 5"),
        (lambda data: data["author"].x.fill_(torch.nan), "author: Feature 0 of node 0 is nan"),
    ],
)
def test_bad_hetero_data_is_refused_with_its_type(change, message, cache):
    change(data := library())
    with pytest.raises(InputError, match=message):
        open_graph(data, cache)


def test_several_relations_need_one_named_for_links():
    with pytest.raises(InputError, match=r"paper\.cites\.paper, author\.writes\.paper\. Say with --relation"):
        dist_dignn.train(library(), task="link", **PAIRS)
    result = dist_dignn.train(library(), relation=("paper", "cites", "paper"), **PAIRS)
    listed = dist_dignn.load(result.out).predict(top_k=100).to_pandas()
    assert set(listed.type) == {"paper"} and listed.groupby("source").size().max() < 80


def test_temporal_data_trains_links_that_are_split_by_time():
    random = torch.Generator().manual_seed(0)
    ends = torch.randint(40, (2, 300), generator=random)
    result = dist_dignn.train(TemporalData(src=ends[0], dst=ends[1] + 40, t=torch.arange(300)), **PAIRS)
    held_out = pd.read_parquet(f"{result.out}/model/predictions.parquet").query("label == 1")
    assert set(zip(held_out.source, held_out.target - 40, strict=True)) <= set(map(tuple, ends.T[200:].tolist()))
