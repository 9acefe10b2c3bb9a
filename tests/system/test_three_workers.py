"""The options that `make test` runs on two workers only."""

import pytest

from tests.support.cases import ON_THREE_WORKERS, OPTIONS, job_of
from tests.support.parity import assert_same_run, train


@pytest.mark.parametrize("case", [case for case in OPTIONS if case not in ON_THREE_WORKERS])
def test_three_workers_give_the_losses_and_gradients_of_one(case, make_job, workers, reference):
    assert_same_run(workers(3).call(train, job_of(make_job, case, 3))[0], reference(case))
