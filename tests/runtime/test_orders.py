"""torchrun's processes exchange names and JSON."""

import json
import pickle
from functools import partial

import pytest

from dist_dignn.errors import TrainingError
from dist_dignn.runtime.orders import FindPath, RunWork, decode, encode
from dist_dignn.training.selection import select
from dist_dignn.training.worker import run_worker
from tests.support.graphs import small_data


@pytest.mark.parametrize("settings", [{}, {"task": "link"}, {"batch_size": 16, "sampler": "parts"}])
def test_a_job_arrives_as_it_was_sent(settings, make_job, demo_graph):
    job = make_job(demo_graph, **settings)
    order = decode(encode(RunWork.of(partial(select, [{"encoder": "table", "dropout": 0.25}]), job)), [])
    assert order.job == job
    assert order.work.func is select
    assert order.work.args == ([{"encoder": "table", "dropout": 0.25}],)
    question = FindPath(config=job.config, path="/shared/é")
    assert decode(encode(question), []) == question


def test_only_listed_functions_and_the_commands_own_model_are_taken(make_job):
    order = json.loads(encode(RunWork.of(run_worker, make_job(small_data()))))
    with pytest.raises(TrainingError, match="unknown function 'print'"):
        decode(json.dumps(order | {"name": "print"}), [])
    with pytest.raises(TrainingError, match="asks for 'mine:Net'"):
        decode(json.dumps(order | {"name": "select", "arguments": [[{"model": "mine:Net"}]]}), [])
    order["job"]["config"]["model"] = "mine:Net"
    with pytest.raises(TrainingError, match="asks for 'mine:Net'"):
        decode(json.dumps(order), [])
    assert decode(json.dumps(order), ["mine:Net"]).config.model == "mine:Net"


@pytest.mark.parametrize("text", [pickle.dumps(run_worker), b"[]", b'{"name": "run_worker"}'])
def test_anything_else_is_refused(text):
    with pytest.raises(TrainingError, match="order cannot be read"):
        decode(text, [])
