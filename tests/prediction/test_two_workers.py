"""What needs more than one graph for its answer is the same on two workers as on one."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from dist_dignn.distributed import Group
from dist_dignn.pairs.labelled_edges import LabelledEdges
from dist_dignn.prediction.outputs import Outputs
from dist_dignn.tasks.pair_questions import GivenPairs
from tests.support.workers import run_job, run_question

PAIRS = {"signatures": 8, "epochs": 1, "dtype": "float64"}


@pytest.fixture
def graph(imported):
    random = np.random.default_rng(0)
    nodes = pd.DataFrame({"id": range(120), "opened": range(120), "x": random.normal(size=120), "label": [0, 1] * 60})
    edges = pd.DataFrame(random.integers(120, size=(200, 2)), columns=["source", "target"])
    edges = edges.assign(time=edges.max(axis=1) + random.integers(30, size=200), y=random.integers(2, size=200))
    return imported(edges, nodes, time="time", node_time="opened", edge_label="y")


def test_the_scores_on_new_nodes(graph, make_job, workers):
    one = run_job(Group(), make_job(graph.path, task="link", **PAIRS))
    two = workers(2).call(run_job, make_job(graph.path, 2, task="link", **PAIRS))[0]
    assert two.scores["new_nodes"] == pytest.approx(one.scores["new_nodes"])
    assert two.scores["seen_nodes"] == pytest.approx(one.scores["seen_nodes"])


def test_the_answers_on_the_graphs_of_the_past(graph, make_job, workers):
    jobs = [make_job(graph.path, size, epochs=2, dtype="float64") for size in (1, 2)]
    run_job(Group(), jobs[0])
    workers(2).call(run_job, jobs[1])
    (one,), (two,) = map(Outputs, jobs)
    assert not np.allclose(one.scored_values, one.values)
    np.testing.assert_allclose(two.scored_values, one.scored_values, atol=1e-6)


def test_given_pairs_that_need_different_folds_hidden(graph, make_job, workers):
    jobs = [make_job(graph.path, size, task="edge", **PAIRS) for size in (1, 2)]
    run_job(Group(), jobs[0])
    rows = replace(graph.store.edges(), labels=None)
    arguments = jobs[0].out / "model", GivenPairs(LabelledEdges, jobs[0].partition.info.graph, rows[:5])
    run_question(Group(), *arguments, jobs[0])
    workers(2).call(run_question, *arguments, jobs[1])
    (one,), (two,) = map(Outputs, jobs)
    assert len(one) == 5
    np.testing.assert_allclose(two.values, one.values, atol=1e-6)
