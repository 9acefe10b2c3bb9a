"""A model is one file, and a setting that it does not take is said."""

import re
import shutil
import sys

import pytest
import torch

import dist_dignn
from dist_dignn.config import Plan
from dist_dignn.distributed import Group
from dist_dignn.job import WarningEvent
from dist_dignn.models.registry import find_spec, model_settings
from dist_dignn.planning.presets import preset_files
from dist_dignn.spellings import MODELS
from dist_dignn.training.worker import run_trial
from tests.support.graphs import shapes, small_data
from tests.support.jobs import preset_plan
from tests.support.processes import REPOSITORY, run, succeeds
from tests.support.workers import Listener

DEEP_MLP = """
from functools import partial
from dist_dignn.models.baselines.mlp import Mlp
from dist_dignn.models.spec import ModelSpec

SPEC = ModelSpec(build=partial(Mlp, layers=5))
"""
TRAIN = """
import dist_dignn
result = dist_dignn.train(GRAPH, model="deep-mlp", epochs=2, layers=3, backend="torch")
assert len(dist_dignn.load(result.out).predict(backend="torch")) == 500
"""


def test_a_new_file_is_a_new_model(tmp_path, demo_graph):
    shutil.copytree(REPOSITORY / "dist_dignn", tmp_path / "dist_dignn")
    (tmp_path / "dist_dignn/models/baselines/deep_mlp.py").write_text(DEEP_MLP)
    said = succeeds(run(sys.executable, "-c", TRAIN.replace("GRAPH", repr(demo_graph)), cwd=tmp_path)).stderr
    assert "layers has no effect, since deep-mlp does not take it" in said


@pytest.mark.parametrize(
    ("graph", "settings", "ignored"),
    [
        (small_data, {"layers": 4}, ["layers"]),
        (shapes, {"head": "residual"}, []),
        (small_data, {"model": "gcn", "mu": 0.1, "alpha": 0.5, "layers": 3}, ["alpha", "mu"]),
        (small_data, {"model": "gind", "layers": 2, "iterations": 2, "head": "residual"}, []),
    ],
)
def test_a_setting_that_the_model_does_not_take_is_named(graph, settings, ignored, capsys):
    dist_dignn.train(graph(), hidden=4, epochs=1, **settings)
    said = capsys.readouterr().err
    model = settings.get("model", "dignn")
    assert re.findall(r"\w+ has no effect.*", said) == [
        f"{key} has no effect, since {model} does not take it." for key in ignored
    ]


@pytest.mark.parametrize("model", MODELS)
def test_a_model_takes_its_presets_and_its_search_space(model):
    spec = find_spec(model)
    configs = [preset_plan(name, model=model) for name in preset_files(model)]
    used = {key for config in configs for key, value in config if value != Plan.model_fields[key].default}
    assert (used | spec.search_space(Plan()).keys()) & model_settings() <= spec.settings <= Plan.model_fields.keys()


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ({"model": "appnp"}, "appnp reaches 10 hops, but a batch has only 2. Give --fanout more of them."),
        ({"model": "sage", "layers": 3}, "sage reaches 3 hops, but a batch has only 2. Give --fanout more of them."),
        ({"mu": 0.05}, "dignn reaches 20 hops, but a batch has only 2. Without --batch-size it has all."),
        (
            {"model": "ignn"},
            "ignn reaches any number of hops, but a batch has only 2. Without --batch-size it has all.",
        ),
        ({"model": "gcn"}, None),
        ({"encoder": "neighbors"}, None),
    ],
)
def test_a_fanout_that_is_shorter_than_the_reach_is_said(settings, warning, make_job):
    job = make_job(small_data(), batch_size=60, sampler="neighbors", epochs=1, **settings)
    run_trial(job, Group(), torch.device("cpu"), heard := Listener())
    said = [event.text for event in heard.events if isinstance(event, WarningEvent)]
    assert said == ([warning] if warning else [])
