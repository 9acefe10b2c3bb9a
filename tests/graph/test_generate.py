import numpy as np
import pytest

from dist_dignn.distributed import Group
from dist_dignn.errors import InputError
from dist_dignn.graph import generate as generator
from dist_dignn.graph.block import TRAIN
from dist_dignn.graph.generate import Recipe, generate
from dist_dignn.graph.store import write_store
from tests.support.graphs import adjacency, whole
from tests.support.workers import run_job


@pytest.mark.parametrize(("nodes", "edges"), [(5, 0), (5, 10), (60, 1770), (60, 900), (3000, 20_011)])
@pytest.mark.parametrize("homophily", [0, 1])
def test_it_has_exactly_the_edges_asked_for(nodes, edges, homophily, cache, monkeypatch):
    monkeypatch.setattr(generator, "BLOCK_ELEMENTS", 5000)
    store = write_store(generate(Recipe(nodes=nodes, edges=edges, homophily=homophily)), cache)
    matrix = adjacency(whole(store))
    assert (store.info.nodes, store.info.edges, store.info.self_loops) == (nodes, edges, 0)
    assert matrix.has_canonical_format and (matrix != matrix.T).nnz == 0


def test_the_seed_decides_the_graph(cache):
    a, b, c = (write_store(generate(Recipe(nodes=500, edges=2000, seed=s)), cache).info.fingerprint for s in (1, 1, 2))
    assert a == b != c


@pytest.mark.parametrize("homophily", [0.1, 0.8])
def test_degrees_are_skewed_and_homophily_is_as_asked(homophily, cache):
    block = whole(write_store(generate(Recipe(nodes=10_000, edges=50_000, homophily=homophily)), cache))
    assert block.degrees.max() > 15 * np.median(block.degrees)
    alike = np.repeat(block.labels, block.degrees) == block.labels[block.neighbors]
    assert alike.mean() == pytest.approx(homophily, abs=0.02)


def test_splits_are_independent_of_the_classes(cache):
    block = whole(write_store(generate(Recipe(nodes=5000, edges=0)), cache))
    for roles in block.roles.T:
        assert np.bincount(block.labels[roles == TRAIN]) == pytest.approx([500] * 5, abs=60)


@pytest.mark.parametrize(("homophily", "encoder"), [(0.7, "mlp"), (0.05, "ax")])
def test_a_model_that_uses_the_edges_beats_one_that_does_not(homophily, encoder, cache, make_job):
    graph = write_store(generate(Recipe(nodes=3000, edges=30_000, homophily=homophily)), cache / "g").location.uri
    with_edges = run_job(Group(), make_job(graph, encoder=encoder, hidden=32, epochs=60))
    # So large a μ makes the layer the identity.
    without = run_job(Group(), make_job(graph, mu=1e9, hidden=32, epochs=60))
    assert with_edges.test > without.test + 0.05


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"nodes": 10, "edges": 46}, "at most 45 edges"),
        ({"nodes": 3, "edges": 1}, "a node of every class"),
        ({"nodes": 10, "edges": 5, "homophily": 2}, "less than or equal to 1"),
    ],
)
def test_impossible_recipes_are_refused(values, message):
    with pytest.raises(InputError, match=message):
        Recipe.checked(values)
