"""With ``--node-time``, nothing that is stored of the validation set depends on the edges of the test period."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import dist_dignn
from tests.support.tables import importer

OPTIONS = {"directed": True, "time": "time", "node_time": "opened"}
TEST_BEGINS = 160


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The same nodes, with all edges and with those from before the test period. ``dignn`` has a BatchNorm."""
    random = np.random.default_rng(0)
    nodes = pd.DataFrame({"id": range(200), "opened": range(200), "x": random.normal(size=200)})
    nodes["label"] = random.integers(2, size=200)
    edges = pd.DataFrame(random.integers(200, size=(900, 2)), columns=["source", "target"])
    edges["time"] = edges.max(axis=1) + random.integers(40, size=900)
    imported = importer(tmp_path_factory.mktemp("dated"))
    settings = {"model": "dignn", "metric": "pr_auc", "epochs": 3, "dtype": "float64", "quiet": True}
    whole, past = (
        dist_dignn.train(imported(some, nodes, **OPTIONS).path, **settings)
        for some in (edges, edges[edges.time < TEST_BEGINS])
    )
    return SimpleNamespace(**locals())


def test_the_stored_curves_do_not_depend_on_the_edges_of_the_test_period(runs):
    whole, past = (json.loads(Path(run.out, "model/thresholds.json").read_text()) for run in (runs.whole, runs.past))
    assert runs.whole.test != runs.past.test
    for name in ("0", "1"):
        assert whole["curves"][name]["flagged"] == past["curves"][name]["flagged"]
        assert whole["curves"][name]["thresholds"] == pytest.approx(past["curves"][name]["thresholds"], abs=1e-6)


def test_the_stored_model_scores_as_the_run_reported(runs):
    scores = dist_dignn.load(runs.whole.out).score()
    assert scores["val_pr_auc"] == pytest.approx(runs.whole.val)
    assert scores["test_pr_auc"] == pytest.approx(runs.whole.test)


def test_predictions_use_every_edge(runs):
    model = dist_dignn.load(runs.whole.out)
    undated = runs.imported(runs.edges, runs.nodes, directed=True)
    np.testing.assert_allclose(model.predict()["probability_1"], model.predict(undated.path)["probability_1"])


@pytest.mark.parametrize(
    ("opened", "time"), [([1, 2, 3, 9], 8), (["2026-01-01", "2026-01-02", "2026-01-03", "2026-01-09"], "2026-01-08")]
)
@pytest.mark.parametrize("edge", ["a,d", "d,a"])
def test_a_node_with_an_edge_before_its_time_makes_a_forecast(edge, opened, time, imported):
    nodes = pd.DataFrame({"id": list("abcd"), "opened": opened, "label": list("xyxy")})
    graph = imported(f"source,target,time\na,b,{opened[1]}\n{edge},{time}\n", nodes, **OPTIONS)
    assert (graph.info.examples.time, graph.info.examples.rows) == ("opened", 4)


def test_an_edge_of_the_nodes_first_day_or_of_an_unlabelled_node_is_accepted(imported):
    opened = [f"2026-01-0{day} 14:30:00" for day in (1, 2, 3, 9)]
    nodes = pd.DataFrame({"id": list("abcd"), "opened": opened, "label": ["x", "y", "x", None]})
    graph = imported("source,target,time\na,b,2026-01-02\na,c,2026-01-03\na,d,2026-01-04\n", nodes, **OPTIONS)
    assert graph.info.edges == 3
