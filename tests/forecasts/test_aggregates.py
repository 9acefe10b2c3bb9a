import numpy as np
import pytest

import dist_dignn
from dist_dignn.forecasts.database import Database
from dist_dignn.forecasts.example_graph import ExampleGraphs, fit_history
from dist_dignn.graph.store import GraphStore
from dist_dignn.graph.typed import TypedGraph
from dist_dignn.storage import Location
from tests.support.shop import schema_of, shop


@pytest.fixture(scope="module")
def aggregated():
    tables = shop(60)
    store = GraphStore.open(Location.of(dist_dignn.import_graph(schema=schema_of(tables), quiet=True)))
    database = Database(TypedGraph.read(store))
    examples = database.graph.examples
    graphs = ExampleGraphs(database, fit_history(database), examples.info)
    return tables, dict(zip(graphs.aggregates.names, graphs.aggregated(examples.rows).T, strict=True))


def pasts(tables):
    """For each example: its user's orders up to its time, and the time of the shop's latest row by then."""
    orders = tables["orders"].merge(tables["items"]).sort_values("placed")
    moments = np.concatenate([orders.placed, tables["reviews"].posted, tables["users"].signed_up])
    for user, time in zip(tables["activity"].user_id, tables["activity"].as_of, strict=True):
        yield orders[(orders.user_id == user) & (orders.placed <= time)], moments[moments <= time].max()


def test_counts_are_those_of_the_window_that_ends_at_the_latest_row(aggregated):
    tables, columns = aggregated
    expected = [(own.placed > end - np.timedelta64(30, "D")).sum() for own, end in pasts(tables)]
    np.testing.assert_allclose(np.expm1(2 * columns["orders: count in the last 30 days"]), expected, atol=1e-4)


def test_sums_are_in_the_columns_own_unit(aggregated):
    tables, columns = aggregated
    expected = np.array([own.amount.sum() for own, _ in pasts(tables)])
    found = np.expm1(2 * columns["orders: sum of amount in all time"])
    np.testing.assert_allclose(found / found.max(), expected / expected.max(), atol=1e-5)


def test_a_mean_reaches_the_rows_that_the_latest_ones_name(aggregated):
    tables, columns = aggregated
    prices = tables["items"].price
    expected = [
        ((own.price[-10:] - prices.mean()) / prices.std(ddof=0)).mean() if len(own) else 0 for own, _ in pasts(tables)
    ]
    np.testing.assert_allclose(columns["orders > item_id: mean of price in the last 10 rows"], expected, atol=1e-5)
