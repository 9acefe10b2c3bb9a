"""What a release stored opens in every later one. The samples are never rewritten; a new version adds a folder."""

import json
import shutil

import numpy as np
import pytest
import torch

import dist_dignn
from dist_dignn.data.block import TEST
from dist_dignn.data.store import GraphStore
from dist_dignn.parallel import Group
from dist_dignn.partition import ensure_partition
from dist_dignn.storage import Location
from dist_dignn.training.model_store import ModelInfo, load_model
from dist_dignn.training.worker_data import load_worker_data
from tests.support.graphs import adjacency, whole
from tests.support.processes import REPOSITORY


@pytest.fixture(params=sorted((REPOSITORY / "tests/stored").iterdir()), ids=lambda path: path.name)
def stored(request, tmp_path):
    folder = shutil.copytree(request.param, tmp_path / "stored")
    return Location.of(folder), json.loads((folder / "expected.json").read_text())


def stored_partition(graph, parts, cache):
    return ensure_partition(GraphStore.open(graph), parts, cache, run=lambda *call: pytest.fail("partitioned again"))


@pytest.mark.parametrize("name", ["dense", "sparse"])
def test_graph_stores_and_their_partitions_open(name, stored, cache):
    folder, expected = stored
    block = whole(GraphStore.open(folder / name))
    assert adjacency(block).sum() == expected[name]["weight_sum"]
    assert block.features.astype(float).sum() == pytest.approx(expected[name]["feature_sum"], rel=1e-12)
    assert block.labels.tolist() == expected[name]["labels"]
    shards = [stored_partition(folder / name, 2, cache).load(part) for part in range(2)]
    assert sum(len(shard.block.neighbors) for shard in shards) == len(block.neighbors)
    for shard in shards:
        np.testing.assert_array_equal(shard.block.labels, block.labels[shard.ids])


def test_a_model_scores_as_it_did(stored, cache):
    folder, expected = stored
    config = ModelInfo.read(folder / "run/model").config
    data = load_worker_data(stored_partition(folder / "sparse", 1, cache), config, Group(), torch.device("cpu"))
    right = load_model(folder / "run/model", data.whole.ids)(data.whole).argmax(1) == data.labels
    assert right[data.roles[:, 0] == TEST].double().mean() == expected["run"]["test"]


def test_a_checkpoint_resumes_to_the_curve_of_its_release(stored):
    folder, expected = stored
    settings = {"encoder": "linkx", "hidden": 4, "dtype": "float64", "batch_size": 6, "fanout": "3,3", "patience": 0}
    result = dist_dignn.train(f"{folder}/sparse", out=f"{folder}/run", resume=True, epochs=6, **settings)
    assert result.runs[0].loss[:3] == expected["run"]["loss"][:3]
    np.testing.assert_allclose(result.runs[0].loss, expected["run"]["loss"], rtol=0, atol=1e-9)
