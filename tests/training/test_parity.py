"""K workers train the model that one would."""

from unittest.mock import patch

import numpy as np
import pytest
import torch

from dist_dignn.distributed import Group, Halo
from dist_dignn.errors import TrainingError
from dist_dignn.loaders.worker_data import load_worker_data
from dist_dignn.prediction.model_store import MODEL_FOLDER
from dist_dignn.training.optimizer import ShardedAdam
from dist_dignn.training.worker import run_worker
from tests.support.cases import CASES, ON_THREE_WORKERS, OPTIONS, SETS, job_of
from tests.support.graphs import small_data
from tests.support.models import stored_model
from tests.support.parity import assert_same_gradients, assert_same_result, assert_same_run, largest_gap, train
from tests.support.workers import Listener, run_job

WITHOUT_A_HALO = {"mlp", "links, no features", *SETS}


@pytest.mark.parametrize(("case", "size"), [(case, 2) for case in OPTIONS] + [(case, 3) for case in ON_THREE_WORKERS])
def test_workers_give_the_losses_and_gradients_of_one_in_float64(case, size, make_job, workers, reference):
    one = reference(case)  # First, so that one process compiles what the case needs, and not every worker.
    many = workers(size).call(train, job_of(make_job, case, size))[0]
    assert_same_run(many, one)
    assert one.result.halo_bytes_per_step == 0
    assert (many.result.halo_bytes_per_step == 0) == (case in WITHOUT_A_HALO)
    assert len(many.result.peak_rss_mib) == size


def whole_run(group, job):
    return run_worker(job, group, torch.device("cpu"), Listener())


@pytest.mark.parametrize("case", ["neural", "table, labels, contrast"])
def test_they_stay_together_for_fifteen_epochs_and_agree_on_the_features_alone(case, make_job, workers):
    one = whole_run(Group(), job_of(make_job, case, epochs=15))
    two = workers(2).call(whole_run, job_of(make_job, case, 2, epochs=15))[0]
    assert_same_result(two, one)
    assert two.features_alone == one.features_alone is not None


@pytest.mark.parametrize(
    ("case", "size"), [("neural", 3), ("linkx", 2), ("linkx, directed, weighted", 3), ("random walk", 2)]
)
def test_five_epochs_agree_in_float32(case, size, make_job, workers):
    graph, settings = small_data(2000, 20_000, **CASES[case][0]), {"hidden": 32, "epochs": 5, **CASES[case][1]}
    one = run_job(Group(), make_job(graph, dropout=0.5, **settings))
    assert largest_gap(workers(size).call(run_job, make_job(graph, size, dropout=0.5, **settings))[0], one) < 1e-4


def run_without_exchange(group, job):
    def leave_empty(halo, extended, outbox=None):
        extended[halo.owned :] = 0
        return extended

    with patch.object(Halo, "fill", leave_empty):
        return train(group, job)


def test_the_check_fails_without_the_halo_exchange(make_job, workers):
    one = train(Group(), job_of(make_job, "neural", epochs=5))
    broken = workers(2).call(run_without_exchange, job_of(make_job, "neural", 2, epochs=5))[0]
    assert largest_gap(broken.result, one.result) > 1e-3
    with pytest.raises(AssertionError):
        assert_same_result(broken.result, one.result)
    with pytest.raises(AssertionError):
        assert_same_gradients(broken.gradients, one.gradients)


def run_with_gradients_counted_twice(group, job):
    def doubled(optimizer, *arguments, step=ShardedAdam.step):
        for parameter in optimizer._parameters.values():
            parameter.grad *= 2
        return step(optimizer, *arguments)

    with patch.object(ShardedAdam, "step", doubled):
        return train(group, job)


def test_the_check_fails_on_gradients_of_the_wrong_scale(make_job, workers, reference):
    broken = workers(2).call(run_with_gradients_counted_twice, job_of(make_job, "neural", 2))[0]
    with pytest.raises(AssertionError, match="step 0"):
        assert_same_gradients(broken.gradients, reference("neural").gradients)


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
def test_lopsided_partitions_change_nothing(case, make_job, workers):
    masks = {f"{name}_mask": torch.tensor(k == NODES // 40) for k, name in enumerate(("train", "val", "test"))}
    graph = small_data(**CASES[case][0], **masks)
    settings = {"dtype": "float64", "epochs": 1 if "sampled" in case else 2, **CASES[case][1]}
    one = train(Group(), make_job(graph, **settings))
    for owners in list(LOPSIDED.values())[: 2 if "links" in case else None]:  # Links take ten times as long.
        assert_same_run(workers(3).call(train, make_job(graph, 3, owners, **settings))[0], one)


def test_a_graph_with_no_edges_and_no_features_trains(make_job, workers):
    graph, settings = small_data(edges=0, x=torch.zeros(120, 5)), {"dtype": "float64", "encoder": "linkx"}
    one = run_job(Group(), make_job(graph, **settings))
    assert np.isfinite(one.runs[0].loss).all()
    assert_same_result(workers(2).call(run_job, make_job(graph, 2, **settings))[0], one)


def stored_logits(group, job, folder):
    data = load_worker_data(job.partition, job.config, group, torch.device("cpu"))
    return data.whole.ids.numpy(), stored_model(folder, data.whole.ids)(data.whole).detach().numpy()


def test_a_model_trained_on_two_workers_predicts_the_same_on_one_and_three(make_job, workers):
    graph, settings = small_data(), {"dtype": "float64", "encoder": "linkx", "epochs": 20, "train_tol": 1e-4}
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
