import numpy as np
import pytest

import dist_dignn
from dist_dignn.graph.generate import Recipe, generate
from dist_dignn.graph.store import write_store
from dist_dignn.partition import ensure_partition, locality
from tests.support.graphs import small_data
from tests.support.workers import run_job


@pytest.fixture
def order_small_graphs(monkeypatch):
    def turn_on(cluster):
        monkeypatch.setattr(locality, "MIN_NODES", 0)
        monkeypatch.setattr(locality, "CLUSTER", cluster)

    return turn_on


def test_neighbors_get_rows_close_together(order_small_graphs, cache):
    order_small_graphs(200)
    store = write_store(generate(Recipe(nodes=4000, edges=40_000, communities=40)), cache / "g")
    shard = ensure_partition(store, 1, cache).load(0)
    rows, neighbors = np.repeat(np.arange(4000), shard.block.degrees), shard.block.neighbors
    assert np.median(np.abs(rows - neighbors)) < 100 < 1000 < np.median(np.abs(shard.ids[rows] - shard.ids[neighbors]))


@pytest.mark.parametrize("sampling", [{}, {"batch_size": 30, "fanout": "3,2"}])
def test_the_order_changes_no_loss(sampling, order_small_graphs, make_job, workers):
    graph, settings = small_data(weighted=True, sparse=True), {"encoder": "linkx", "dtype": "float64", **sampling}
    plain = workers(2).call(run_job, make_job(graph, 2, epochs=3, **settings))[0]
    order_small_graphs(10)
    job = make_job(graph, 3, epochs=3, **settings)
    assert (np.diff(job.partition.load(0).ids) < 0).any()
    assert workers(3).call(run_job, job)[0].runs[0].loss == pytest.approx(plain.runs[0].loss, abs=1e-9)


def test_the_order_shows_in_no_output(order_small_graphs, tmp_path, monkeypatch):
    monkeypatch.setenv("DIST_DIGNN_CACHE", str(tmp_path / "plain"))
    graph, settings = small_data(), {"encoder": "linkx", "dtype": "float64", "hidden": 8, "eval_memory": 0.02}
    model = dist_dignn.load(dist_dignn.train(graph, out=tmp_path / "run", epochs=2, **settings).out)
    expected = [model.predict(graph, embeddings=True), *model.geometry(graph)]
    order_small_graphs(10)
    monkeypatch.setenv("DIST_DIGNN_CACHE", str(tmp_path / "ordered"))
    for ours, theirs in zip([model.predict(graph, embeddings=True), *model.geometry(graph)], expected, strict=True):
        for name, values in theirs.to_pydict().items():
            same = values if isinstance(values[0], str) else pytest.approx(np.array(values), abs=1e-6)
            assert ours[name].to_pylist() == same
