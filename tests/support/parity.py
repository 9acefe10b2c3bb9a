"""Comparing two runs by their losses, their scores, and the gradients of every step.

Adam ignores the scale of a gradient, so the losses alone would miss one that the workers count twice.
"""

import pickle
from contextlib import contextmanager
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
import pytest
import torch
from filelock import FileLock

from dist_dignn.distributed import Group
from dist_dignn.storage import Location
from dist_dignn.training.optimizer import ShardedAdam
from dist_dignn.training.result import Result
from tests.support.cases import job_of
from tests.support.jobs import job_maker
from tests.support.workers import run_job

TOLERANCE = 1e-9


@dataclass
class Trained:
    result: Result
    gradients: list
    """For each step, each parameter's gradient. That of a table has a row for each node of the whole graph."""


@contextmanager
def recorded_gradients(group, job):
    """Yields a list that has the gradients when the block is left. Until then, nothing is read from the device."""
    steps = []
    gradients = []

    def record(optimizer, loss, summed=ShardedAdam._summed):
        loss, found = summed(optimizer, loss)
        rows = dict.fromkeys(optimizer._tables)
        rows |= {name: table.sampled_rows()[0] for name, table in optimizer._lazy.items()}
        steps.append(({name: gradient.clone() for name, gradient in found.items()}, rows))
        return loss, found

    with patch.object(ShardedAdam, "_summed", record):
        yield gradients
    ids = torch.tensor(job.partition.load(group.rank).ids).long()
    for found, rows in steps:
        found = {name: gradient.cpu().double() for name, gradient in found.items()}
        for name, read in rows.items():
            whole = found[name].new_zeros(job.partition.info.graph.nodes, found[name].shape[1])
            whole[ids if read is None else ids[read.cpu()]] = found[name]
            found[name] = group.sum(whole)
        gradients.append({name: gradient.numpy() for name, gradient in found.items()})


def train(group, job, stop_after=None, device="cpu"):
    with recorded_gradients(group, job) as gradients:
        result = run_job(group, job, stop_after, device)
    return Trained(result, gradients)


def references(folder):
    """Returns a function from a case to its run on one worker. The runs are kept in ``folder``, for other processes."""
    folder.mkdir(exist_ok=True)

    def reference(case):
        file = folder / f"{case}.pickle"
        with FileLock(folder / f"{case}.lock"):
            if not file.exists():
                make_job = job_maker(folder / case, Location.of(folder / case / "cache"))
                file.write_bytes(pickle.dumps(train(Group(), job_of(make_job, case))))
        return pickle.loads(file.read_bytes())

    return reference


def largest_gap(a, b):
    """Between the loss curves of two results."""
    return np.abs(np.subtract(a.runs[0].loss, b.runs[0].loss)).max()


def assert_same_result(found, expected):
    np.testing.assert_allclose(found.runs[0].loss, expected.runs[0].loss, rtol=0, atol=TOLERANCE)
    assert (found.val, found.test) == pytest.approx((expected.val, expected.test), rel=0, abs=TOLERANCE)
    assert found.runs[0].best_epoch == expected.runs[0].best_epoch


def assert_same_gradients(found, expected):
    assert any(gradient.any() for gradient in expected[-1].values())
    for step, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        assert ours.keys() == theirs.keys()
        for name, gradient in theirs.items():
            np.testing.assert_allclose(ours[name], gradient, rtol=0, atol=TOLERANCE, err_msg=f"{name}, step {step}")


def assert_same_run(found, expected):
    assert_same_result(found.result, expected.result)
    assert_same_gradients(found.gradients, expected.gradients)
