"""Whole runs on a device, with their checkpoints and stored models, for every option and task."""

import pytest

from dist_dignn.distributed import Group
from tests.support.cases import OPTIONS, job_of
from tests.support.parity import assert_same_result, assert_same_run, train
from tests.support.workers import run_job

pytest.importorskip("safetensors")
pytestmark = pytest.mark.gpu


def test_a_run_that_is_stopped_resumes(make_job, device, reference):
    case = "sampled table, labels, contrast"
    job = job_of(make_job, case)
    assert run_job(Group(), job, stop_after=3, device=device) is None
    assert_same_result(run_job(Group(), job, device=device), reference(case).result)


@pytest.mark.parametrize("case", OPTIONS)
def test_it_gives_the_losses_and_gradients_of_the_cpu(case, make_job, device, reference):
    assert_same_run(train(Group(), job_of(make_job, case), device=device), reference(case))
