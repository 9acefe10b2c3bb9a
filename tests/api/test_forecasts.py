"""An example sees only the rows up to its time."""

import mlflow
import numpy as np
import pandas as pd
import pytest

import dist_dignn
from dist_dignn.errors import InputError
from tests.support.shop import day, schema_of, shop

QUICK = {"quiet": True, "hidden": 16, "epochs": 3}
CUT = day(150)


def graph_of(tables, examples="activity", **described):
    return dist_dignn.import_graph(schema=schema_of(tables, examples, **described), quiet=True)


@pytest.fixture(scope="module")
def trained():
    tables = shop()
    result = dist_dignn.train(graph_of(tables), **QUICK)
    return tables, result, dist_dignn.load(result.out)


def rewritten_after(tables, cut):
    """Later rows are changed, added and deleted, in every table that has times."""
    orders, reviews, users = (tables[name].copy() for name in ("orders", "reviews", "users"))
    late = orders.placed > cut
    orders.loc[late, "amount"] *= 3
    orders.loc[late, "item_id"] = 0
    newcomers = users[:20].assign(
        user_id=[f"new-{k}" for k in range(20)], signed_up=cut + pd.Timedelta("1s"), country="XX"
    )
    added = orders[:200].assign(order_id=range(10**5, 10**5 + 200), placed=cut + pd.Timedelta("1s"))
    changed = {"orders": pd.concat([added, orders], ignore_index=True), "reviews": reviews[reviews.posted <= cut]}
    return tables | changed | {"users": pd.concat([newcomers, users], ignore_index=True)}


def test_the_past_predicts_the_next_month(trained):
    _, result, model = trained
    assert result.metric == "roc_auc" and result.test > 0.85
    assert model.score()["test_roc_auc"] == pytest.approx(result.test)


def test_predictions_follow_the_examples_and_end_in_type_and_time(trained):
    tables, _, model = trained
    rows = model.predict().to_pandas()
    assert list(rows) == ["id", "prediction", "probability_0", "probability_1", "split", "type", "time"]
    assert (rows.id.tolist(), rows.time.tolist()) == (
        tables["activity"].user_id.tolist(),
        tables["activity"].as_of.tolist(),
    )


def test_rows_after_an_examples_time_do_not_change_its_prediction(trained):
    tables, _, model = trained
    before = model.predict().to_pandas()
    after = model.predict(graph_of(rewritten_after(tables, CUT)), allow_drift=True).to_pandas()
    gaps = (after.probability_1 - before.probability_1).abs()
    assert gaps[before.time <= CUT].max() < 1e-6
    assert gaps[before.time > CUT].max() > 0.1


def test_rows_after_the_validation_examples_do_not_change_the_model():
    """Dropout is off, because its random draws follow the nodes' numbers, as they follow the seed."""
    tables = shop()
    result = dist_dignn.train(graph_of(tables), dropout=0, **QUICK)
    model = dist_dignn.load(result.out)
    rows = model.predict().to_pandas()
    later = rewritten_after(tables, rows.time[rows.split == "val"].max())
    again = dist_dignn.train(graph_of(later), dropout=0, **QUICK)
    assert (again.runs[0].loss, again.val) == (result.runs[0].loss, result.val)
    assert (
        dist_dignn.load(again.out)
        .predict(recall=0.8, graph=graph_of(tables))["flagged"]
        .equals(model.predict(recall=0.8)["flagged"])
    )


@pytest.mark.parametrize(("delay", "least", "most"), [("1s", 0.35, 0.65), ("0s", 0.99, 1)])
def test_a_signal_that_is_planted_after_the_examples_time_scores_at_chance(delay, least, most):
    tables = shop()
    activity = tables["activity"]
    activity["active"] = np.random.default_rng(0).integers(2, size=len(activity))
    marked = activity[activity.active == 1]
    planted = pd.DataFrame({"user_id": marked.user_id, "item_id": 0, "posted": marked.as_of + pd.Timedelta(delay)})
    tables["reviews"] = pd.concat([tables["reviews"], planted.assign(stars=9)], ignore_index=True)
    assert least <= dist_dignn.train(graph_of(tables), **QUICK).test <= most


def test_at_scores_every_entity_that_exists_as_the_examples_of_that_time_are(trained):
    tables, _, model = trained
    own = model.predict().to_pandas().query("time == @CUT")
    np.testing.assert_allclose(model.predict(at="2025-05-31")["probability_1"], own.probability_1, atol=1e-6)
    assert len(model.predict(at=day(30))) == (tables["users"].signed_up <= day(30)).sum()
    asked = pd.DataFrame({"as_of": ["2025-05-31"] * 2, "User ID": ["u-9", "u-4"]})
    np.testing.assert_allclose(
        model.predict(examples=asked)["probability_1"], own.probability_1.iloc[[9, 4]], atol=1e-6
    )


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"at": 20250531}, "--at: '20250531' .* is no date"),
        ({"at": "2020-01-01"}, "At 2020-01-01, no such row of users exists yet"),
        ({"examples": {"user_id": ["u-1"]}}, "no column 'as_of'"),
        ({"examples": {"user_id": ["x"], "as_of": [CUT]}}, "'x' .* matches no id of users"),
        ({"top_k": 3}, "This model forecasts"),
    ],
)
def test_a_query_that_does_not_fit_is_refused(query, message, trained):
    with pytest.raises(InputError, match=message):
        trained[2].predict(**query)


def test_on_another_graph_the_scores_leave_out_what_was_trained_on(trained):
    tables, result, model = trained
    scores = model.score(graph_of(tables | {"users": tables["users"][::-1].reset_index(drop=True)}))
    assert scores["all_examples"] == (model.predict().to_pandas().split == "test").sum()
    assert scores["all_roc_auc"] == pytest.approx(result.test, abs=1e-3)


def test_explain_names_the_aggregates_and_the_latest_rows(trained):
    tables, _, model = trained
    busiest = tables["orders"].user_id.mode()[0]
    causes = model.explain(busiest, at=CUT).to_pandas()
    assert causes.cause[causes.kind == "column"].str.contains("orders: ").any()
    network = dist_dignn.load(dist_dignn.train(graph_of(tables), boosting=False, sparse_linear=False, **QUICK).out)
    causes = network.explain(busiest, at=CUT).to_pandas()
    orders = tables["orders"].set_index("order_id").loc[causes.id[causes.type == "orders"].astype(int)]
    assert len(orders) and (orders.user_id == busiest).all() and (orders.placed <= CUT).all()


def test_the_pyfunc_takes_ids_and_times(trained):
    tables, result, model = trained
    answered = mlflow.pyfunc.load_model(f"{result.out}/model").predict(tables["activity"][-3:])
    np.testing.assert_allclose(answered.probability_1, model.predict()["probability_1"][-3:], atol=1e-6)


def test_a_pair_is_forecast_from_its_own_past():
    tables = shop()
    bought = tables["orders"].query("placed <= @CUT")[["user_id", "item_id"]].drop_duplicates()
    pairs = tables["users"][["user_id"]].merge(tables["items"].item_id[:6], how="cross")
    pairs["active"] = pairs.merge(bought, how="left", indicator=True)._merge == "both"
    tables["activity"] = pairs.assign(as_of=CUT, split=np.resize(["train"] * 5 + ["val", "test"], len(pairs)))
    graph = graph_of(tables, foreign_keys={"user_id": "users", "item_id": "items"}, split="split")
    result = dist_dignn.train(graph, **QUICK)
    assert result.test > 0.99
    assert dist_dignn.load(result.out).predict().column_names[:2] == ["source", "target"]


def test_a_node_time_that_is_the_labels_date_makes_a_forecast():
    """Every churner has an edge just after their date, and nothing before it tells."""
    rng = np.random.default_rng(0)
    nodes = pd.DataFrame({"id": range(600), "checked": rng.integers(100, 200, 600), "label": rng.integers(2, size=600)})
    edges = pd.DataFrame(rng.integers(600, size=(1500, 2)), columns=["source", "target"]).assign(
        day=rng.integers(100, size=1500)
    )
    later = nodes[nodes.label == 1]
    edges = pd.concat(
        [edges, pd.DataFrame({"source": later.id, "target": 0, "day": later.checked + 1})], ignore_index=True
    )
    graph = dist_dignn.import_graph(edges, nodes, node_time="checked", time="day", quiet=True)
    result = dist_dignn.train(graph, **QUICK)
    assert result.test < 0.65
    unlabelled = dist_dignn.import_graph(edges, nodes[["id"]], time="day", quiet=True)
    assert len(dist_dignn.load(result.out).predict(unlabelled, at=300)) == 600


def test_a_status_that_tells_whether_a_later_date_is_filled_in_is_left_out(capsys):
    tables = shop()
    closed = np.arange(150) % 4 == 0
    tables["users"]["closed"] = day(np.where(closed, 120 + np.arange(150), np.nan))
    tables["users"]["status"] = np.where(closed, "a", "b")
    graph_of(tables)
    said = capsys.readouterr().err
    assert "'status' of users tells whether" in said and "'country'" not in said and "'age'" not in said


def test_a_table_that_would_show_the_future_is_refused():
    tables = shop()
    schema = schema_of(tables)
    untimed = schema["tables"] | {"orders": schema["tables"]["orders"] | {"time": None}}
    outcomes = {"file": tables["activity"].copy(), "time": "as_of", "foreign_keys": {"user_id": "users"}}
    mistyped = schema["tables"] | {"items": schema["tables"]["items"] | {"foreign_keys": {"brand": "User"}}}
    for changed, message in (
        (untimed, "orders has no time.*`time: placed`"),
        (schema["tables"] | {"past": outcomes}, "past holds the examples' outcomes"),
        (mistyped, "Did you mean 'users'"),
    ):
        with pytest.raises(InputError, match=message):
            dist_dignn.import_graph(schema=schema | {"tables": changed}, quiet=True)


def test_a_request_cannot_change_a_known_rows_key(trained):
    tables, _, model = trained
    scorer = model.online()
    order = tables["orders"][:1]
    asked = {"users": [{"user_id": order.user_id[0]}]}
    same = scorer.predict(asked | {"orders": order})["probability_1"][0].as_py()
    assert same == pytest.approx(scorer.predict(asked)["probability_1"][0].as_py(), abs=1e-6)
    with pytest.raises(InputError, match=r"'item_id' differs from the graph's.*cannot change a key"):
        scorer.predict(asked | {"orders": order.assign(item_id=(order.item_id + 1) % 30)})


def test_a_request_may_bring_a_new_row_of_a_type_without_a_table(trained):
    tables, _, model = trained
    item = {"item_id": 99, "brand": "new", "price": 5.0}
    order = tables["orders"][-1:].assign(order_id=10**6, item_id=99, user_id="u-1", placed=CUT)
    rows = {"users": [{"user_id": "u-1"}], "orders": order, "items": [item], "brands": [{"brand": "new"}]}
    more = {
        name: pd.concat([tables[name], pd.DataFrame(rows[name])], ignore_index=True) for name in ("orders", "items")
    }
    expected = model.predict(graph_of(tables | more), examples={"user_id": ["u-1"], "as_of": [CUT]})
    found = model.online().predict(rows, [], at=CUT)
    np.testing.assert_allclose(found["probability_1"], expected["probability_1"], atol=1e-6)
