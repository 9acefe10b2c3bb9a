"""What needs more than one graph for its answer is the same on two workers as on one."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

from dist_dignn.distributed import Group
from dist_dignn.graph.store import write_batches
from dist_dignn.prediction.outputs import Outputs, output_file
from dist_dignn.prediction.pair_outputs import write_pair_outputs
from dist_dignn.prediction.pair_requests import GivenPairs
from dist_dignn.training.worker import run_prediction
from tests.support.workers import Listener, run_job

PAIRS = {"signatures": 8, "epochs": 1, "dtype": "float64"}


@pytest.fixture
def graph(imported):
    random = np.random.default_rng(0)
    nodes = pd.DataFrame({"id": range(120), "opened": range(120), "x": random.normal(size=120), "label": [0, 1] * 60})
    edges = pd.DataFrame(random.integers(120, size=(200, 2)), columns=["source", "target"])
    edges = edges.assign(time=edges.max(axis=1) + random.integers(30, size=200), y=random.integers(2, size=200))
    return imported(edges, nodes, time="time", node_time="opened", edge_label="y")


def answer_pairs(group, folder, request, job):
    write = partial(write_pair_outputs, folder=folder, request=request)
    run_prediction(write, job, group, torch.device("cpu"), Listener())


def test_the_scores_on_new_nodes(graph, make_job, workers):
    one = run_job(Group(), make_job(graph.path, task="link", **PAIRS))
    two = workers(2).call(run_job, make_job(graph.path, 2, task="link", **PAIRS))[0]
    assert two.scores["new_nodes"] == pytest.approx(one.scores["new_nodes"])
    assert two.scores["seen_nodes"] == pytest.approx(one.scores["seen_nodes"])


def test_the_answers_on_the_graphs_of_the_past(graph, make_job, workers):
    jobs = [make_job(graph.path, size, epochs=2, dtype="float64") for size in (1, 2)]
    run_job(Group(), jobs[0])
    workers(2).call(run_job, jobs[1])
    one, two = (Outputs.of(job).rows(0, 120) for job in jobs)
    assert not np.allclose(one["past_answers"], one["answers"])
    np.testing.assert_allclose(two["past_answers"], one["past_answers"], atol=1e-6)


def test_given_pairs_that_need_different_folds_hidden(graph, make_job, workers, cache):
    jobs = [make_job(graph.path, size, task="edge", **PAIRS) for size in (1, 2)]
    run_job(Group(), jobs[0])
    rows = replace(graph.store.edges(), labels=None)
    write_batches(cache / "pairs.arrow", [*rows[:1].to_arrow(), *rows[1:5].to_arrow()])
    arguments = jobs[0].out / "model", GivenPairs(cache / "pairs.arrow")
    answer_pairs(Group(), *arguments, jobs[0])
    workers(2).call(answer_pairs, *arguments, jobs[1])

    def answers(job, ranks):
        tables = [pa.ipc.open_file(output_file(job, rank).open()).read_all() for rank in range(ranks)]
        return pa.concat_tables(tables)["answers"].to_pylist()

    np.testing.assert_allclose(answers(jobs[1], 2), answers(jobs[0], 1), atol=1e-6)
