"""Models of version 4 keep their matched negatives and their undirected rows in every later release."""

import json
import shutil

import pytest

import dist_dignn
from tests.support.processes import REPOSITORY


@pytest.mark.parametrize("task", ["link", "edge"])
def test_a_version_4_model_scores_and_predicts_as_it_did(task, tmp_path):
    folder = shutil.copytree(REPOSITORY / "tests/stored/4/undirected", tmp_path / "stored")
    expected = json.loads((folder / "expected.json").read_text())
    model = dist_dignn.load(folder / task)
    assert model.score() == pytest.approx(expected[task]["scores"], rel=1e-5)
    answers = model.predict(pairs=expected["pairs"])[expected[task]["column"]]
    assert answers.to_pylist() == pytest.approx(expected[task]["answers"], rel=1e-5)
