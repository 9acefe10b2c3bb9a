"""What a release stored opens in every later one. The samples are never rewritten; a new version adds a folder."""

import itertools
import json
import shutil

import numpy as np
import pytest

import dist_dignn
from dist_dignn.graph.store import GraphStore
from dist_dignn.migrations.models import training_graph_from_predictions
from dist_dignn.partition import ensure_partition, ensure_regions
from dist_dignn.prediction.model_store import ModelInfo
from dist_dignn.storage import Location
from dist_dignn.tuning.records import SweepInfo
from dist_dignn.tuning.sweep import Sweep
from tests.support.graphs import adjacency, cliques, whole
from tests.support.processes import REPOSITORY


def copy_of(version, tmp_path):
    folder = shutil.copytree(REPOSITORY / "tests/stored" / str(version), tmp_path / "stored")
    return Location.of(folder), json.loads((folder / "expected.json").read_text())


@pytest.fixture
def stored(tmp_path):
    return copy_of(1, tmp_path)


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


def test_a_model_scores_as_it_did(stored):
    folder, expected = stored
    assert dist_dignn.load(f"{folder}/run").score(f"{folder}/sparse")["test_accuracy"] == expected["run"]["test"]


def losses_of(run):
    return [json.loads(line)["loss"] for line in (Location.of(run) / "metrics.jsonl").read_bytes().splitlines()]


def assert_resumed(result, stored_losses, epochs, capsys):
    """The stored epochs are kept as they are. The later ones may differ from what their release would have given."""
    losses = result.runs[0].loss
    assert "Resuming from step" in capsys.readouterr().err
    assert 0 < len(stored_losses) < len(losses) == epochs
    assert losses[: len(stored_losses)] == stored_losses
    assert np.isfinite(losses).all()


def test_a_checkpoint_resumes(stored, capsys):
    folder = stored[0]
    stored_losses = losses_of(f"{folder}/run")
    settings = {"encoder": "linkx", "hidden": 4, "dtype": "float64", "batch_size": 6, "fanout": "3,3", "patience": 0}
    result = dist_dignn.train(f"{folder}/sparse", out=f"{folder}/run", resume=True, epochs=6, **settings)
    assert_resumed(result, stored_losses, 6, capsys)


@pytest.mark.parametrize("name", ["classes", "amounts", "tags", "graphs"])
def test_version_2_stores_partitions_models_and_checkpoints_open(name, tmp_path, cache, capsys):
    folder, expected = copy_of(2, tmp_path)
    graph, run, expected = folder / name / "graph", f"{folder}/{name}/run", expected[name]
    assert (
        sum(len(stored_partition(graph, 2, cache).load(part).ids) for part in range(2))
        == GraphStore.open(graph).info.nodes
    )
    assert dist_dignn.load(run).score() == pytest.approx(expected["scores"], rel=1e-9)
    assert dist_dignn.load(run).predict()["id"].to_pylist() == expected["ids"]
    stored_losses = losses_of(run)
    result = dist_dignn.train(graph.uri, out=run, resume=True, epochs=4, **expected["settings"])
    assert_resumed(result, stored_losses, 4, capsys)


def test_a_model_with_a_table_labels_a_linear_path_and_a_runner_up_predicts_as_it_did(tmp_path):
    folder, expected = copy_of("2/raced", tmp_path)
    model = dist_dignn.load(f"{folder}/run")
    for name, graph in (("own", None), ("other", cliques(270))):
        assert model.predict(graph)["probability_0"].to_pylist()[:5] == pytest.approx(expected[name], rel=1e-6, abs=0)


def test_a_sweep_goes_on_from_its_records(tmp_path):
    folder, expected = copy_of(2, tmp_path)
    sweep = Sweep(folder / "sweep", SweepInfo.read(folder / "sweep"))
    assert [trial.settings for trial in (*sweep.ended, sweep.begin())] == expected["sweep"] and sweep.remaining == 1


def test_a_version_3_partition_has_its_nodes_in_any_order(cache):
    graph = Location.of(REPOSITORY / "tests/stored/3/graph")
    block, shards = whole(GraphStore.open(graph)), [stored_partition(graph, 2, cache).load(part) for part in range(2)]
    assert (np.diff(shards[0].ids) < 0).any()
    for shard, other in (shards, shards[::-1]):
        named = np.concatenate([shard.ids, other.ids[shard.halo_rows]])[shard.block.neighbors]
        np.testing.assert_array_equal(named, block.take(shard.ids).neighbors)


def test_regions_open(cache):
    store = GraphStore.open(Location.of(REPOSITORY / "tests/stored/3/graph"))
    regions = ensure_regions(store, cache, run=lambda *call: pytest.fail("cut again"))
    assert "".join(map(str, regions.load())) == "120020020021210212011122"


@pytest.mark.parametrize("task", ["link", "edge", "node"])
def test_version_3_stores_with_an_edge_table_and_their_models_and_checkpoints_open(task, tmp_path, capsys):
    folder, expected = copy_of("3/edges", tmp_path)
    assert sum(dist_dignn.load(f"{folder}/node").predict(recall=0.2)["flagged"].to_pylist()) == expected["flagged"]
    run, expected = f"{folder}/{task}", expected[task]
    assert dist_dignn.load(run).score() == pytest.approx(expected["scores"], rel=1e-5)
    stored_losses = losses_of(run)
    result = dist_dignn.train(f"{folder}/graph", out=run, resume=True, epochs=2, **expected["settings"])
    assert_resumed(result, stored_losses, 2, capsys)


def test_without_its_graph_an_earlier_model_finds_the_training_nodes_in_its_predictions():
    folder = Location.of(REPOSITORY / "tests/stored/3/edges")
    info = ModelInfo.read(folder / "node" / "model")
    expected = info.task.training_graph(GraphStore.open(folder / "graph"), info.config)
    found = training_graph_from_predictions(folder / "node" / "model" / "predictions.parquet", info.graph)
    assert found.ids.to_pylist() == expected.ids.to_pylist()
    np.testing.assert_array_equal(found.roles, expected.roles)


@pytest.mark.parametrize(("version", "task"), [*itertools.product((5, 6, 7), ("node", "link")), (7, "forecast")])
def test_models_predict_on_their_graph_and_on_the_next_as_they_did_and_resume(version, task, tmp_path, capsys):
    folder, expected = copy_of(version, tmp_path)
    run, expected = f"{folder}/{task}", expected[task]
    model = dist_dignn.load(run)
    folder = folder / "timed" if task == "forecast" else folder
    for graph in ("graph", "next"):
        table = model.predict(f"{folder}/{graph}", **expected["query"])
        assert table[expected["column"]].to_pylist()[-12:] == pytest.approx(expected[graph], rel=1e-5)
    stored_losses = losses_of(run)
    assert_resumed(dist_dignn.train(f"{folder}/graph", out=run, resume=True, epochs=3), stored_losses, 3, capsys)


@pytest.mark.parametrize("sample", [5, 6, 7])
def test_a_later_sweep_goes_on_from_its_records(sample, tmp_path):
    folder, expected = copy_of(sample, tmp_path)
    sweep = Sweep(folder / "sweep", SweepInfo.read(folder / "sweep"))
    assert [trial.settings for trial in sweep.ended] == expected["sweep"] and sweep.remaining == 0
