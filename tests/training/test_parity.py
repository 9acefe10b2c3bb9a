"""K workers train the model that one would."""

import json
from unittest.mock import patch

import numpy as np
import pytest
import torch

from dist_dignn.errors import TrainingError
from dist_dignn.inference.model_store import MODEL_FOLDER, load_model
from dist_dignn.parallel import Group, Halo
from dist_dignn.sampling.worker_data import load_worker_data
from tests.support.cases import CASES, SETS
from tests.support.graphs import small_data
from tests.support.processes import REPOSITORY
from tests.support.workers import run_job

RELEASED = json.loads((REPOSITORY / "tests/stored/curves.json").read_text())
"""What commit 59205ab gave."""
ALWAYS_ON_THREE = {
    "neural",
    "channels, conjugate gradients",
    "linkx, directed, weighted",
    "conjugate gradients",
    "deep, weighted",
    "dignn, graphs",
    "edge features",
    "links",
    "links, directed, sampled",
    "edge labels, directed",
}


def on_two_and_three(cases):
    """Three workers on two cores mostly wait for each other, so most cases have them only in `make test-all`."""
    return [
        pytest.param(case, size, marks=[pytest.mark.slow] * (size == 3 and case not in ALWAYS_ON_THREE))
        for case in cases
        for size in (2, 3)
    ]


def largest_gap(a, b):
    return np.abs(np.subtract(a.runs[0].loss, b.runs[0].loss)).max()


def assert_same_run(many, one):
    assert largest_gap(many, one) < 1e-9
    expected = pytest.approx((one.val, one.test, one.runs[0].best_epoch), rel=0, abs=1e-9)
    assert (many.val, many.test, many.runs[0].best_epoch) == expected


def assert_as_released(case, *results):
    for result in results if case in RELEASED else ():
        expected = RELEASED[case]
        found = [*result.runs[0].loss, result.val, result.test]
        np.testing.assert_allclose(found, [*expected["loss"], expected["val"], expected["test"]], rtol=0, atol=1e-9)


def test_every_released_curve_is_checked():
    assert RELEASED.keys() | ALWAYS_ON_THREE <= CASES.keys() | SETS.keys()


@pytest.mark.parametrize(("case", "size"), on_two_and_three(SETS))
def test_on_a_set_of_graphs_workers_give_the_loss_curve_of_one(case, size, make_job, workers):
    graphs, settings = SETS[case][0](), {"dtype": "float64", "dropout": 0.5, **SETS[case][1]}
    one = run_job(Group(), make_job(graphs, **settings))
    many = workers(size).call(run_job, make_job(graphs, size, **settings))[0]
    assert_same_run(many, one)
    assert_as_released(case, one, many)
    assert many.halo_bytes_per_step == 0


@pytest.mark.parametrize(("case", "size"), on_two_and_three(CASES))
def test_two_and_three_workers_give_the_loss_curve_of_one_in_float64(case, size, make_job, workers):
    graph, settings = small_data(**CASES[case][0]), {"dtype": "float64", "dropout": 0.5, "epochs": 15, **CASES[case][1]}
    one = run_job(Group(), make_job(graph, **settings))
    assert one.halo_bytes_per_step == 0
    many = workers(size).call(run_job, make_job(graph, size, **settings))[0]
    assert_same_run(many, one)
    assert_as_released(case, one, many)
    assert (many.halo_bytes_per_step > 0) == (case not in ("mlp", "links, no features")) and len(
        many.peak_rss_mib
    ) == size


@pytest.mark.parametrize("case", ["neural", "linkx", "linkx, directed, weighted", "random walk"])
def test_five_epochs_agree_in_float32(case, make_job, workers):
    graph, settings = small_data(2000, 20_000, **CASES[case][0]), {"hidden": 32, "epochs": 5, **CASES[case][1]}
    one = run_job(Group(), make_job(graph, dropout=0.5, **settings))
    for size in (2, 3):
        assert largest_gap(workers(size).call(run_job, make_job(graph, size, dropout=0.5, **settings))[0], one) < 1e-4


def run_without_exchange(group, job):
    def leave_empty(halo, extended, outbox=None):
        extended[halo.owned :] = 0
        return extended

    with patch.object(Halo, "fill", leave_empty):
        return run_job(group, job)


def test_the_check_fails_without_the_halo_exchange(make_job, workers):
    one = run_job(Group(), make_job(small_data(), dtype="float64", epochs=5))
    (broken, _) = workers(2).call(run_without_exchange, make_job(small_data(), 2, dtype="float64", epochs=5))
    assert largest_gap(broken, one) > 1e-3
    with pytest.raises(AssertionError):
        assert_same_run(broken, one)


def test_dropout_is_really_on(make_job):
    runs = [run_job(Group(), make_job(small_data(), dropout=rate)) for rate in (0, 0.5)]
    assert largest_gap(*runs) > 1e-2


NODES = np.arange(120)
LOPSIDED = {
    "an empty part": (NODES % 2) * 2,
    "a part of one node": np.minimum(NODES, 2),
    "the first part empty": 1 + NODES % 2,
    "a part for each role": NODES // 40,
}


@pytest.mark.parametrize("owners", LOPSIDED)
@pytest.mark.parametrize(
    "case",
    [
        "linkx",
        "ax, directed",
        "sampled linkx, directed",
        "evaluated in pieces",
        "gind, directed",
        "sampled table, labels, contrast",
        "channels",
        "parts, table",
        "links, directed, sampled",
    ],
)
def test_lopsided_partitions_change_nothing(owners, case, make_job, workers):
    masks = {f"{name}_mask": torch.tensor(k == NODES // 40) for k, name in enumerate(("train", "val", "test"))}
    graph, settings = small_data(**CASES[case][0], **masks), {"dtype": "float64", "epochs": 4, **CASES[case][1]}
    many = workers(3).call(run_job, make_job(graph, 3, LOPSIDED[owners], **settings))[0]
    assert_same_run(many, run_job(Group(), make_job(graph, **settings)))


def test_a_graph_with_no_edges_and_no_features_trains(make_job, workers):
    graph, settings = small_data(edges=0, x=torch.zeros(120, 5)), {"dtype": "float64", "encoder": "linkx"}
    one = run_job(Group(), make_job(graph, **settings))
    assert np.isfinite(one.runs[0].loss).all()
    assert_same_run(workers(2).call(run_job, make_job(graph, 2, **settings))[0], one)


def stored_logits(group, job, folder):
    data = load_worker_data(job.partition, job.config, group, torch.device("cpu"))
    return data.whole.ids.numpy(), load_model(folder, data.whole.ids)(data.whole).detach().numpy()


def test_a_model_trained_on_two_workers_predicts_the_same_on_one_and_three(make_job, workers):
    graph, settings = small_data(), {"dtype": "float64", "encoder": "linkx", "epochs": 20}
    trained = make_job(graph, 2, **settings)
    result = workers(2).call(run_job, trained)[0]
    alone = make_job(graph, **settings)
    _, expected = stored_logits(Group(), alone, trained.out / MODEL_FOLDER)
    for ids, logits in workers(3).call(stored_logits, make_job(graph, 3, **settings), trained.out / MODEL_FOLDER):
        np.testing.assert_allclose(logits, expected[ids], rtol=0, atol=1e-10)

    # The stored weights are those of the best epoch, under the user's node order.
    tested = alone.partition.load(0).block.roles[:, 0] == 3
    assert result.runs[0].best_epoch < 20
    assert (expected.argmax(1) == graph.y.numpy())[tested].mean() == result.test


def failure_of(group, job):
    with pytest.raises(TrainingError) as caught:
        run_job(group, job)
    return str(caught.value)


def test_nan_stops_every_worker_at_the_same_step(make_job, workers):
    messages = workers(3).call(failure_of, make_job(small_data(), 3, lr=1e30, encoder="linkx"))
    assert len(set(messages)) == 1
    assert "NaN or infinite at step 1 of split 0. Lower lr" in messages[0]
