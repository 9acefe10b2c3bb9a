from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from dist_dignn.distributed import Group
from dist_dignn.errors import InputError
from dist_dignn.job import Started, WarningEvent
from dist_dignn.prediction.model_store import MODEL_FOLDER
from dist_dignn.training.worker import run_worker
from tests.support.graphs import small_data
from tests.support.models import stored_model
from tests.support.workers import Listener, run_job

SETTINGS = {"encoder": "linkx", "dtype": "float64", "epochs": 12, "patience": 4, "splits": 2, "train_tol": 1e-4}
SAMPLED = {"batch_size": 16, "fanout": "3,3", "table_fanout": 10, "eval_every": 2}


def assert_same(result, expected, tolerance=1e-9):
    for run, undisturbed in zip(result.runs, expected.runs, strict=True):
        np.testing.assert_allclose(run.loss, undisturbed.loss, rtol=0, atol=tolerance)
        assert (run.best_epoch, run.val, run.test) == (undisturbed.best_epoch, undisturbed.val, undisturbed.test)


def stored_weights(job):
    return stored_model(job.out / MODEL_FOLDER, torch.arange(120)).state_dict()


@pytest.mark.parametrize(
    "mode", [{}, SAMPLED, {"batch_size": 16, "sampler": "parts"}], ids=["full", "sampled", "parts"]
)
@pytest.mark.parametrize("then", [1, 3])
def test_a_run_stopped_on_two_workers_goes_on_with_another_number(mode, then, make_job, workers):
    undisturbed, stopped = (make_job(small_data(), size, **SETTINGS, **mode) for size in (1, 2))
    expected = run_job(Group(), undisturbed)
    assert workers(2).call(run_job, stopped, 5) == [None, None]
    resumed = replace(make_job(small_data(), then, **SETTINGS, **mode), out=stopped.out)
    assert_same(run_job(Group(), resumed) if then == 1 else workers(3).call(run_job, resumed)[0], expected)
    torch.testing.assert_close(stored_weights(resumed), stored_weights(undisturbed), rtol=0, atol=1e-7)


@pytest.mark.parametrize("mode", [{}, SAMPLED], ids=["full", "sampled"])
def test_a_run_stopped_after_every_step_is_the_undisturbed_one_to_the_bit(mode, make_job):
    undisturbed, job = (make_job(small_data(), **SETTINGS | {"dtype": "float32"}, **mode) for _ in range(2))
    expected, starts = run_job(Group(), undisturbed), 1
    while (result := run_job(Group(), job, stop_after=1)) is None:
        starts += 1
    assert starts == 1 + sum(len(run.loss) for run in expected.runs) * (4 if mode else 1)
    assert min(len(run.loss) for run in expected.runs) < 12, "early stopping should take part"
    assert_same(result, expected, tolerance=0)
    torch.testing.assert_close(stored_weights(job), stored_weights(undisturbed), rtol=0, atol=0)
    assert len(list(Path(job.out.uri, "checkpoints").iterdir())) == 2


@pytest.mark.parametrize("lost", ["checkpoint.json", "rows-0-0.safetensors"])
def test_an_unfinished_or_damaged_checkpoint_gives_way_to_the_one_before(lost, make_job):
    job, listener = make_job(small_data(), checkpoint_seconds=0, **SETTINGS), Listener()
    run_job(Group(), job, stop_after=3)
    Path(job.out.uri, "checkpoints/000003", lost).unlink()
    result = run_worker(job, Group(), torch.device("cpu"), listener)
    assert [event.step for event in listener.events if isinstance(event, Started)] == [2]
    assert sum(isinstance(event, WarningEvent) for event in listener.events) == (lost != "checkpoint.json")
    assert_same(result, run_job(Group(), make_job(small_data(), **SETTINGS)))


def test_when_every_checkpoint_is_damaged_nothing_is_overwritten(make_job):
    job = make_job(small_data(), **SETTINGS)
    run_job(Group(), job, stop_after=3)
    for file in Path(job.out.uri).glob("checkpoints/*/weights.safetensors"):
        file.write_bytes(b"rubbish")
    with pytest.raises(InputError, match=r"checkpoint .* is damaged"):
        run_job(Group(), job)
