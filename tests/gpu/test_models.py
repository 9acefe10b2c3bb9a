"""Every model on a device, in each precision, against plain PyTorch on the CPU."""

import numpy as np
import pytest
import torch

from dist_dignn.distributed import Group
from dist_dignn.loaders.worker_data import load_worker_data
from dist_dignn.spellings import MODELS
from dist_dignn.training.loop import SplitTrainer
from dist_dignn.training.progress import Progress
from tests.support.cases import EVERY_MODEL, job_of
from tests.support.parity import TOLERANCE, assert_same_gradients, recorded_gradients
from tests.support.roads import road_data
from tests.support.workers import Listener

pytestmark = pytest.mark.gpu
CPU = torch.device("cpu")


def train_without_files(job, device):
    """Returns the split's result, and each step's gradients."""
    progress = Progress()
    data = load_worker_data(job.partition, job.config, Group(), device)
    with recorded_gradients(Group(), job) as gradients:
        SplitTrainer(job, data, progress, None, Listener()).run()
    return progress.runs[0], gradients


@pytest.mark.parametrize("case", EVERY_MODEL)
def test_float64_gives_the_losses_gradients_and_scores_of_the_cpu(case, make_job, device):
    found, gradients = train_without_files(job_of(make_job, case), device)
    expected, expected_gradients = train_without_files(job_of(make_job, case, backend="torch"), CPU)
    np.testing.assert_allclose(found.loss, expected.loss, rtol=0, atol=TOLERANCE)
    assert_same_gradients(gradients, expected_gradients)
    assert (found.val, found.test) == pytest.approx((expected.val, expected.test), rel=0, abs=TOLERANCE)


@pytest.mark.parametrize(("matmul", "loss_error", "gradient_error"), [("exact", 1e-3, 1e-3), ("bfloat16", 0.05, 0.25)])
@pytest.mark.parametrize("model", MODELS)
def test_float32_and_bfloat16_stay_near_float32_on_the_cpu(model, matmul, loss_error, gradient_error, make_job, device):
    """Only the first step's gradients are compared, since Adam turns their rounding into steps of full size."""
    case = f"{model}, full-graph"
    found, gradients = train_without_files(job_of(make_job, case, dtype="float32", matmul=matmul), device)
    expected, expected_gradients = train_without_files(job_of(make_job, case, dtype="float32", backend="torch"), CPU)
    np.testing.assert_allclose(found.loss, expected.loss, rtol=loss_error)
    ours = np.concatenate([gradient.ravel() for gradient in gradients[0].values()])
    theirs = np.concatenate([gradient.ravel() for gradient in expected_gradients[0].values()])
    assert np.linalg.norm(ours - theirs) < gradient_error * np.linalg.norm(theirs)


def test_elimination_on_a_road_graph_gives_the_gradients_of_the_cpu(make_job, device):
    settings = {"model": "dignn-deep", "layers": 1, "label_propagation": False, "dtype": "float64", "epochs": 2}
    _, gradients = train_without_files(make_job(road_data(2000), **settings), device)
    _, expected = train_without_files(make_job(road_data(2000), **settings, backend="torch"), CPU)
    assert_same_gradients(gradients, expected)


@pytest.mark.parametrize("case", ["gat, sampled", "gind, graphs", "sampled table, labels, contrast"])
def test_a_run_repeats_to_the_bit(case, make_job, device):
    first, second = (train_without_files(job_of(make_job, case, dtype="float32"), device)[1] for _ in range(2))
    np.testing.assert_equal(first, second)
