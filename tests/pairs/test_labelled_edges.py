"""No edge is answered from its own label, and the order of an undirected edge's ends does not count."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import dist_dignn
from tests.support.tables import importer

ENDS = ["source", "target"]
QUICK = {"signatures": 8, "hidden": 8, "quiet": True}


def distinct_pairs(nodes, count, random):
    """In either order."""
    pairs = random.permutation(np.column_stack(np.triu_indices(nodes, 1)))[:count]
    return pd.DataFrame(random.permuted(pairs, axis=1), columns=ENDS)


def swapped(edges, rows=slice(None)):
    edges = edges.copy()
    edges.loc[rows, ENDS] = edges.loc[rows, ENDS[::-1]].to_numpy(copy=True)
    return edges


@pytest.fixture(scope="module", params=["directed", "undirected"])
def repeats(request, tmp_path_factory):
    """Each pair has three rows with the same coin flip, so the model learns to copy the pair's other labels."""
    random = np.random.default_rng(0)
    pairs = distinct_pairs(60, 200, random).assign(y=random.integers(2, size=200))
    edges = pd.concat([pairs.assign(time=200 * turn + np.arange(200)) for turn in range(3)], ignore_index=True)
    directed = request.param == "directed"
    options = {"directed": directed, "edge_label": "y", "time": "time"}
    imported = importer(tmp_path_factory.mktemp("repeats"))
    model = dist_dignn.load(dist_dignn.train(imported(edges, **options).path, epochs=2, **QUICK).out)
    return SimpleNamespace(**locals())


TIMES = {
    "without times": lambda rows: rows[ENDS],
    "with times": lambda rows: rows,
    "with finer times": lambda rows: rows.assign(time=rows.time + 0.9),
    "in another unit": lambda rows: rows.assign(time=rows.time * 1000),
    "with dates for numbers": lambda rows: rows.assign(time="2026-01-31"),
}


@pytest.mark.parametrize("times", TIMES)
def test_a_given_row_of_the_graph_does_not_depend_on_the_labels_of_its_pair(times, repeats):
    own = (repeats.edges[ENDS] == repeats.pairs[ENDS].iloc[-1]).all(axis=1)
    asked = TIMES[times](repeats.edges[own].drop(columns="y"))
    asked = asked if repeats.directed else pd.concat([asked, swapped(asked)])
    flipped = repeats.imported(repeats.edges.assign(y=repeats.edges.y ^ own), **repeats.options)
    assert repeats.model.predict(flipped.path, pairs=asked) == repeats.model.predict(pairs=asked)


def test_a_later_row_reads_the_history_of_its_pair(repeats):
    later = repeats.model.predict(pairs=repeats.pairs[ENDS].assign(time=600)).to_pandas()
    assert (later.prediction == repeats.pairs.y).mean() > 0.95


def test_answers_keep_their_order_and_do_not_depend_on_the_other_rows(repeats):
    asked = repeats.pairs[ENDS][:12].assign(time=[600, 0, None] * 4)
    together = repeats.model.predict(pairs=asked).to_pandas()
    assert together[ENDS].equals(asked[ENDS])
    some = repeats.model.predict(pairs=asked[3:6]).to_pandas()
    np.testing.assert_allclose(some.probability_1, together.probability_1[3:6], atol=1e-6)


@pytest.mark.parametrize("task", ["classification", "edge", "link"])
def test_swapping_the_ends_of_undirected_edges_with_columns_changes_no_prediction(task, imported):
    random = np.random.default_rng(0)
    edges = distinct_pairs(60, 200, random).assign(amount=random.normal(size=200), y=random.integers(2, size=200))
    nodes = pd.DataFrame({"id": range(60), "x": random.normal(size=60), "label": np.arange(60) % 2})
    options = {"edge_features": ["amount"], "edge_label": "y"}
    settings = {"hidden": 8, "quiet": True} if task == "classification" else QUICK
    run = dist_dignn.train(imported(edges, nodes, **options).path, task=task, model="dignn", epochs=1, **settings)
    model = dist_dignn.load(run.out)

    def predicted(edges):
        query = {"pairs": edges[ENDS]} if task == "link" else {}
        table = model.predict(imported(edges, nodes, **options).path, **query)
        return table["score" if task == "link" else "probability_1"].to_numpy()

    expected = predicted(edges)
    assert expected.std() > 1e-3
    np.testing.assert_allclose(predicted(swapped(edges, random.random(200) < 0.5)), expected, atol=1e-5)


@pytest.mark.parametrize("options", [{"directed": True}, {"bipartite": True}])
def test_rows_keep_their_direction_in_a_reciprocal_or_bipartite_graph(options, imported):
    graph = imported("source,target,amount\n1,2,5\n2,1,7\n", edge_features=["amount"], **options)
    assert graph.info.symmetric
    assert graph.info.directed_rows
