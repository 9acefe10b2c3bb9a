import numpy as np
import pytest
from scipy.sparse.csgraph import dijkstra

from dist_dignn.graph import roads
from dist_dignn.graph.store import write_store
from tests.support.graphs import adjacency, whole


@pytest.mark.parametrize(("edges", "expected"), [(None, 4049), (2999, 2999), (6000, 6000)])
def test_every_node_has_the_class_of_a_nearest_depot_which_is_far(edges, expected, cache, monkeypatch):
    monkeypatch.setattr(roads, "BLOCK_ELEMENTS", 140)  # So that the depots span two blocks.
    store = write_store(roads.generate_roads(roads.RoadRecipe(nodes=3000, edges=edges)), cache)
    block, matrix = whole(store), adjacency(whole(store))
    assert store.info.edges == expected and matrix.has_canonical_format and (matrix != matrix.T).nnz == 0
    depots, classes = np.nonzero(block.features > 0.5)
    hops = dijkstra(matrix, indices=depots, unweighted=True)
    assert len(depots) == 10 and np.isfinite(hops).all() and np.median(hops.min(0)) >= 7
    assert ((hops == hops.min(0)) & (classes[:, None] == block.labels)).any(0).all()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--kind", "roads", "--edges", 5], "need from 99 to 200 edges"),
        (["--kind", "Roads", "--homophily", 0.5], "--homophily shapes a social graph"),
        (["--kind", "roads", "--classes", 20], "Ask for fewer classes"),
        ([], "Give --edges"),
    ],
)
def test_what_cannot_be_generated_is_refused(words, message, cli, tmp_path):
    status, _, said = cli("generate", "--nodes", 100, "--out", tmp_path / "g", *words)
    assert status == 1 and message in said and not (tmp_path / "g").exists()
